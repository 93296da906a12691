"""Consolidation, evacuation, and plans that keep a loss survivable."""

import dataclasses
import random

import numpy
import pytest

from nova_sched_ext import errors
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import failover_reserve
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom
from nova_sched_ext.planner.goals import drain
from tests.planner import clouds
from tests.planner import playing
from tests.planner import test_failover_packing
from tests.planner import test_optimum
from tests.planner.playing import left
from tests.planner.playing import moves

HALF_EMPTY = [(16, 4, 4, 4), (16, 4, 4, 4), *[(16, 4)] * 4]


def survived(cloud, unit='host', off=()):
    cloud = playing.with_hosts(cloud, disabled=lambda host: host.name in off)
    losses, _ = host_loss.run(cloud, unit)
    return {loss.lost for loss in losses if loss.survives and loss.guests}


def test_consolidate_leaves_room_for_the_loss_of_a_host():
    cloud = clouds.by_memory(HALF_EMPTY)
    plan = playing.consolidate(cloud)
    assert (len(plan.disable), len(plan.moves), plan.complete) == (2, 2, True)
    after = playing.played(cloud, plan)
    assert len(survived(after, off=plan.disable)) == 4
    plan = playing.consolidate(cloud, survive='none')
    assert (len(plan.disable), len(plan.moves)) == (3, 3)
    assert plan.fewest_possible


def test_consolidate_a_number_of_hosts():
    cloud = clouds.by_memory(HALF_EMPTY)
    assert len(playing.consolidate(cloud, count=1).disable) == 1
    plan = playing.consolidate(cloud, count=3)
    assert not plan.complete and '--survive none' in plan.notes[0]
    plan = playing.consolidate(cloud, most=1)
    assert (len(plan.disable), plan.complete) == (1, False)


def test_consolidate_keeps_a_host_in_each_zone():
    plan = playing.consolidate(clouds.by_memory([(16,)] * 3))
    assert (len(plan.disable), plan.moves) == (2, ())


def test_rebalance_keeps_the_only_room_for_a_large_guest():
    cloud = clouds.by_memory([(16, 12), (16, 2, 2, 2, 2, 2, 2), (16,)])
    plan = playing.rebalance(cloud)
    assert len(plan.moves) == 2 and '--survive none' in plan.notes[-1]
    after = playing.evaluated(cloud, plan)
    assert survived(after) == {'h0', 'h1', 'h2'}
    # The advice must not be a plan that then does nothing.
    assert not playing.findings(after, ['balance'])
    assert len(playing.rebalance(cloud, survive='none').moves) == 3


@pytest.mark.parametrize('seed', range(2 * test_optimum.CLOUDS))
def test_a_loss_that_was_survived_still_is(seed):
    rng = random.Random(seed)
    cloud, unit = test_optimum.tight(rng), rng.choice(['host', 'rack'])
    before = survived(cloud, unit)
    for goal in playing.rebalance, playing.consolidate:
        plan = goal(cloud, survive=unit)
        after = playing.with_hosts(
            playing.evaluated(cloud, plan),
            disabled=lambda host, off=plan.disable: host.name in off,
        )
        losses, _ = host_loss.run(after, unit)
        assert not before & {x.lost for x in losses if not x.survives}


@pytest.mark.parametrize('pairs', [1, 40])
def test_hosts_short_of_different_resources_exchange_guests(write, pairs):
    cloud = playing.load(
        write(f"""
        hosts:
          - {{name: a, count: {pairs}, cores: 16, cpu_shared_set: 0-15,
             memory_mb: 131584}}
          - {{name: b, count: {pairs}, cores: 16, cpu_shared_set: 0-15,
             memory_mb: 131584}}
        flavors:
          - {{name: cpu, vcpus: 10, memory_mb: 2048}}
          - {{name: mem, vcpus: 1, memory_mb: 20480}}
        guests:
          - {{flavor: cpu, host: a, count: 6}}
          - {{flavor: mem, host: b, count: 6}}
        """)
    )
    assert playing.findings(cloud, ['balance']) == {('zone-lopsided', 'nova')}
    plan = playing.rebalance(cloud, survive='none')
    assert max(load.after for load in plan.loads) <= 62
    assert len(plan.loads) == 2 * pairs and len(plan.moves) <= 6.5 * pairs
    assert not playing.findings(playing.evaluated(cloud, plan), ['balance'])


DEAD = """
hosts:
  - {name: dead, cpu_shared_set: 0-7, memory_mb: 33280, up: false}
  - {name: a, cpu_shared_set: 0-7, memory_mb: 25088}
  - {name: b, cpu_shared_set: 0-7, memory_mb: 16896}
flavors:
  - {name: s, vcpus: 1, memory_mb: 8192, root_gb: 10}
  - {name: l, vcpus: 2, memory_mb: 24576, root_gb: 10}
guests:
  - {name: dns, flavor: s, host: dead}
  - {name: db, flavor: l, host: dead, volume_backed: true}
"""


def test_evacuate_places_the_hard_guest_first_and_names_lost_disks(write):
    cloud = playing.changed(playing.load(write(DEAD)), 'db', vm_state='paused')
    plan = playing.evacuate(cloud)
    assert [
        (m.name, m.destination, m.kind, m.disk_gb) for m in plan.moves
    ] == [
        ('db', 'a', 'evacuate', 0),
        ('dns', 'b', 'evacuate', 10),
    ]
    assert (plan.version, plan.disable, plan.complete) == (2, ('dead',), True)
    reset, lost = plan.notes
    assert reset.endswith(': db.') and lost.endswith(': dns.')


