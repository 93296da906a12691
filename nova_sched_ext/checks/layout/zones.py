"""Zones whose load is far from even."""

from collections.abc import Iterator

from nova_sched_ext.checks import base
from nova_sched_ext.checks.layout import problems
from nova_sched_ext.checks.scheduler import weighing
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.policy import multipliers

#: Well above what a rebalance leaves, so that daily churn stays quiet.
LOPSIDED = 3 * load.WITHIN


class BalanceCheck(base.Check):
    title = 'Balance'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        if cloud.lacks('api-database', 'cell', 'placement'):
            return
        configured = weighing.read(cloud)

        def is_packed(host: model.Host) -> bool:
            aggregates = cloud.metadata_of(host.name)
            return multipliers.load_in_force(configured, aggregates) < 0

        uneven = {
            pool: hosts
            for pool, hosts in sorted(load.pools(cloud).items())
            if load.spread(cloud, hosts) > LOPSIDED
            and not any(map(is_packed, hosts))
        }
        if not uneven:
            return
        # Hosts that are kept for other flavors may be empty for good reason.
        from nova_sched_ext.planner.goals import rebalance

        for pool in rebalance.can_improve(cloud.cloud, list(uneven), LOPSIDED):
            loads = sorted((load.load(cloud, h), h.name) for h in uneven[pool])
            (low, emptiest), (high, fullest) = loads[0], loads[-1]
            zone, cell = pool
            yield problems.ZONE_LOPSIDED.at(
                zone,
                f'In cell {cell}, {fullest} is {high:.0f}% full and '
                f'{emptiest} {low:.0f}%, and moves would even the hosts out.',
                cell=cell,
                fullest=fullest,
                emptiest=emptiest,
                points=round(high - low),
            )
