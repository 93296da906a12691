"""Every goal obeys another package's rule that declares nothing."""

import collections

import pytest

from nova_sched_ext import model
from nova_sched_ext.filters import base as filters
from nova_sched_ext.scheduler.rules import base
from tests.planner import playing

MOST_GUESTS = 3
#: By host, the UUIDs of the guests that it refuses whatever else it holds.
BARRED = collections.defaultdict(set)


class LicenceRule(base.Rule):
    """Its codes look like those of refusals that last, and one does not."""

    filter_name = 'LicenceFilter'
    codes = 'host-crowded', 'host-unlicensed'

    def judge(self, host):
        if self.request.spec.instance_uuid in BARRED[host.name]:
            return model.Refusal('host-unlicensed')
        if host.state.num_instances >= MOST_GUESTS:
            return model.Refusal('host-crowded')
        return None


class LicenceFilter(filters.RuleFilter):
    rule = LicenceRule


CLOUD = f"""
options:
  filter_scheduler:
    available_filters:
      - nova.scheduler.filters.all_filters
      - {__name__}.LicenceFilter
    enabled_filters: ComputeFilter,LicenceFilter
aggregates: [{{name: capped, metadata: {{ram_allocation_ratio: 0.75}}}}]
hosts:
  - {{name: old, memory_mb: 16896, aggregates: [capped]}}
  - {{name: large, memory_mb: 66048}}
  - {{name: small, count: 3, memory_mb: 6656}}
flavors:
  - {{name: s, vcpus: 1, memory_mb: 1024}}
  - {{name: l, vcpus: 1, memory_mb: 8192}}
guests:
  - {{name: db, flavor: l, host: old, count: 2}}
  - {{name: web, flavor: s, host: large, count: 3}}
  - {{name: dns, flavor: s, host: small-1}}
"""
GOALS = {
    'drain': lambda cloud: playing.drain(cloud, 'old'),
    'evacuate': playing.evacuate,
    'mend': playing.mend,
    'make-room': lambda cloud: playing.make_room(cloud, 'l', 2)[0],
    'consolidate': lambda c: playing.consolidate(c, count=3, survive='none'),
    'rebalance': lambda cloud: playing.rebalance(cloud, survive='none'),
}


@pytest.mark.parametrize('goal', GOALS)
def test_the_goal_is_reached_within_the_rule(write, goal):
    """The large host has room for db only after some guests have left it."""
    more = '  - {flavor: s, host: small-1, count: 2}\n'
    cloud = playing.load(write(CLOUD + more * (goal == 'rebalance')))
    cloud = playing.with_hosts(
        cloud, up=lambda host: (goal, host.name) != ('evacuate', 'old')
    )
    BARRED.clear()
    for guest in cloud.guests:
        if guest.name.startswith('web'):
            BARRED[f'small-{guest.name[-1]}'].add(guest.uuid)
    plan = GOALS[goal](cloud)
    assert plan.complete and plan.moves
    on = collections.Counter(guest.host for guest in cloud.guests)
    for move in plan.moves:
        on.update({move.source: -1, move.destination: 1})
        assert on[move.destination] <= MOST_GUESTS
        assert move.server not in BARRED[move.destination]
    playing.played(cloud, plan)
