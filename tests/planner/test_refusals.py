"""Why a guest stays."""

import random

import pytest

from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import refusals
from tests.planner import clouds
from tests.planner import playing
from tests.planner import test_optimum


@pytest.mark.parametrize('evacuating', [False, True])
@pytest.mark.parametrize('seed', range(3 * test_optimum.CLOUDS))
def test_shared_causes_are_those_that_each_host_gives(seed, evacuating):
    rng = random.Random(seed)
    cloud = clouds.filled(rng, 60, hosts=12)
    with playing.drafting(cloud) as draft:
        state, compared = draft.state, 0
        draft = draft.but(evacuating=evacuating, required=state.guests)
        for uuid in rng.choices(sorted(state.guests), k=80):
            guest = state.guests[uuid]
            if not draft.actions(guest):
                continue
            hosts = destinations.hosts_for(draft, guest)
            others = [u for u in hosts if u != draft.host_of(guest).uuid]
            verdicts = draft.judge(guest, others).values()
            stops = [each for each in verdicts if isinstance(each, Stop)]
            _, counts = refusals.sum_up(stops)
            assert refusals.of(draft, guest).refusals == counts
            compared += bool(counts)
            draft.take_first(destinations.emptiest(draft, guest))
    assert compared
