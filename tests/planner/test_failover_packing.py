"""The quick proof that a loss is survived never says yes wrongly."""

import dataclasses
import os
import random

import pytest

from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import search
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.failover import packing
from nova_sched_ext.planner.goal import Start
from tests.planner import clouds
from tests.planner import playing

CLOUDS = int(os.environ.get('NSE_PLAN_CLOUDS', 3))


def without_instance_limit(cloud):
    """With that filter no guest is packed by sums alone."""
    section = cloud.options['filter_scheduler']
    filters = [f for f in section['enabled_filters'] if 'NumInst' not in f]
    changed = {'filter_scheduler': {**section, 'enabled_filters': filters}}
    return dataclasses.replace(cloud, options={**cloud.options, **changed})


def proven(cloud, unit='host'):
    """The losses with guests that it proves. The filters then judge each."""
    found = []
    with evaluator.opened(cloud) as asking:
        state, draft = asking.state, Draft(asking, evacuating=True)
        for name, hosts in host_loss.units(state, unit).items():
            leaving = host_loss.needing_a_host(state, hosts)
            down = [host for host in state.hosts if not host.up]
            closed = draft.without(h.uuid for h in (*hosts, *down))
            way = packing.find(closed, leaving)
            if leaving and not way.left:
                found.append(name)
                with state.trial():
                    for uuid, host in way.hosts.items():
                        option = closed.option(state.guests[uuid], host)
                        assert option and closed.take(option)
                    assert not host_loss.needing_a_host(state, hosts)
    return found


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_what_it_proves_can_be_evacuated(seed):
    rng = random.Random(seed)

    def proves_some():
        scheduler = rng.choice(['plugin', 'stock'])
        cloud = without_instance_limit(
            clouds.filled(rng, 30, hosts=20, scheduler=scheduler)
        )
        return proven(cloud) + proven(cloud, 'rack')

    # Some of these clouds are too full to survive any loss.
    assert any(proves_some() for _ in range(9))


def test_two_guests_are_not_promised_one_place():
    assert proven(clouds.by_memory([(8, 4, 4), (4,), (2,), (2,), (2,)])) == []
    roomy = clouds.by_memory([(8, 4, 4), (4,), (4,), (4,), (2,)])
    assert proven(roomy) == ['h0']


def test_a_host_that_only_the_compute_refuses_does_not_count(write):
    cloud = playing.load(
        write("""
        hosts:
          - {name: wide, cpu_dedicated_set: 0-7}
          - {name: split, count: 4, numa_nodes: 2, cpu_dedicated_set: 0-7}
        flavors:
          - {name: f, vcpus: 6, extra_specs: {"hw:cpu_policy": dedicated}}
        guests: [{flavor: f, host: wide}]
        """)
    )
    no_numa = {'filter_scheduler': {'enabled_filters': ['ComputeFilter']}}
    assert proven(dataclasses.replace(cloud, options=no_numa)) == []


def test_a_policy_that_the_conductor_refuses_is_no_yes(write):
    cloud = playing.load(
        write("""
        hosts: [{name: h, count: 6, cpu_shared_set: 0-7}]
        flavors: [{name: f, vcpus: 1}]
        groups: [{name: g, policy: anti-affinity}]
        guests: [{flavor: f, host: h-1, group: g}, {flavor: f, host: h-2}]
        """)
    )
    assert proven(cloud) == ['h-1', 'h-2']
    no_groups = {'filter_scheduler': {'enabled_filters': ['ComputeFilter']}}
    assert proven(dataclasses.replace(cloud, options=no_groups)) == ['h-2']


@pytest.mark.parametrize(
    ('others', 'is_hopeless'),
    [([(7,)], True), ([(3,), (3,), (7,)], True), ([(5,), (4,)], False)],
)
def test_the_sums_prove_a_shortage_or_gaps_too_small(others, is_hopeless):
    with evaluator.opened(clouds.by_memory([(8, 4, 4), *others])) as asking:
        draft = Draft(asking, evacuating=True)
        way = packing.find(draft, list(asking.state.guests.values()))
        assert way.is_hopeless is bool(way.left) is is_hopeless


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_the_solver_saves_no_loss_that_is_called_hopeless(seed, monkeypatch):
    rng = random.Random(seed)
    cloud = clouds.filled(rng, 20, scheduler=rng.choice(['plugin', 'stock']))

    def survived():
        return [x.lost for x in host_loss.run(cloud, 'host')[0] if x.survives]

    quickly = survived()
    monkeypatch.setattr(packing, '_is_hopeless', lambda items, free: False)
    assert survived() == quickly


def test_a_refused_guest_does_not_take_the_host_that_another_needs(write):
    # The sums send the small guest to the legacy host, which refuses it.
    cloud = playing.load(
        write("""
        hosts:
          - {name: a, cpu_shared_set: 0-7, memory_mb: 8704}
          - {name: b, vcpu_pin_set: 0-7, memory_mb: 3584}
          - {name: c, cpu_shared_set: 0-7, memory_mb: 2560}
          - {name: lost, cpu_shared_set: 0-7, memory_mb: 16896}
        flavors:
          - {name: large, vcpus: 1, memory_mb: 8192}
          - {name: small, vcpus: 1, memory_mb: 2048,
             extra_specs: {'hw:numa_nodes': '1'}}
          - {name: pinned, vcpus: 1, memory_mb: 1024,
             extra_specs: {'hw:cpu_policy': dedicated}}
        guests:
          - {flavor: pinned, host: b}
          - {flavor: large, host: lost}
          - {flavor: small, host: lost}
        """)
    )
    assert 'lost' in proven(cloud)


@pytest.mark.parametrize('evacuating', [True, False])
def test_the_solver_spares_small_pages_only_in_a_plan(write, evacuating):
    cloud = playing.load(
        write("""
        hosts:
          - {name: lost, memory_mb: 16384}
          - {name: huge, memory_mb: 16384, numa_nodes: 1, huge_pages_2m: 6144}
        flavors: [{name: f, vcpus: 1, memory_mb: 8192}]
        guests: [{flavor: f, host: lost}]
        """)
    )
    with evaluator.opened(cloud) as asking:
        draft, (guest,) = Draft(asking, evacuating=evacuating), cloud.guests
        goal = emptying.Leave(draft, [guest])
        goal.open({guest.uuid: draft.is_open}, bystanders=False)
        search.improve(goal, Start.here(draft))
        assert goal.left() == ([] if evacuating else [guest])
