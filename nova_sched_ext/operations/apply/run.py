"""Takes a plan's moves step by step."""

import collections
from collections.abc import Callable, Iterator
import contextlib
import dataclasses
import time
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import recovery
from nova_sched_ext.operations.apply import evacuation
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import occupants
from nova_sched_ext.operations.apply import plan_progress
from nova_sched_ext.operations.apply import readiness
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent

POLL_SECONDS = 1.0
#: The least time that a move is given by default, in seconds.
TIMEOUT = 3600
# The default of nova's live_migration_completion_timeout, and time for what
# comes before and after the copying.
_SECONDS_PER_GIB, _SECONDS_BESIDES = 800, 600

#: Is called when a move begins, when it has a new notice, and when it ends.
Report = Callable[[migration.Job], None]
#: Is asked before each move whether it may begin. It may raise a problem.
Gate = Callable[[plans.Move], bool]


@dataclasses.dataclass(frozen=True)
class Settings:
    parallel: int
    #: For one move, in seconds. None allows more than nova's own limit does.
    timeout: float | None
    allow_cold: bool
    keep_going: bool

    def timeout_of(self, move: plans.Move) -> float:
        novas = _SECONDS_PER_GIB * move.size_mb // 1024
        return self.timeout or max(TIMEOUT, novas + _SECONDS_BESIDES)