def test_evacuate_passes_over_deleted_guests_and_refuses_live_hosts(write):
    cloud = playing.load(write(DEAD))
    cloud = playing.changed(cloud, 'dns', vm_state='soft-delete')
    plan = playing.evacuate(cloud)
    assert plan.complete and moves(plan) == [('db', 'a')]
    playing.played(cloud, plan)
    with playing.drafting(cloud) as draft, pytest.raises(errors.Error):
        drain.evacuate(draft, cloud.hosts)


def test_mend_and_drain_point_to_evacuate_for_a_host_that_is_down(write):
    cloud = playing.load(write(DEAD))
    for plan in playing.mend(cloud), playing.drain(cloud, 'dead'):
        assert left(plan) == {'db': 'source-down', 'dns': 'source-down'}
        assert not plan.complete and '"plan evacuate"' in plan.notes[-1]


@pytest.mark.parametrize('down', [0, 3])
@pytest.mark.parametrize('seed', range(2 * test_optimum.CLOUDS))
def test_the_kept_evacuations_stay_legal_through_moves_and_undo(
    seed, down, monkeypatch
):
    rng = random.Random(seed)
    monkeypatch.setattr(host_loss, '_MOST_OPENED', rng.choice([1, 32]))
    kinds = 'plain', 'pinned', 'trait'
    cloud = clouds.filled(rng, 60, hosts=30, kinds=kinds, odd=False)
    cloud = test_failover_packing.without_instance_limit(cloud)
    dead = {guest.host for guest in rng.sample(cloud.guests, down)}
    cloud = playing.with_hosts(cloud, up=lambda h: h.up and h.name not in dead)
    with playing.drafting(cloud) as draft:
        state, table, marks = draft.state, draft.evaluator.table, []
        reserve = SpareRoom(draft, rng.choice(['host', 'rack']))
        for _ in range(60):
            marks.append(state.mark())
            guest = state.guests[rng.choice(sorted(state.guests))]
            key = numpy.array([rng.random() for _ in state.nodes])
            on = draft.within(~reserve.off)
            on.take_first(destinations.by_key(on, guest, key))
            if rng.random() < 0.1:
                host = table.mask([rng.choice(table.uuids)])
                reserve.switch_off(reserve.off | host)
            if not reserve.allows():
                state.undo(marks.pop())
            elif rng.random() < 0.1:
                if rng.random() < 0.3:
                    reserve.settle()
                del marks[rng.randrange(len(marks)) + 1 :]
                state.undo(marks.pop())
                assert reserve.allows()
        failing = Draft(draft.evaluator, evacuating=True).within(~reserve.off)
        ways = {name: way.hosts for name, way in reserve._ways.items()}
        shared = ways.pop(failover_reserve._WAITING)
        assert ways
        for name, own in ways.items():
            lost = reserve._units[name]
            after = failing.without(host.uuid for host in lost)
            others = [pair for pair in shared.items() if pair[0] not in own]
            with state.trial():
                for uuid, host in *others, *own.items():
                    assert after.take(after.option(state.guests[uuid], host))
                assert not host_loss.needing_a_host(state, lost)


def test_a_drain_keeps_a_guest_on_the_storage_that_its_evacuation_needs(write):
    cloud = playing.load(
        write("""
        hosts:
          - {name: old, rack: r1}
          - {name: near, rack: r1}
          - {name: far, rack: r2}
        aggregates:
          - {name: ceph, hosts: [old, far], metadata: {shared_disk_pool: vms}}
        flavors:
          - {name: s, vcpus: 1, memory_mb: 512, root_gb: 1}
          - {name: l, vcpus: 1, memory_mb: 1024, root_gb: 1}
        guests:
          - {name: first, flavor: l, host: old}
          - {name: second, flavor: s, host: old}
          - {name: other, flavor: l, host: far, count: 3}
        """)
    )
    # Without its image, a guest is evacuated only to a host that has its disk.
    image = dataclasses.replace(cloud.guests[0].image, exists=False)
    cloud = playing.changed(cloud, 'second', image=image)
    with playing.drafting(cloud) as draft:
        old = [host for host in cloud.hosts if host.name == 'old']
        plan = drain.run(draft, old, 'rack')
    after = playing.evaluated(cloud, plan)
    assert 'r1' in survived(cloud, 'rack')
    assert 'r1' in survived(after, 'rack', off=['old'])
    assert left(plan) == {'second': 'failover-reserve'}


@pytest.mark.parametrize(
    'hosts',
    [
        [(8, 2, 2), (16,), (32, 4, 12, 1), (16,), (16, 1, 6, 4)],
        *(
            [(64, 1 + n % 30, 63 - n % 30) for n in range(full)] + [(64,)] * 2
            for full in (60, 140)
        ),
    ],
)
def test_consolidate_keeps_an_empty_host_that_a_loss_needs(hosts):
    cloud = clouds.by_memory(hosts)
    plan = playing.consolidate(cloud)
    after = playing.evaluated(cloud, plan)
    in_use = {guest.host for guest in after.guests}
    assert plan.disable and survived(after, off=plan.disable) == in_use
