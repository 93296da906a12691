"""The search on clouds that are too large or too full for a greedy plan."""

import collections
import math
import random

import pytest
import yaml

from nova_sched_ext.planner import milp
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.goals import consolidate
from nova_sched_ext.planner.goals import drain
from nova_sched_ext.planner.goals import mend
from nova_sched_ext.planner.goals import rebalance
from tests.planner import clouds
from tests.planner import playing

GOALS = {
    'drain': lambda draft: drain.run(draft, draft.state.hosts[:2], 'host'),
    'consolidate': consolidate.run,
    'rebalance': rebalance.run,
    'mend': mend.run,
}


@pytest.mark.parametrize('goal', GOALS)
def test_progress_only_advances_and_the_plan_is_the_same_each_time(goal):
    cloud = clouds.filled(random.Random(1), 30, hosts=8, kinds=('plain',))
    made, shown = [], []
    for _ in range(2):
        shown.clear()
        with plans.drafting(cloud, None, lambda *x: shown.append(x)) as draft:
            made.append(GOALS[goal](draft))
    assert made[0] == made[1]
    assert shown == sorted(shown)
    assert {(stage, total) for stage, _, total in shown} == {('Planning', 100)}


def test_hosts_that_are_full_of_different_resources_are_packed(write):
    """No guest can move until one is parked on the host that is to go."""
    sizes = 1, 2, 4, 8
    flavors = [
        f'{{name: {kind}{n}, vcpus: {n}, memory_mb: {n * mb}}}'
        for kind, mb in (('cpu', 1024), ('ram', 4096))
        for n in sizes
    ]
    guests = [
        f'{{name: g{kind}{n}, flavor: {kind}{n}, host: {kind}, count: {c}}}'
        for kind, c in (('cpu', 2), ('ram', 1))
        for n in sizes
    ]
    host = (
        'cores: 30, cpu_shared_set: 0-29, cpu_allocation_ratio: 1, '
        'memory_mb: 61440, reserved_host_memory_mb: 0'
    )
    cloud = playing.load(
        write(f"""
        hosts:
          - {{name: cpu, count: 6, {host}}}
          - {{name: ram, count: 6, {host}}}
          - {{name: spare, {host}}}
        flavors: [{', '.join(flavors)}]
        guests: [{', '.join(guests)}]
        """)
    )
    plan = playing.consolidate(cloud, count=2, survive='none')
    assert plan.complete
    after = playing.evaluated(cloud, plan)
    assert not {guest.host for guest in after.guests} & set(plan.disable)


def test_a_plan_that_ran_out_of_work_does_not_claim_to_be_shortest(
    monkeypatch,
):
    cloud = clouds.by_memory([(16, 4, 4, 4), (16, 12), (16, 6), (16, 6)])
    assert playing.consolidate(cloud, survive='none').fewest_possible
    monkeypatch.setattr(milp, '_WORK', 0)
    plan = playing.consolidate(cloud, survive='none')
    assert plan.moves and not plan.fewest_possible


def test_a_dead_hosts_group_restarts_at_once_and_on_several_hosts(write):
    cloud = playing.load(
        write("""
        hosts: [{name: dead, up: false}, {name: h, count: 4}]
        flavors: [{name: f, vcpus: 1}]
        groups: [{name: lb, policy: soft-anti-affinity}]
        guests:
          - {name: lb, flavor: f, host: dead, group: lb, count: 4}
          - {name: web, flavor: f, host: dead, count: 4}
        """)
    )
    plan = playing.evacuate(cloud)
    assert {move.step for move in plan.moves} == {1}
    assert len({m.destination for m in plan.moves if 'lb' in m.name}) == 4
    arrivals = collections.Counter(move.destination for move in plan.moves)
    assert set(arrivals.values()) == {2}


def test_a_shortage_on_the_only_hosts_that_suit_a_guest_is_named(write):
    cloud = playing.load(
        write("""
        hosts:
          - {name: w, count: 2, memory_mb: 8704, traits: [CUSTOM_W]}
          - {name: plain}
        flavors:
          - {name: f, vcpus: 1, memory_mb: 2048,
             extra_specs: {"trait:CUSTOM_W": required}}
        guests: [{flavor: f, host: w, count: 3}]
        """)
    )
    assert playing.drain(cloud, 'w-1').notes == (
        'The hosts are 4 GiB short of memory: the guests need 6 GiB, and '
        '2 GiB is free on the hosts that may take them in zone nova.',
    )


def test_one_scarce_host_does_not_undo_a_large_consolidation(write):
    small = '\n          - '.join(
        f'{{flavor: small, host: h-{n}}}' for n in range(1, 21)
    )
    # "spare" is the cheapest to empty, and the only other host for "huge".
    path = write(f"""
        hosts:
          - {{name: big, memory_mb: 131072}}
          - {{name: spare, memory_mb: 131072}}
          - {{name: h, count: 20, memory_mb: 32768}}
        flavors:
          - {{name: huge, vcpus: 1, memory_mb: 100000}}
          - {{name: tiny, vcpus: 1, memory_mb: 512}}
          - {{name: small, vcpus: 1, memory_mb: 4096}}
        guests:
          - {{flavor: huge, host: big}}
          - {{flavor: small, host: big}}
          - {{flavor: tiny, host: spare}}
          - {small}
    """)
    plan = playing.consolidate(playing.load(path))
    assert len(plan.disable) >= 14
    assert {'big', 'spare'}.isdisjoint(plan.disable)


def lopsided(rng, hosts):
    """Every second host is full of memory, and the others are full of CPUs."""
    sizes = (1, 2, 4, 6, 8, 12, 16, 24, 32)
    flavors = [(n, n * ratio) for n in sizes for ratio in (1, 2, 4)]
    guests = []
    for host in range(hosts):
        cpus, gib = 128 - rng.choice([0, 0, 8]), 288 - rng.choice([0, 0, 32])
        own = [(c, m) for c, m in flavors if (m > 2 * c) == host % 2]
        while fitting := [(c, m) for c, m in own if c <= cpus and m <= gib]:
            c, m = rng.choice(fitting)
            cpus, gib = cpus - c, gib - m
            guests.append({'flavor': f'c{c}m{m}', 'host': f'h-{host + 1}'})
    hardware = {
        'cores': 128,
        'cpu_shared_set': '0-127',
        'cpu_allocation_ratio': 1,
        'memory_mb': 288 * 1024,
        'reserved_host_memory_mb': 0,
    }
    return yaml.safe_dump(
        {
            'hosts': [{'name': 'h', 'count': hosts, **hardware}],
            'flavors': [
                {'name': f'c{c}m{m}', 'vcpus': c, 'memory_mb': m * 1024}
                for c, m in flavors
            ],
            'guests': [{'name': f'g{n}', **g} for n, g in enumerate(guests)],
        }
    )


def test_consolidate_swaps_guests_until_the_sums_allow_no_more(write):
    cloud = playing.load(write(lopsided(random.Random(0), 80)))
    flavors = [guest.flavor for guest in cloud.guests]
    needed = max(
        math.ceil(sum(f.vcpus for f in flavors) / 128),
        math.ceil(sum(f.memory_mb for f in flavors) / (288 * 1024)),
    )
    plan = playing.consolidate(cloud, survive='none')
    after = playing.evaluated(cloud, plan)
    assert len({guest.host for guest in after.guests}) == needed < 70
    assert len(plan.disable) == 80 - needed
