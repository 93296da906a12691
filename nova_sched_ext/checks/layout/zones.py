"""Zones whose load is far from even."""

from collections.abc import Iterator, Sequence

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import ideal_load
from nova_sched_ext.cloud.analysis import load

ZONE_LOPSIDED = base.Problem(
    'zone-lopsided',
    base.WARNING,
    'zone',
    'Run "nova-sched-ext plan rebalance", and apply the plan.',
)

#: In percentage points. It is well above what a rebalance leaves, so that
#: the day's boots and deletions do not bring the finding back.
LOPSIDED = 3 * load.WITHIN


class BalanceCheck(base.Check):
    title = 'Balance'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        if cloud.lacks('api-database', 'cell', 'placement'):
            return
        uneven = {
            pool: hosts
            for pool, hosts in sorted(load.pools(cloud).items())
            if not any(load.packs(cloud, host) for host in hosts)
            and max(load.spread(cloud, hosts), _excess(cloud, hosts))
            > LOPSIDED
        }
        if not uneven:
            return
        # Hosts that are kept for other flavors may be empty for good reason.
        from nova_sched_ext.planner.goals import rebalance

        for pool in rebalance.can_improve(cloud.cloud, list(uneven), LOPSIDED):
            loads = sorted((load.load(cloud, h), h.name) for h in uneven[pool])
            (low, emptiest), (high, fullest) = loads[0], loads[-1]
            zone, cell = pool
            even = ideal_load.of(cloud, uneven[pool])
            yield ZONE_LOPSIDED.at(
                zone,
                f'In cell {cell}, {fullest} is {high:.0f}% full and '
                f'{emptiest} {low:.0f}%, and moves would even the hosts out. '
                f'Evenly shared, the guests fill {even:.0f}% of each host.',
                cell=cell,
                fullest=fullest,
                emptiest=emptiest,
                points=round(high - min(low, even)),
            )


def _excess(cloud: index.Index, hosts: Sequence[model.Host]) -> float:
    """The points by which the fullest host is above an even share.

    They can be many although all hosts are equally full, if some are short of
    one resource and some of another.
    """
    return max(load.load(cloud, h) for h in hosts) - ideal_load.of(
        cloud, hosts
    )
