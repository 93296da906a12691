"""Each measurement, as plain data."""

from collections.abc import Sequence
import re
import statistics
from typing import Any, NamedTuple

from benchmarks.scheduling import cloud
from benchmarks.scheduling import scheduler
from benchmarks.scheduling import stopwatch
from benchmarks.scheduling import workers

Row = dict[str, Any]

_WITH_CACHE = {'stock': scheduler.STOCK, 'cached': scheduler.CACHED}
_WITHOUT_CACHE = {
    'stock': scheduler.STOCK,
    'default': scheduler.DEFAULT,
    'with_nova_numa': scheduler.WITH_NOVA_NUMA,
    'stock_without_numa': scheduler.STOCK_WITHOUT_NUMA,
    'without_numa': scheduler.WITHOUT_NUMA,
}
_SMALL_CLOUD = 10
_FAILURES = 10


class Size(NamedTuple):
    hosts: int
    multi_create_hosts: int
    multi_create_guests: int
    #: Small differences need many rounds, and so a smaller cloud.
    close_race_hosts: int
    close_race_guests: int
    wide_host_cells: int
    mixed_requests: int
    rounds: int
    #: Another checkout of the plugin, to time beside this one.
    baseline: str | None = None


FULL = Size(1000, 300, 50, 200, 5, 16, 1000, 5)
QUICK = Size(6, 6, 3, 6, 2, 7, 8, 1)


def requests(size: Size) -> list[Row]:
    """Stock nova, and the plugin with ``cache_hosts``."""
    setups = dict(_WITH_CACHE)
    if size.baseline:
        setups['baseline'] = scheduler.CACHED._replace(checkout=size.baseline)
    return _race(setups, size)


def without_cache(size: Size) -> list[Row]:
    """Stock nova and the plugin with each NUMA filter, and with none."""
    setups = dict(_WITHOUT_CACHE)
    if size.baseline:
        setups['baseline'] = scheduler.DEFAULT._replace(checkout=size.baseline)
    smaller = size._replace(
        hosts=size.close_race_hosts,
        multi_create_hosts=size.close_race_hosts,
        multi_create_guests=size.close_race_guests,
        rounds=size.rounds * 2 - 1,
    )
    return _race(setups, smaller)


def _race(setups: dict[str, scheduler.Setup], size: Size) -> list[Row]:
    """The four requests, and a grouped one, in every setup."""
    many = cloud.many_pinned(size.multi_create_guests)
    plain = cloud.Shape(size.hosts)
    rows = []
    for shape, asked in (
        (plain, [cloud.FLOATING, cloud.PINNED, cloud.GROUPED]),
        (plain._replace(gpus=cloud.GPUS_PER_HOST), [cloud.VGPU]),
        (cloud.Shape(size.multi_create_hosts), [many]),
    ):
        with workers.started(shape, *setups.values()) as team:
            _take_turns(team, cloud.FLOATING, 1)  # Fills the caches.
            for request in asked:
                # A multi-create is long enough to average out some noise.
                rounds = (
                    min(size.rounds, 3) if request is many else size.rounds
                )
                medians = _take_turns(team, request, rounds)
                rows.append(
                    {
                        'request': request.name,
                        'hosts': shape.hosts,
                        **dict(zip(setups, medians, strict=True)),
                    }
                )
    # The grouped request has no target, and goes last.
    return sorted(rows, key=lambda row: row['request'] == cloud.GROUPED.name)


def failures(size: Size) -> list[Row]:
    """Failing requests in a row, beside a boot, with default options."""
    setups = (
        setup._replace(default_limit=True)
        for setup in (scheduler.STOCK, scheduler.DEFAULT)
    )
    stock_and_ours, rows = tuple(setups), []
    plain = cloud.Shape(size.hosts, guest_records=False)
    for shape, asked in (
        (plain, cloud.FAILING),
        (
            plain._replace(gpus=8, only_smt=True),
            [cloud.FOUR_VGPUS_WITHOUT_SMT],
        ),
    ):
        with workers.started(shape, *stock_and_ours) as team:
            _take_turns(team, cloud.FLOATING, 1)
            _, boot = _take_turns(team, cloud.FLOATING, min(size.rounds, 3))
            for request in asked:
                turns = [
                    [w.call('fail', request, _FAILURES) for w in team]
                    for _ in range(min(size.rounds, 3))
                ]
                rows.append(
                    {
                        'request': request.name,
                        'hosts': shape.hosts,
                        'boot': boot['whole'],
                        **_failure_medians(*zip(*turns, strict=True)),
                    }
                )
    return rows


def _failure_medians(
    stock: Sequence[list[stopwatch.Sample]],
    ours: Sequence[list[stopwatch.Sample]],
) -> Row:
    if any(sample.placed for run in (*stock, *ours) for sample in run):
        raise SystemExit('A request that should have failed found a host.')
    median = statistics.median
    faults = ' '.join(sample.fault for run in ours for sample in run)
    return {
        'dearest': median(max(s.whole for s in run) for run in ours),
        'stock': median(sum(s.whole for s in run) for run in stock),
        'ours': median(sum(s.whole for s in run) for run in ours),
        'codes': sorted(set(re.findall(r'\[([a-z-]+)\]', faults))),
    }


