"""Nova's real scheduler honours each yes of ``capacity``."""

import os
import random

import pytest

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity import growth
from nova_sched_ext.capacity.scope import Scope
from nova_sched_ext.cloud import index
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.goals import drain
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests.planner import clouds
from tests.planner import playing

SEEDS = range(int(os.environ.get('NSE_WANT_CLOUDS', 3)))


def seeded(seed, guests, hosts):
    rng = random.Random(seed)
    scheduler = rng.choice(['plugin', 'plugin', 'stock', 'hook-off', 'report'])
    return rng, clouds.filled(rng, guests, hosts=hosts, scheduler=scheduler)


def largest_yes(rng, cloud, scope):
    """Want more of three flavors, until one more of any gets no yes."""
    with evaluator.opened(cloud) as asking:
        fitting = (
            flavor
            for flavor in rng.sample(cloud.flavors, len(cloud.flavors))
            if flavor_room.of_flavor(asking, flavor, scope).fits
        )
        flavors = {f.name: f for _, f in zip(range(3), fitting, strict=False)}
        counts, steps = dict.fromkeys(flavors, 0), dict.fromkeys(flavors, 4)
        best = None
        while steps:
            name = rng.choice(list(steps))
            more = {**counts, name: counts[name] + steps[name]}
            wants = [growth.Want(flavors[f], n) for f, n in more.items() if n]
            with asking.state.trial():
                answer = growth.judge(asking, growth.Demand(wants, scope))
            if answer.is_yes:
                counts, best = more, answer
            elif step := steps.pop(name) // 2:
                steps[name] = step
    assert not best or {b.flavor: b.count for b in best.order} == {
        name: count for name, count in counts.items() if count
    }
    return best


def boot(cloud, order, scope):
    flavors = {flavor.name: flavor for flavor in cloud.flavors}
    with services.running(cloud) as nova:
        player = conductor.Conductor(nova)
        state = player.computes.state
        for each in order:
            for number in range(each.count):
                guest = scope.guest(state, flavors[each.flavor], number)
                assert playing.boot(player, guest).vm_state == 'active'
        return state.current()


@pytest.mark.parametrize('seed', SEEDS)
def test_the_largest_want_boots_in_the_order_given(seed):
    rng, cloud = seeded(seed, 6, 5)
    scope = Scope(
        project=rng.choice([None, 'other']), volume_backed=seed % 4 == 3
    )
    # A cloud may keep all its hosts for other projects.
    while not (answer := largest_yes(rng, cloud, scope)):
        cloud = clouds.filled(rng, 6, hosts=5)
    boot(cloud, answer.order, scope)


@pytest.mark.parametrize('seed', SEEDS[::3])
def test_it_also_boots_when_a_host_is_retired(seed):
    rng, cloud = seeded(seed, 6, 5)
    for host in sorted(cloud.hosts, key=lambda h: (not h.up, -h.vcpus_used)):
        scope = Scope(without=frozenset({host.uuid}))
        if answer := largest_yes(rng, cloud, scope):
            break
    cloud = playing.with_hosts(
        cloud, disabled=lambda h: h.disabled or h == host
    )
    cloud = boot(cloud, answer.order[: answer.drain_after], scope)
    with evaluator.opened(cloud) as asking:
        plan = drain.run(Draft(asking), [asking.state.nodes[host.uuid]])
    assert plan.complete
    cloud = playing.played(cloud, plan)
    boot(cloud, answer.order[answer.drain_after :], scope)


@pytest.mark.parametrize('seed', SEEDS)
def test_the_hardest_loss_that_is_survived_can_be_evacuated(seed):
    rng, cloud = seeded(seed, 16, 10)
    # Placement hides sharing providers from a move that names its host.
    while index.Index(cloud).sharing:
        cloud = clouds.filled(rng, 16, hosts=10)
    with evaluator.opened(cloud) as asking:
        state, draft = asking.state, Draft(asking, evacuating=True)
        down = host_loss.waiting(draft)
        ways = [
            ({**down.way.hosts, **way.hosts}, {host.uuid for host in hosts})
            for unit in ('host', 'rack')
            for hosts in host_loss.units(state, unit).values()
            if (way := host_loss.evacuation(draft, hosts, down))
        ]
    way, lost = max(ways, key=lambda pair: len(pair[0]))
    cloud = playing.with_hosts(cloud, up=lambda h: h.up and h.uuid not in lost)
    with services.running(cloud) as nova:
        player = conductor.Conductor(nova)
        state = player.computes.state
        for uuid, to in way.items():
            guest, host = state.guests[uuid], state.nodes[to]
            task = player.move(guest, 'evacuate', to=host)
            assert (task.error, task.guest.host) == (None, host.name)
        assert not host_loss.needing_a_host(state, map(state.nodes.get, lost))
