"""Works out in report mode where ``enforce`` would have sent each guest."""

from collections.abc import Sequence
from typing import Any

import nova.conf

from nova_sched_ext.scheduler import log_lines
from nova_sched_ext.scheduler import weighing_loop
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.log_lines import Difference
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.request_state import Pick
from nova_sched_ext.scheduler.weighing import fullness


class ReportMode:
    def __init__(self, request: Request) -> None:
        self._request = request
        #: The hosts that passed every filter, in nova's order.
        self._weights: dict[Host, float] | None = None
        self._by_guest: dict[str | None, Difference | None] = {}

    @property
    def differences(self) -> list[Difference]:
        """Where ``enforce`` would have differed, with the worst first."""
        return sorted(
            filter(None, self._by_guest.values()),
            key=lambda each: log_lines.OUTCOMES.index(each.outcome),
        )

    def note_ranking(self, weighed: Sequence[Any]) -> None:
        """:param weighed: nova's WeighedHosts for the next guest."""
        hosts = self._request.hosts([each.obj for each in weighed])
        self._weights = {
            host: each.weight
            for host, each in zip(hosts, weighed, strict=True)
        }

    def note_attempt(self, pick: Pick) -> None:
        """Nova is about to claim. If that fails, it tries its next host."""
        weights = self._weights
        if weights is None:
            weights = dict.fromkeys(self._request.seen_hosts(), 0.0)
        self._by_guest.pop(pick.guest, None)
        self._by_guest[pick.guest] = self._judge(pick, weights)
        weights.pop(pick.host, None)

    def _judge(
        self, pick: Pick, weights: dict[Host, float]
    ) -> Difference | None:
        guest, chosen, candidate = pick
        refusals = self._request.refusals
        refusal = refusals.get(chosen.uuid) or chosen.objection_to(candidate)
        # Nova's host goes first, so that it wins any tie.
        left = [
            host
            for host in dict.fromkeys([chosen, *weights])
            if host.uuid not in refusals and host.candidates
        ]
        best = self._best(left, weights)
        if refusal is None:
            if chosen in best or not best:
                return None
            outcome = log_lines.WOULD_PREFER
            code = self._why_preferred(best[0], chosen)
        else:
            outcome, code = self._outcome_if_refused(left), refusal.code
        instead = best[0].name if best else None
        return Difference(outcome, chosen.name, code, instead, instance=guest)

    def _why_preferred(self, best: Host, chosen: Host) -> str:
        there, here = (
            set(fullness.last_room_taken(self._request, host))
            for host in (best, chosen)
        )
        return log_lines.KEEP_ROOM if here - there else log_lines.RANKING

    def _outcome_if_refused(self, left: list[Host]) -> str:
        if not left:
            return log_lines.WOULD_FAIL
        # The rules saw a multi-create's earlier guests where nova put them,
        # not where ``enforce`` would have. Success is therefore certain only
        # if each could have a host to itself, and no rule spans hosts.
        earlier = sum(
            d.outcome != log_lines.WOULD_PREFER for d in self.differences
        )
        rules = self._request.rules.values()
        if earlier >= len(left) or (
            earlier and any(rule.spans_hosts for rule in rules)
        ):
            return log_lines.MAY_FAIL
        return log_lines.WOULD_MOVE

    def _best(
        self, hosts: list[Host], weights: dict[Host, float]
    ) -> list[Host]:
        """The hosts that nova would choose among if our weighers counted."""
        if len(hosts) <= 1:
            return hosts
        totals = {host: weights.get(host, 0.0) for host in hosts}
        ours = [
            weigher
            for weigher in self._request.host_manager.weighers
            if hasattr(weigher, 'rehearse')
        ]
        by_state = {host.state: host for host in hosts}
        for each in weighing_loop.weigh(
            ours, by_state, self._request.spec, _rehearse
        ):
            totals[by_state[each.obj]] += each.weight
        ranked = sorted(hosts, key=totals.__getitem__, reverse=True)
        return ranked[: nova.conf.CONF.filter_scheduler.host_subset_size]


def _rehearse(weigher: Any, weighed: Sequence[Any], spec: Any) -> Any:
    return weigher.rehearse([each.obj for each in weighed], spec)
