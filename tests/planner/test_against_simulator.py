"""Capacity, plans and audit's moves, played through the real scheduler.

NSE_PLAN_CLOUDS=200 makes it the long run.
"""

import dataclasses
import os
import random

import pytest

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.checks import runner
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests.planner import clouds
from tests.planner import playing
from tests.simulator import running

CLOUDS = int(os.environ.get('NSE_PLAN_CLOUDS', 3))
FIRST = int(os.environ.get('NSE_FIRST_SEED', 0))
#: Each costs a real request.
MOST_BOOTS = 8
CLEARED_BY_MEND = {
    'group-crowded',
    'group-over-cap',
    'overcommit-limit',
    'pinned-floating-conflict',
    'smt-forbidden',
    'smt-required',
}
#: Seeds of the long run whose goal cannot be reached without a new warning.
#: The last pinned guest must leave the only legacy host without SMT, whose
#: proposed CPU sets then dedicate no CPU to an "isolate" flavor.
STRAND_A_FLAVOR = 134, 135
#: Seeds that CI always runs. In this one, mend must move a crowded group's
#: member before the guests of an overfull host.
HARD_SEEDS = {110}


def neglected(rng):
    """Filled by stock nova, which breaks our rules; then the plugin is on."""
    cloud = clouds.filled(rng, 14, hosts=5, scheduler='stock')
    options = clouds.options(rng, rng.choice(['plugin'] * 3 + ['hook-off']))
    cloud = dataclasses.replace(cloud, options=options)
    return plugin_switch.completed(cloud)


def check_capacity(rng, player):
    cloud = player.computes.state.current()
    rooms, _ = flavor_room.run(cloud, rng.sample(cloud.flavors, 8))
    small = [room for room in rooms if room.fits <= MOST_BOOTS]
    for room in sorted(small, key=lambda room: room.fits)[-1:]:
        (flavor,) = (f for f in cloud.flavors if f.name == room.flavor)
        booted = [
            playing.boot(
                player, hypothetical_guest.guest(flavor, number=number)
            )
            for number in range(room.fits + 1)
        ]
        states = [guest.vm_state for guest in booted]
        assert states == ['active'] * room.fits + ['error'], room
        for guest in booted:
            player.delete(guest)
    return rooms


def check_plan(player, make, may_add=frozenset()):
    """Returns the cloud after the plan."""
    before = player.computes.state.current()
    plan, wanted = make(before)
    after = playing.play(player, plan, wanted)
    if plan.moves:
        new = playing.findings(after) - playing.findings(before)
        assert {code for code, _ in new} <= may_add, (plan, new)
        assert make(after)[0].moves == ()
    print(f'{plan.goal}: {len(plan.moves)} moves, {plan.complete}')
    return plan, after


@pytest.mark.parametrize(
    'seed', sorted({*range(FIRST, FIRST + CLOUDS), *HARD_SEEDS})
)
def test_answers_hold(seed, request):
    if seed in STRAND_A_FLAVOR:
        reason = 'the proposed CPU sets change, and strand a flavor'
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    rng = random.Random(seed)
    with services.running(neglected(rng)) as nova:
        player = conductor.Conductor(nova)
        rooms = check_capacity(rng, player)
        room = min(rooms, key=lambda room: (not room.fits, room.fits))
        host = rng.choice(nova.cloud.guests).host
        goals = {
            'mend': lambda c: (playing.mend(c), ()),
            'rebalance': lambda c: (playing.rebalance(c), ()),
            'drain': lambda c: (playing.drain(c, host), ()),
            'make-room': lambda c: playing.make_room(
                c, room.flavor, min(room.fits + 1, MOST_BOOTS)
            ),
        }
        for name in rng.sample(sorted(goals), 2):
            may_add = playing.LAYOUT if name in ('drain', 'make-room') else ()
            plan, after = check_plan(player, goals[name], set(may_add))
            if name == 'mend' and plan.complete:
                codes = {code for code, _ in playing.findings(after)}
                assert not codes & CLEARED_BY_MEND


def check_audits_moves(cloud, rng):
    """Returns how many there were."""
    (result,) = runner.run(cloud, ['spread'])
    listed = [f.facts.get('migrations', ()) for f in result.findings]
    # Each group's moves stand alone, so any order of groups will do.
    rng.shuffle(listed)
    moves = [move for of_group in listed for move in of_group]
    if not moves:
        return 0
    hosts = {host.name: host for host in cloud.hosts}
    with services.running(cloud) as nova:
        player = conductor.Conductor(nova)
        for move in moves:
            live = '--live-migration' in move['command']
            task = player.move(
                player.computes.state.guests[move['server']],
                'live-migrate' if live else 'migrate',
                to=hosts[move['destination']],
            )
            assert (task.error, task.guest.host) == (None, move['destination'])
    return len(moves)


@pytest.mark.parametrize('seed', range(FIRST, FIRST + max(1, CLOUDS // 8)))
def test_audit_prints_only_moves_that_the_scheduler_takes(seed):
    rng = random.Random(seed)
    # In some clouds no group can be helped, which would prove nothing.
    assert any(check_audits_moves(clouds.crowded(rng), rng) for _ in range(9))


def test_audits_moves_on_the_examples():
    paths = sorted(running.EXAMPLES.rglob('*.yaml'))
    rng = random.Random(0)
    assert sum(check_audits_moves(playing.load(p), rng) for p in paths)


def test_audit_offers_no_host_without_the_huge_pages(write):
    cloud = write("""
    hosts: [{name: a, rack: a, huge_pages_2m: 4096}, {name: b, rack: b}]
    flavors: [{name: f, vcpus: 2, extra_specs: {"hw:mem_page_size": 2048}}]
    groups: [{name: g, policy: soft-anti-affinity}]
    guests: [{count: 2, flavor: f, host: a, group: g}]
    """)
    assert check_audits_moves(playing.load(cloud), random.Random(0)) == 0
