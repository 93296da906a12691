"""The quick proof that a loss is survived never says yes wrongly."""

import dataclasses
import os
import random

import pytest

from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.failover.failover_bound import AmpleRoom
from tests.planner import clouds
from tests.planner import playing

CLOUDS = int(os.environ.get('NSE_PLAN_CLOUDS', 3))


def proven(cloud, unit='host'):
    """The losses with guests that it proves. Each is then played in full."""
    found = []
    with evaluator.opened(cloud) as asking:
        state, draft = asking.state, Draft(asking, evacuating=True)
        ample = AmpleRoom(draft)
        for name, hosts in host_loss.units(state, unit).items():
            leaving = host_loss.needing_a_host(state, hosts)
            if leaving and ample.holds(leaving, len(hosts)):
                found.append(name)
                with state.trial():
                    assert not emptying.empty_hosts(draft, hosts).unplaced
    return found


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_what_it_proves_can_be_evacuated(seed):
    rng = random.Random(seed)

    def proves_some():
        scheduler = rng.choice(['plugin', 'stock'])
        cloud = clouds.filled(rng, 30, hosts=20, scheduler=scheduler)
        return proven(cloud) + proven(cloud, 'rack')

    # It proves nothing in a cloud with shared storage.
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
