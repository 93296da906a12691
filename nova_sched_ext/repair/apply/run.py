"""Takes a plan's moves step by step, and stops at the first surprise."""

from collections.abc import Callable
import time

from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.repair.apply import journey
from nova_sched_ext.repair.apply import nova_api
from nova_sched_ext.repair.apply import survey

POLL_SECONDS = 1.0
_DISABLED_REASON = 'Drained by nova-sched-ext apply'


class Run:
    """Making one changes nothing. It raises if the plan is another cloud's."""

    def __init__(
        self,
        plan: plans.Plan,
        nova: nova_api.NovaAPI,
        progress: survey.Progress,
    ) -> None:
        self.plan = plan
        self._nova = nova
        self._services = nova.services()
        survey.check_hosts(plan, nova, self._services, progress)
        self.journeys = survey.journeys(plan, nova, progress)
        #: One that is disabled already keeps its operator's reason.
        self.to_disable = [
            host
            for host in dict.fromkeys(plan.disable)
            if self._services[host]['status'] == 'enabled'
        ]
        self.disabled: list[str] = []
        #: What went wrong, other than a move.
        self.problems: list[str] = []

    def having(self, *statuses: str) -> list[journey.Journey]:
        return [leg for leg in self.journeys if leg.status in statuses]

    @property
    def stopped(self) -> bool:
        return bool(self.problems or self.having(journey.FAILED))

    @property
    def due(self) -> list[journey.Journey]:
        """After a surprise, only the moves under way are seen through."""
        if self.stopped:
            return self.having(journey.MOVING)
        return self.having(journey.MOVING, journey.LEFT)

    def carry_out(
        self,
        parallel: int,
        timeout: float,
        report: Callable[[journey.Journey], None],
    ) -> None:
        """:param report: is called when a move begins, and when it ends."""
        try:
            if not self.stopped:
                self._disable()
            self._move(parallel, timeout, report)
            if not self.stopped and self.plan.complete:
                self._check_emptied()
        except compute.ComputeError as error:
            self.problems.append(str(error))

    def _disable(self) -> None:
        for host in self.to_disable:
            self._nova.disable(self._services[host], _DISABLED_REASON)
            self.disabled.append(host)

    def _move(
        self,
        parallel: int,
        timeout: float,
        report: Callable[[journey.Journey], None],
    ) -> None:
        began: dict[journey.Journey, float] = {}

        def advance(leg: journey.Journey) -> None:
            if leg not in began:
                leg.status, began[leg] = journey.MOVING, time.monotonic()
                report(leg)
            leg.advance(self._nova)
            late = time.monotonic() - began[leg] >= timeout
            if late and leg.status == journey.MOVING:
                leg.fail(f'not done after {timeout:g} s: {leg.waiting_for}')
            if leg.status != journey.MOVING:
                report(leg)

        while self.due:
            for leg in self.having(journey.MOVING):
                if self.stopped and not leg.asked:
                    # It was only waiting for its guest to be free.
                    leg.status = journey.LEFT
                else:
                    advance(leg)
            while waiting := self._next(parallel):
                advance(waiting)
            if self.having(journey.MOVING):
                time.sleep(POLL_SECONDS)

    def _next(self, parallel: int) -> journey.Journey | None:
        """The move that may begin now, if any."""
        moving, due = self.having(journey.MOVING), self.due
        if len(moving) >= parallel or any(leg.in_doubt for leg in moving):
            return None
        for leg in due:
            if leg.status == journey.LEFT:
                return leg if leg.move.step == due[0].move.step else None
        return None

    def _check_emptied(self) -> None:
        """A guest may have been booted there since the plan was made."""
        for host in self.plan.disable:
            for uuid, name in self._nova.guests_on(host).items():
                self.problems.append(
                    f'{host} is not empty: the plan does not move {name} '
                    f'({uuid}). Plan again.'
                )
