"""What a plan costs: guests stopped, then moves, then bytes copied."""

import collections
import json

import pytest

from tests.planner import clouds
from tests.planner import playing
from tests.planner.playing import left
from tests.planner.playing import moves

TPM = (
    'traits: [COMPUTE_SECURITY_TPM_2_0, COMPUTE_SECURITY_TPM_TIS, '
    'COMPUTE_SECURITY_TPM_SECRET_SECURITY_DEPLOYMENT]'
)
FLAVORS = """
flavors:
  - {name: win, vcpus: 1, memory_mb: 16384,
     extra_specs: {"hw:tpm_version": "2.0",
                   "hw:tpm_secret_security": deployment}}
  - {name: web, vcpus: 1, memory_mb: 4096}
  - {name: db, vcpus: 1, memory_mb: 24576}
"""


def with_desktops(write, guests, hosts=5):
    """A desktop has a vTPM, so it moves only cold."""
    return playing.load(
        write(
            f'hosts:\n'
            f'  - {{name: h, count: {hosts}, memory_mb: 66048, {TPM}}}\n'
            f'  - {{name: old, memory_mb: 66048, {TPM}}}\n'
            f'{FLAVORS}guests: {guests}\n'
        )
    )


def stopped(plan):
    return [move.name for move in plan.moves if move.stops]


@pytest.mark.parametrize('stopping', ['required', 'any'])
def test_four_live_moves_beat_one_that_stops_a_bystander(write, stopping):
    cloud = with_desktops(
        write,
        '[{flavor: win, host: h}, {flavor: web, host: h, count: 10}, '
        '{flavor: db, host: old}]',
    )
    plan = playing.drain(cloud, 'old', stopping=stopping)
    assert (len(plan.moves), stopped(plan)) == (5, [])
    assert plan.fewest_possible


def test_a_bystander_is_stopped_only_if_that_is_allowed(write):
    guests = '[{name: w, flavor: win, host: h, count: 3}, '
    cloud = with_desktops(write, guests + '{name: db, flavor: db, host: old}]')
    assert left(playing.drain(cloud, 'old')) == {'db': 'provider-full'}
    plan = playing.drain(cloud, 'old', stopping='any')
    assert plan.complete and len(stopped(plan)) == 1
    playing.played(cloud, plan)
    # One that is stopped already loses nothing.
    cloud = playing.changed(cloud, 'w-1', vm_state='stopped')
    plan = playing.drain(cloud, 'old', stopping='none')
    assert [(m.name, m.kind, m.stops) for m in plan.moves] == [
        ('w-1', 'cold', False),
        ('db', 'live', False),
    ]


def test_a_drained_guest_is_stopped_unless_only_live_moves_will_do(write):
    cloud = with_desktops(write, '[{name: w, flavor: win, host: old}]', 1)
    assert stopped(playing.drain(cloud, 'old')) == ['w']
    plan = playing.drain(cloud, 'old', stopping='none')
    assert (plan.moves, left(plan)) == ((), {'w': 'cold-only'})


def test_rebalance_stops_a_guest_only_as_a_last_resort(write):
    guests = '[{name: w, flavor: win, host: old}, {flavor: %s, host: old%s}]'
    cloud = with_desktops(write, guests % ('web', ', count: 4'), 1)
    plan = playing.rebalance(cloud, stopping='any')
    assert (len(plan.moves), stopped(plan)) == (4, [])
    cloud = with_desktops(write, guests % ('win', ''), 1)
    assert playing.rebalance(cloud).moves == ()
    assert len(stopped(playing.rebalance(cloud, stopping='any'))) == 1


def test_of_equally_short_plans_the_one_that_copies_least_wins(write):
    cloud = write("""
    hosts: [{name: h, count: 2, memory_mb: 16896, disk_gb: 2000}]
    flavors:
      - {name: store, vcpus: 1, memory_mb: 4096, ephemeral_gb: 900}
      - {name: plain, vcpus: 1, memory_mb: 6144, root_gb: 40}
      - {name: whole, vcpus: 1, memory_mb: 16384}
    guests:
      - {name: archive, flavor: store, host: h-1}
      - {name: web, flavor: plain, host: h-2}
    """)
    plan, _ = playing.make_room(playing.load(cloud), 'whole')
    assert [(move.name, move.disk_gb) for move in plan.moves] == [('web', 40)]


@pytest.mark.parametrize('full_hosts', [0, 10, 70])
def test_full_hosts_change_nothing_for_a_tight_drain(full_hosts):
    """Placing the largest guest first on the emptiest host fails here."""
    hosts = [(24, 6, 6, 4, 4, 4), (16, 4), (16, 4)]
    cloud = clouds.by_memory(hosts + [(8, 8)] * full_hosts)
    plan = playing.drain(cloud, 'h0')
    assert (plan.complete, len(plan.moves)) == (True, 5)


def test_an_impossible_goal_says_what_is_short():
    cloud = clouds.by_memory([(16, 8, 6), (16, 12), (16, 13)], 5)
    short = 'The hosts are {} GiB short of memory: the guests need {} GiB'
    plan = playing.drain(cloud, 'h0')
    assert plan.notes[0].startswith(short.format(7, 14))
    assert not plan.fewest_possible
    plan, _ = playing.make_room(cloud, 'f5', 2)
    assert plan.notes[0].startswith(short.format(1, 10))
    plan = playing.consolidate(cloud, count=1)
    assert not plan.complete and '7 GiB short of memory' in plan.notes[0]


def test_a_live_move_prefers_the_same_cpu_and_names_any_doubt(write):
    cloud = playing.load(
        write("""
        hosts: [{name: old}, {name: other}, {name: same, memory_mb: 2560}]
        flavors: [{name: f, vcpus: 1, memory_mb: 2048}]
        guests: [{name: w, flavor: f, host: old, count: 2}]
        """)
    )
    cloud = playing.with_hosts(
        cloud,
        cpu_info=lambda host: json.dumps(
            {'model': 'Icelake' if host.name == 'other' else 'Skylake'}
        ),
    )
    plan = playing.drain(cloud, 'old')
    assert moves(plan) == [('w-1', 'same'), ('w-2', 'other')]
    (note,) = plan.notes
    assert note.startswith('Nova may refuse the live move of w-2:')


def test_many_full_hosts_do_not_keep_the_roomy_ones_apart():
    cloud = clouds.by_memory([(16, 4, 4)] * 2 + [(12, 12)] * 200, wanted=16)
    plan, _ = playing.make_room(cloud, 'f16')
    assert plan.complete and len(plan.moves) == 2


def test_a_drain_in_a_large_cloud_follows_the_weighers():
    """The emptiest hosts are small, and one guest would half fill them."""
    hosts = [(40, *[2] * 20), (512, 2), (512, 2), *[(4,)] * 150]
    plan = playing.drain(clouds.by_memory(hosts), 'h0')
    arrivals = collections.Counter(move.destination for move in plan.moves)
    assert arrivals == {'h1': 10, 'h2': 10}
