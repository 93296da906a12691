"""``simulate --fast`` against the real scheduler with real Placement.

The long form: NSE_FAST_CLOUDS=60 pytest tests/simulator/test_fast.py
"""

import dataclasses
import os
import random

import pytest

from benchmarks.quality import churn
from benchmarks.quality import comparison
from nova_sched_ext import errors
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from nova_sched_ext.simulator.play import simulation
from tests.planner import clouds
from tests.simulator import running

CLOUDS = int(os.environ.get('NSE_FAST_CLOUDS', 3))
SCHEDULERS = 'plugin', 'stock', 'report', 'plugin'
MODES = ['one-by-one'] * 4 + ['multi-create', 'burst']
CHANGES = ['delete'] * 4 + ['migrate', 'live-migrate', 'resize'] * 2


def requests(rng, cloud, count):
    state, made = State(cloud), []
    guests = [guest.uuid for guest in cloud.guests]
    for _ in range(count):
        if rng.random() < 0.7:
            first, mode = clouds.new_guest(rng, state), rng.choice(MODES)
            batch = [first] + [
                dataclasses.replace(first, uuid=other.uuid, name=other.name)
                for _ in range(0 if mode == 'one-by-one' else 2)
                for other in [clouds.new_guest(rng, state)]
            ]
            guests += [guest.uuid for guest in batch]
            made.append(scenario.Boot((), tuple(batch), mode))
            continue
        action = rng.choice([*CHANGES, 'evacuate'])
        made.append(
            scenario.Change(
                (),
                action,
                (rng.choice(guests),),
                flavor=rng.choice(cloud.flavors)
                if action == 'resize'
                else None,
                to=rng.choice([None, None, None, *cloud.hosts[:1]]),
            )
        )
    return tuple(made)


def assert_equal(real, fast):
    for expected, found in zip(real.outcomes, fast.outcomes, strict=True):
        assert found == expected
    assert fast == real


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_every_request_ends_as_in_the_real_scheduler(seed):
    rng = random.Random(seed)
    cloud = clouds.filled(rng, 12, scheduler=SCHEDULERS[seed % 4])
    cloud.options['filter_scheduler'].update(
        ram_weight_multiplier=rng.choice([1, 1, -1]),
        host_subset_size=rng.choice([1, 1, 1, 2]),
    )
    given = scenario.Scenario(
        cloud, is_snapshot=True, requests=requests(rng, cloud, 30)
    )
    (real,), (fast,) = (
        simulation.simulate(given, False, seed, running.quietly, fast=fast)
        for fast in (False, True)
    )
    assert_equal(real, fast)
    assert {bool(outcome.error) for outcome in real.outcomes} == {True, False}


def test_ties_and_kept_room_go_the_same_way_on_equal_hosts():
    cloud = churn.Cloud(3, 16, 131072, pinned=True)
    content = churn.cloud_file(cloud, churn.events(cloud, 2)[:30])
    for real, fast in zip(
        comparison.play(content, simulate=True),
        comparison.play(content),
        strict=True,
    ):
        assert_equal(real, fast)


@pytest.mark.parametrize('scheduler', ['plugin', 'stock'])
def test_the_evaluator_ranks_hosts_as_the_scheduler_does(
    scheduler, monkeypatch
):
    """The evaluator gives a tie to the first host, and so must the lots."""
    rng = random.Random(1)
    cloud = clouds.filled(rng, 16, scheduler=scheduler, odd=False)
    guests = [clouds.new_guest(rng, State(cloud)) for _ in range(12)]
    with evaluator.opened(cloud) as asking:
        expected = [
            [fit.host for fit in asking.ask(guest).ranked()[:3]]
            for guest in guests
        ]
    monkeypatch.setattr(
        'nova_sched_ext.weights.load_spread._has_parallel_requests',
        lambda request: False,
    )
    monkeypatch.setattr(
        'nova_sched_ext.scheduler.hook.claims.drop_unsafe_alternates',
        lambda *_: None,
    )
    with services.running(cloud) as nova:
        player = conductor.Conductor(nova)
        for guest, best in zip(guests, expected, strict=True):
            (task,) = player.schedule_boot([guest])
            assert [s.compute_node_uuid for s in task.selections] == best
            player.delete(task.guest)
    assert sum(len(best) > 1 for best in expected) > 3


@pytest.mark.parametrize(
    ('options', 'cause'),
    [
        ('nova_sched_ext: {placement_hook: false}', 'placement_hook is off'),
        ('scheduler: {max_placement_results: 2}', 'choose 2 of 3 candidates'),
        (
            'filter_scheduler: {image_props_weight_multiplier: 1}',
            "reads nova's databases",
        ),
    ],
)
def test_what_it_cannot_play_is_an_error(write, options, cause):
    if 'image_props' in options:
        pytest.importorskip('nova.scheduler.weights.image_props')
    path = write(f"""
        options: {{{options}}}
        hosts: [{{name: h, count: 3}}]
        flavors: [{{name: m, vcpus: 2}}]
        requests: [{{flavor: m, image_properties: {{os_distro: debian}}}}]
    """)
    with (
        file.opened(path) as given,
        pytest.raises(errors.Error, match=f'--fast cannot play.*{cause}'),
    ):
        simulation.simulate(given, False, 0, running.quietly, fast=True)
