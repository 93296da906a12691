"""Takes a plan's moves step by step."""

from collections.abc import Callable
import dataclasses
import time

from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import occupants
from nova_sched_ext.operations.apply import plan_progress

POLL_SECONDS = 1.0

#: Is called when a move begins, when it has a new notice, and when it ends.
Report = Callable[[migration.Job], None]


@dataclasses.dataclass(frozen=True)
class Settings:
    parallel: int
    #: For one move, in seconds.
    timeout: float
    allow_cold: bool
    keep_going: bool


class Run:
    """Making one changes nothing. It raises if the plan is another cloud's."""

    def __init__(
        self,
        plan: plans.Plan,
        nova: nova_api.NovaAPI,
        settings: Settings,
        progress: plan_progress.Progress = lambda stage, done, total: None,
    ) -> None:
        self.plan = plan
        self._nova = nova
        self._settings = settings
        self.services = nova.services()
        plan_progress.check_hosts(plan, nova, self.services, progress)
        self.jobs = plan_progress.jobs(
            plan, nova, settings.allow_cold, progress
        )
        self.to_disable = list(
            filter(self._needs_disabling, dict.fromkeys(plan.disable))
        )
        self.disabled: list[str] = []
        #: The moves that passed the time limit, which nova may still finish.
        self.late: list[migration.Job] = []
        #: The guests that the hosts to be emptied hold at the end.
        self.remaining: list[occupants.Occupant] = []
        #: What went wrong, other than a move.
        self.problems: list[str] = []
        self._hold_back_dependents()

    def having(self, *statuses: str) -> list[migration.Job]:
        return [job for job in self.jobs if job.status in statuses]

    @property
    def done(self) -> bool:
        return not self.problems and all(
            job.status == migration.DONE for job in self.jobs
        )

    @property
    def reached_goal(self) -> bool:
        """A drain is judged by its hosts, and another goal by its plan."""
        return self.done and (
            self.plan.complete or self.plan.goal in plan_progress.EMPTYING
        )

    @property
    def stopped(self) -> bool:
        """Whether no further move may begin."""
        return bool(self.problems) or (
            not self._settings.keep_going
            and bool(self.having(migration.FAILED))
        )

    @property
    def due(self) -> list[migration.Job]:
        """Once it has stopped, only the moves under way are finished."""
        if self.stopped:
            return self.having(migration.MOVING)
        unfinished = self.having(migration.MOVING, migration.LEFT)
        return [job for job in unfinished if not job.reason]

    @property
    def to_begin(self) -> list[migration.Job]:
        return [job for job in self.due if job.status == migration.LEFT]

    def carry_out(self, report: Report) -> None:
        try:
            if not self.stopped:
                self._disable()
            self._move(report)
            self._check_emptied()
        except compute.ComputeError as error:
            self.problems.append(str(error))

    def finish_moves_under_way(self, report: Report) -> None:
        self.jobs = self.having(migration.MOVING)
        self._move(report)

    def _needs_disabling(self, host: str) -> bool:
        """A host that is disabled already keeps its operator's reason."""
        service = self.services[host]
        has_returned = (
            self.plan.goal == 'evacuate' and service['state'] == 'up'
        )
        return service['status'] == 'enabled' and not has_returned

    def _disable(self) -> None:
        reason = disabling.DRAINED
        if self.plan.goal == 'evacuate':
            reason = disabling.EVACUATED
        for host in self.to_disable:
            self._nova.disable(self.services[host], reason)
            self.disabled.append(host)

    def _move(self, report: Report) -> None:
        began: dict[migration.Job, float] = {}
        timeout = self._settings.timeout

        def advance(job: migration.Job) -> None:
            if job not in began:
                job.status, began[job] = migration.MOVING, time.monotonic()
                report(job)
            notice = job.notice
            job.advance(self._nova)
            late = time.monotonic() - began[job] >= timeout
            if late and job.status == migration.MOVING:
                job.fail(f'not done after {timeout:g} s: {job.waiting_for}')
                self.late.append(job)
            if job.status == migration.FAILED:
                self._hold_back_dependents()
            if job.status != migration.MOVING or job.notice != notice:
                report(job)

        while self.due:
            for job in self.having(migration.MOVING):
                if self.stopped and not job.asked:
                    # It was only waiting for its turn to ask nova.
                    job.status = migration.LEFT
                else:
                    advance(job)
            while waiting := self._next():
                advance(waiting)
            if self.having(migration.MOVING):
                time.sleep(POLL_SECONDS)

    def _next(self) -> migration.Job | None:
        """The move that may begin now, if any."""
        moving, due = self.having(migration.MOVING), self.due
        if len(moving) >= self._settings.parallel or any(
            job.in_doubt for job in moving
        ):
            return None
        for job in due:
            if job.status == migration.LEFT:
                return job if job.move.step == due[0].move.step else None
        return None

    def _hold_back_dependents(self) -> None:
        """Marks the moves that need one which has failed.

        A move needs the earlier moves of its own guest, and the room that
        earlier moves leave on its destination. Nova's scheduler judges the
        rest.
        """
        if not self._settings.keep_going:
            return
        # The first move not made, by its guest's UUID and by its source.
        of_guest: dict[str, plans.Move] = {}
        from_host: dict[str, plans.Move] = {}
        for job in self.jobs:
            move = job.move
            needed = of_guest.get(move.server) or from_host.get(
                move.destination
            )
            if needed and job.status == migration.LEFT:
                job.reason = (
                    f'it needs {needed.name} to leave {needed.source} first'
                )
            if job.reason:
                of_guest.setdefault(move.server, move)
                from_host.setdefault(move.source, move)

    def _check_emptied(self) -> None:
        """Guests may have come or gone since the plan was made."""
        hosts = plan_progress.hosts_to_empty(self.plan)
        for host in hosts:
            node = self.plan.nodes.get(host)
            self.remaining += [
                guest
                for guest in occupants.of(self._nova, host, node)
                if not (guest.soft_deleted and self.plan.goal == 'evacuate')
            ]
        unfinished = {
            job.move.server
            for job in self.jobs
            if job.status != migration.DONE
        }
        codes = {left.server: left.code for left in self.plan.unplaced}
        for guest in self.remaining:
            if guest.server in unfinished:
                continue
            advice = 'Plan again.'
            if code := codes.get(guest.server):
                advice = f'It found no move for it: {code}.'
            self.problems.append(
                f'{guest.host} is not empty: the plan does not move '
                f'{guest.name} ({guest.server}). {advice}'
            )
        if self.plan.goal in plan_progress.EMPTYING and not (
            hosts or self.plan.complete
        ):
            self.problems.append(
                'The plan is incomplete, and names no host to check.'
            )
