"""``capacity``: counting in bulk, and the losses that a cloud survives."""

import os
import random

import pytest

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity.scope import Scope
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.planner.failover import host_loss
from tests.planner import clouds
from tests.planner import playing

CLOUDS = int(os.environ.get('NSE_PLAN_CLOUDS', 3))


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_bulk_equals_one_by_one(seed):
    rng = random.Random(seed)
    scheduler = rng.choice(['plugin', 'plugin', 'stock'])
    cloud = clouds.filled(rng, 10, hosts=5, scheduler=scheduler)
    rooms, _ = flavor_room.run(cloud, cloud.flavors)
    with evaluator.opened(cloud) as asking:

        def one_by_one(flavor):
            with asking.state.trial():
                for number in range(1000):
                    question = asking.ask(
                        hypothetical_guest.guest(flavor, number=number)
                    )
                    if not (fits := question.fitting()):
                        return number
                    question.place(rng.choice(fits))

        assert {room.flavor: room.fits for room in rooms} == {
            flavor.name: one_by_one(flavor) for flavor in cloud.flavors
        }


def test_names_what_runs_out_in_each_zone(write):
    cloud = playing.load(
        write("""
        aggregates: [{name: capped, metadata: {cpu_allocation_ratio: 1}}]
        hosts:
          - {name: a, zone: east, cpu_shared_set: 0-7, aggregates: [capped]}
          - {name: b, zone: west, cpu_shared_set: 0-7, memory_mb: 3584}
          - {name: c, zone: north, numa_nodes: 2, cpu_dedicated_set: 0-7}
        flavors:
          - {name: small, vcpus: 2}
          - {name: pin, vcpus: 3, extra_specs: {"hw:cpu_policy": dedicated}}
        """)
    )
    (small, pin), _ = flavor_room.run(cloud, cloud.flavors)
    assert [(z.zone, z.fits, z.limited_by) for z in small.zones] == [
        ('east', 4, 'overcommit-limit:VCPU'),
        ('north', 0, 'resource-missing:VCPU'),
        ('west', 3, 'MEMORY_MB'),
    ]
    assert (small.fits, small.hosts) == (7, {'a': 4, 'b': 3})
    # Placement's sums would allow for two in one cell and none in the other.
    assert (pin.fits, pin.zones[1].limited_by) == (2, 'PCPU')
    (west,), _ = flavor_room.run(cloud, cloud.flavors[:1], Scope('west'))
    assert west.fits == 3


def test_a_group_in_one_rack_cannot_lose_it(write):
    cloud = playing.load(
        write("""
        hosts:
          - {name: a, count: 3, rack: ra, cpu_shared_set: 0-7}
          - {name: b, count: 2, rack: rb, cpu_shared_set: 0-7}
        flavors: [{name: f, vcpus: 2}]
        groups: [{name: db, policy: anti-affinity}]
        guests: [{name: db, flavor: f, group: db, host: a}]
        """)
    )
    racks, _ = host_loss.run(cloud, 'rack')
    assert {x.lost: [g.code for g in x.stranded] for x in racks} == {
        'ra': ['anti-affinity-full'],
        'rb': [],
    }
    hosts, _ = host_loss.run(cloud, 'host')
    assert [loss.survives for loss in hosts] == [True] * 5


def test_a_host_without_dedicated_cpus_is_not_short_of_memory(write):
    cloud = playing.load(
        write("""
        hosts: [{name: a, cpu_shared_set: 0-7, memory_mb: 4608}]
        flavors:
          - {name: f, vcpus: 1, memory_mb: 4096}
          - {name: pin, vcpus: 1, extra_specs: {"hw:cpu_policy": dedicated}}
        guests: [{flavor: f, host: a}]
        """)
    )
    rooms, _ = flavor_room.run(cloud, cloud.flavors)
    assert [room.limited_by for room in rooms] == [
        'MEMORY_MB',
        'resource-missing:PCPU',
    ]