def full_churn(size: Size) -> Row:
    """What the cache costs when every node changes before every request."""
    shape = cloud.Shape(size.close_race_hosts)
    with workers.started(shape, scheduler.DEFAULT, scheduler.CACHED) as team:
        _take_turns(team, cloud.FLOATING, 1)
        off, on = _take_turns(team, cloud.FLOATING, size.rounds * 3, churn=1)
    return {'hosts': shape.hosts, 'default': off, 'cached': on}


def wide_guest(size: Size) -> Row:
    shape = cloud.Shape(1)
    with workers.started(shape, scheduler.STOCK, scheduler.DEFAULT) as team:
        stock, ours = (
            worker.call('refuse_wide_guest', size.wide_host_cells)
            for worker in team
        )
    return {'host_cells': size.wide_host_cells, 'stock': stock, 'ours': ours}


def calls(size: Size) -> list[Row]:
    """Placement calls and SQL statements of requests without a group."""
    rows = []
    many = cloud.many_pinned(3)
    for ratios in False, True:
        shape = cloud.Shape(_SMALL_CLOUD, cloud.GPUS_PER_HOST, ratios=ratios)
        with workers.started(
            shape, scheduler.STOCK, scheduler.DEFAULT
        ) as team:
            _take_turns(team, cloud.PINNED, 1)
            for request in cloud.FLOATING, cloud.PINNED, cloud.VGPU, many:
                row: Row = {'request': request.name, 'ratios': ratios}
                for name, worker in zip(('stock', 'ours'), team, strict=True):
                    sample = _schedule(worker, request)
                    row[name] = {
                        'placement': sample.placement_calls,
                        'database': sample.database_calls,
                    }
                rows.append(row)
    return rows


def growth(size: Size) -> Row:
    """With the cache, on a cloud and on one ten times as large."""
    counts = size.hosts, size.hosts * 10
    shapes = [cloud.Shape(n, guest_records=False) for n in counts]
    with (
        workers.started(shapes[0], scheduler.CACHED) as small,
        workers.started(shapes[1], scheduler.CACHED) as large,
    ):
        team = small + large
        _take_turns(small, cloud.FLOATING, 1, and_then=large)
        return {
            'hosts': counts,
            'requests': {
                request.name: _take_turns(
                    small, request, size.rounds, and_then=large
                )
                for request in (cloud.FLOATING, cloud.PINNED)
            },
            'resident_bytes': [w.call('resident_bytes') for w in team],
            'cache_bytes': [w.call('cache_bytes') for w in team],
        }


def memory(size: Size) -> Row:
    """Whether a long-running scheduler grows. Stock nova is the control."""
    setups = _WITH_CACHE
    row: Row = {'requests': size.mixed_requests}
    with workers.started(cloud.Shape(_SMALL_CLOUD), *setups.values()) as team:
        for name, worker in zip(setups, team, strict=True):
            before = worker.call(
                'serve_mix', max(4, size.mixed_requests // 10)
            )
            after = worker.call('serve_mix', size.mixed_requests)
            row[name] = {
                'resident_bytes': [before[0], after[0]],
                'live_objects': [before[1], after[1]],
            }
    return row


def _schedule(
    worker: workers.Worker, request: cloud.Request
) -> stopwatch.Sample:
    sample: stopwatch.Sample = worker.call('schedule', request)
    if sample.placed != request.count:
        raise SystemExit(f'No valid host for "{request.name}".')
    return sample


def _take_turns(
    team: Sequence[workers.Worker],
    request: cloud.Request,
    rounds: int,
    churn: float = scheduler.CHURN,
    and_then: Sequence[workers.Worker] = (),
) -> list[Row]:
    """Each worker's medians. Taking turns spreads a machine's drift evenly.

    :param and_then: the workers of a second cloud.
    """
    turns = []
    for _ in range(rounds):
        for first in *team[:1], *and_then[:1]:
            first.call('play_computes', churn)
        turns.append([_schedule(w, request) for w in (*team, *and_then)])
    return [_medians(samples) for samples in zip(*turns, strict=True)]


def _medians(samples: Sequence[stopwatch.Sample]) -> Row:
    median = statistics.median
    return {
        'filter_and_weigh': median(s.filter_and_weigh for s in samples),
        'scheduler': median(s.whole - s.placement for s in samples),
        'placement': median(s.placement for s in samples),
        'garbage': median(s.garbage for s in samples),
        'whole': median(s.whole for s in samples),
        'per_host': {
            step: median(s.seconds[step] / s.hosts[step] for s in samples)
            for step in samples[0].hosts
        },
    }
