"""Estimates of how long moves take."""

import random

import pytest

from nova_sched_ext.cloud import pace
from nova_sched_ext.cloud import plan


def move(memory_mb, step=1, disk_gb=0):
    return plan.Move('', '', 'a', 'b', 'live', step, memory_mb, False, disk_gb)


def test_only_the_moves_of_one_step_run_side_by_side():
    moves = [move(400), move(200), move(200), move(976, 2, disk_gb=1)]
    times = [pace.Pace().of_moves(moves, parallel) for parallel in (1, 2, 9)]
    assert times == [14, 12, 12]
    assert pace.Pace().of_moves([]) == 0


def test_it_learns_the_rate_and_the_fixed_time():
    samples = [pace.Sample(size, 8 + size / 50) for size in (512, 4096)]
    learned = pace.Pace().fitted_to(samples)
    assert learned.of_move(move(50_000)) == pytest.approx(1008)


def test_one_small_guest_does_not_make_large_ones_look_endless():
    learned = pace.Pace().fitted_to([pace.Sample(64, 10)])
    assert learned.of_move(move(20_064)) == pytest.approx(110)


@pytest.mark.parametrize('seed', range(30))
def test_the_timed_moves_would_take_as_long_again(seed):
    rng = random.Random(seed)
    samples = [
        pace.Sample(rng.choice([512, 512, 65536]), rng.uniform(0.1, 900))
        for _ in range(rng.randint(1, 4))
    ]
    learned = pace.Pace().fitted_to(samples)
    assert learned.copy_rate > 0 <= learned.fixed_seconds
    assert learned.of_moves(move(s.size_mb) for s in samples) == pytest.approx(
        sum(sample.seconds for sample in samples)
    )
