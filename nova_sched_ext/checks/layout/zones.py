"""Zones whose load is far from even."""

from collections.abc import Iterator, Sequence

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import ideal_load
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.evaluator import safe_choices
from nova_sched_ext.evaluator.to_nova import plugin_switch

ZONE_LOPSIDED = base.Problem(
    'zone-lopsided',
    base.WARNING,
    'zone',
    'Run "nova-sched-ext plan rebalance", and apply the plan.',
)

#: The difference in load that is reported, in percentage points. It is well
#: above what a rebalance leaves, so that a day's boots do not bring it back.
LOPSIDED = 3 * load.WITHIN


class BalanceCheck(base.Check):
    title = 'Balance'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        if cloud.lacks('api-database', 'cell', 'placement'):
            return
        # A guest whose allocation is lost still fills its host.
        if any(h.uuid not in guest.allocations for guest, h in cloud.placed):
            configured = plugin_switch.completed(cloud.cloud)
            cloud = index.Index(safe_choices.for_planning(configured))
        uneven = {
            pool: hosts
            for pool, hosts in sorted(load.pools(cloud).items())
            if not any(load.packs(cloud, host) for host in hosts)
            and max(load.spread(cloud, hosts), _excess(cloud, hosts))
            > LOPSIDED
        }
        if not uneven:
            return
        from nova_sched_ext.planner.goals import rebalance

        # An empty host that is kept for other flavors or tenants is no fault,
        # so only two hosts between which the planner finds a move count.
        pairs = rebalance.can_improve(cloud.cloud, list(uneven), LOPSIDED)
        for (zone, cell), names in pairs.items():
            hosts = [h for h in uneven[zone, cell] if h.name in names]
            (low, emptier), (high, fuller) = sorted(
                (load.load(cloud, host), host.name) for host in hosts
            )
            even = ideal_load.of(cloud, hosts)
            yield ZONE_LOPSIDED.at(
                zone,
                f'In cell {cell}, {fuller} is {high:.0f}% full and {emptier} '
                f'{low:.0f}%, and guests can move between them. Evenly '
                f'shared, their guests would fill {even:.0f}% of each.',
                cell=cell,
                fullest=fuller,
                emptiest=emptier,
                points=round(high - min(low, even)),
            )


def _excess(cloud: index.Index, hosts: Sequence[model.Host]) -> float:
    """The points by which the fullest host is above an even share.

    This can be large even if all hosts are equally full: some may be short of
    CPUs, and others of memory.
    """
    fullest = max(load.load(cloud, host) for host in hosts)
    return fullest - ideal_load.of(cloud, hosts)
