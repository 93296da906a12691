import random
import statistics

import os_resource_classes as orc

from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler import inflight
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.request import field
from nova_sched_ext.scheduler.usage import Usage
from nova_sched_ext.weights import base


class LoadSpreadWeigher(base.RankWeigher):
    """Prefer the host whose CPU pool would be least full with the guest."""

    multiplier_name = 'load_spread_weight_multiplier'

    def score(self, request: Request, hosts: list[Host]) -> list[float] | None:
        group = field(request.spec, 'instance_group')
        if group and field(group, 'policy') == 'soft-affinity':
            return None
        usage, pinned = request.usage, request.once(demand.cpus).pinned
        with inflight.LOCK:
            load = inflight.Load(request)
            fullness = [_fullness(h, usage, load, pinned) for h in hosts]
            known = [share for share in fullness if share is not None]
            if not known:
                return None
            neutral = statistics.median(known) if None in fullness else 0.0
            # Left to nova's weighers, a tie would go the same way in every
            # worker, and they would all pick one host.
            scores = ranking.scores(
                [
                    (neutral if share is None else share, random.random())
                    for share in fullness
                ]
            )
            # With a group, it is not load that decides.
            if not group and not request.choosing_alternates:
                self._announce(request, hosts, scores)
        return scores

    def _announce(
        self, request: Request, hosts: list[Host], scores: list[float]
    ) -> None:
        """Tell other threads of the likely pick before they can weigh."""
        best = hosts[scores.index(max(scores))]
        if self.weight_multiplier(best.state) > 0 and best.candidates:
            inflight.begin(request, best, best.candidates[0])


def _fullness(
    host: Host, usage: Usage, load: inflight.Load, pinned: bool
) -> float | None:
    offered = host.state.allocation_candidates
    drawn = candidates.cpu_pool(offered[0], host.uuid) if offered else None
    if drawn is None:
        return None
    resource_class, amount = drawn
    reported = usage.of(host.uuid, resource_class)
    if reported is None:
        return None
    used, capacity = reported
    if pinned and resource_class == orc.VCPU:
        # On a legacy host; pinned guests gain nothing from its ratio.
        capacity = min(capacity, cpu.pinnable_cpus(host.cells) or capacity)
    used = load.used((host.uuid, resource_class), used)
    return (used + amount) / capacity if capacity else None