class Run:
    """One run of a plan. Creating it only reads, and checks the cloud."""

    def __init__(
        self,
        plan: plans.Plan,
        nova: nova_api.NovaAPI,
        settings: Settings,
        progress: Progress = silent,
    ) -> None:
        self.plan = plan
        self._nova = nova
        self._settings = settings
        self.services = nova.services()
        plan_progress.check_hosts(plan, nova, self.services, progress)
        self.jobs = plan_progress.jobs(
            plan, nova, settings.allow_cold, progress
        )
        self.to_disable = [
            host
            for host in dict.fromkeys(plan.disable)
            if self._needs_disabling(self.services[host])
        ]
        self.disabled: list[str] = []
        #: The guests that the hosts to be emptied hold at the end.
        self.remaining: list[occupants.Occupant] = []
        #: What went wrong, other than a move.
        self.problems: list[str] = []
        #: What the operator must know, though nothing went wrong.
        self.notes: list[str] = []
        self._checks = readiness.Checks(nova)
        self._is_paused = False
        self._hold_back_dependents()

    def having(self, *statuses: str) -> list[migration.Job]:
        return [job for job in self.jobs if job.status in statuses]

    @property
    def done(self) -> bool:
        return not self.problems and all(
            job.status == migration.DONE for job in self.jobs
        )

    @property
    def is_sound(self) -> bool:
        """Whether nothing is known to stand in the way of any move."""
        return not (self.problems or any(job.reason for job in self.jobs))

    @property
    def reached_goal(self) -> bool:
        """Even an incomplete drain has reached it if its hosts are empty."""
        return self.done and (
            self.plan.complete or self.plan.goal in plan_progress.EMPTYING
        )

    @property
    def stopped(self) -> bool:
        """Whether no further move may begin."""
        failed = self.having(migration.FAILED)
        if self._settings.keep_going:
            failed = [job for job in failed if job.did_harm]
        return bool(self.problems or failed or self._is_paused)

    @property
    def due(self) -> list[migration.Job]:
        """The moves still to make. After a stop, only those under way."""
        if self.stopped:
            return self.having(migration.MOVING)
        unfinished = self.having(migration.MOVING, migration.LEFT)
        return [job for job in unfinished if not job.reason]

    @property
    def would_act(self) -> bool:
        return bool(self.due or (self.to_disable and not self.stopped))

    @property
    def to_begin(self) -> list[migration.Job]:
        return [job for job in self.due if job.status == migration.LEFT]

    @property
    def evacuations(self) -> list[evacuation.Evacuation]:
        """The evacuations that are still to begin."""
        kind = evacuation.Evacuation
        return [job for job in self.to_begin if isinstance(job, kind)]

    def check_sources(self) -> None:
        """Changes nothing. Raises if a host to evacuate is alive."""
        sources = {job.move.source: job.move for job in self.to_begin}
        for host, move in sources.items():
            if move.kind == 'evacuate':
                self._checks.source_is_dead(move)
                continue
            with self._noting_problems():
                readiness.source_works(self.services[host])
        for host in self.plan.disable:
            with self._noting_problems():
                self._check_not_held(self.services[host])

    def carry_out(self, report: Report, gate: Gate | None = None) -> None:
        is_closed = False
        with self._noting_problems():
            if not self.stopped:
                self._disable()
                is_closed = True
        self._move(report, gate or self._source_is_closed)
        with self._noting_problems():
            for job in self.having(migration.DONE, migration.FAILED):
                if job.asked and not job.did_harm:
                    job.look_again()
            self.check_emptied()
            for host in self.plan.disable if is_closed else ():
                self._check_closed(host)

    def finish_moves_under_way(self, report: Report) -> None:
        self.jobs = self.having(migration.MOVING)
        self._move(report, lambda move: False)

    @contextlib.contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except errors.Error as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))

    def _needs_disabling(self, service: Any) -> bool:
        """Also true of a disabled host that nova or maintain would enable."""
        if self.plan.goal == 'evacuate' and service['state'] == 'up':
            return False
        reason = service['disabled_reason']
        return (
            service['status'] == 'enabled'
            or reason == disabling.MAINTAINED
            or disabling.is_automatic(reason)
        )

    def _check_not_held(self, service: Any) -> None:
        """Refuses a host that a run of maintain holds, and would enable.

        An evacuation goes ahead, because a dead host's guests cannot wait.
        """
        reason = service['disabled_reason']
        if disabling.split(reason)[1] and self.plan.goal != 'evacuate':
            host = service['host']
            raise errors.Error(disabling.how_to_release(host, reason))

    def _disable(self) -> None:
        reason = disabling.DRAINED
        if self.plan.goal == 'evacuate':
            reason = disabling.EVACUATED
        for host in dict.fromkeys(self.plan.disable):
            # It is read again, since the operator may have been slow to agree.
            service = self._nova.service(host)
            self._check_not_held(service)
            if self._needs_disabling(service):
                self._nova.disable(service, reason)
                self._checks.note_own_change(host)
                self.disabled.append(host)

    def _check_closed(self, host: str) -> None:
        service = self._nova.service(host)
        self._check_not_held(service)
        if self._needs_disabling(service):
            raise errors.Error(
                f'Somebody enabled {host} while it was being emptied, so it '
                'may take servers again.'
            )

    def _source_is_closed(self, move: plans.Move) -> bool:
        if move.source in self.plan.disable:
            self._check_closed(move.source)
        return True

    def _move(self, report: Report, gate: Gate) -> None:
        began: dict[migration.Job, float] = {}
        ended = collections.deque[migration.Job]([], self._settings.parallel)

        def advance(job: migration.Job) -> None:
            if job not in began:
                job.status, began[job] = migration.MOVING, time.monotonic()
                report(job)
            notice = job.notice
            with self._noting_problems():
                # An outage stops new moves, but this one is still followed.
                job.advance(self._checks)
            timeout = self._settings.timeout_of(job.move)
            late = time.monotonic() - began[job] >= timeout
            if late and job.status == migration.MOVING:
                job.fail(
                    f'not done after {timeout:g} s: {job.waiting_for}',
                    harm=True,
                )
            if job.status == migration.FAILED:
                self._hold_back_dependents()
            if job.status != migration.MOVING and job.asked:
                ended.append(job)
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
                with self._noting_problems():
                    for job in ended:
                        job.look_again()
                    self._is_paused = not gate(waiting.move)
                if not self.stopped:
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

    def check_emptied(self) -> None:
        """Adds a problem for each guest left on a host that must be empty."""
        hosts = plan_progress.hosts_to_empty(self.plan)
        for host in hosts:
            self._check_evacuation_records(host)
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

    def _check_evacuation_records(self, host: str) -> None:
        if self.services[host]['state'] == 'up':
            return
        unfinished = self._nova.unfinished_evacuations(host)
        if at_risk := sorted(unfinished & self._nova.guests_on(host).keys()):
            servers = ', '.join(at_risk)
            self.notes.append(recovery.unfinished_evacuation(host, servers))
        elif unfinished:
            self.notes.append(recovery.evacuated_twice(host))
