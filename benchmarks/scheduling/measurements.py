"""Each measurement, as plain data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.scheduling import cloud
from benchmarks.scheduling import scheduler
from benchmarks.scheduling import workers

Row = dict[str, Any]

_SETUPS = {
    'stock': scheduler.STOCK,
    'ours': scheduler.OURS,
    'ours_with_nova_numa': scheduler.OURS_WITH_NOVA_NUMA,
    'stock_without_numa': scheduler.STOCK_WITHOUT_NUMA,
    'ours_without_numa': scheduler.OURS_WITHOUT_NUMA,
}
_SMALL_CLOUD = 10


class Size(NamedTuple):
    hosts: int
    multi_create_hosts: int
    multi_create_guests: int
    wide_host_cells: int
    churn_requests: int
    rounds: int


FULL = Size(1000, 300, 50, 16, 1000, 5)
QUICK = Size(6, 6, 3, 7, 8, 1)


def requests(size: Size) -> list[Row]:
    """The four requests in every setup, and a grouped one in ours."""
    many = cloud.many_pinned(size.multi_create_guests)
    plain = cloud.Shape(size.hosts)
    rows = []
    for shape, asked in (
        (plain, [cloud.FLOATING, cloud.PINNED, cloud.GROUPED]),
        (plain._replace(gpus=True), [cloud.VGPU]),
        (cloud.Shape(size.multi_create_hosts), [many]),
    ):
        wanted = [(setup, shape) for setup in _SETUPS.values()]
        with workers.started(wanted) as team:
            _take_turns(team, cloud.PINNED, 1)  # Fills lazy caches.
            for request in asked:
                # A multi-create is long enough to average out some noise.
                rounds = (
                    min(size.rounds, 2) if request is many else size.rounds
                )
                fastest = _take_turns(team, request, rounds)
                rows.append(
                    {
                        'request': request.name,
                        'hosts': shape.hosts,
                        **dict(zip(_SETUPS, fastest, strict=True)),
                    }
                )
    # The grouped request has no target, and goes last.
    return sorted(rows, key=lambda row: row['request'] == cloud.GROUPED.name)


def wide_guest(size: Size) -> Row:
    shape = cloud.Shape(1)
    wanted = [(scheduler.STOCK, shape), (scheduler.OURS, shape)]
    with workers.started(wanted) as team:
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
        shape = cloud.Shape(_SMALL_CLOUD, gpus=True, ratios=ratios)
        wanted = [(scheduler.STOCK, shape), (scheduler.OURS, shape)]
        with workers.started(wanted) as team:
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


def growth(size: Size) -> list[Row]:
    """Ours, on a cloud and on one ten times as large."""
    counts = size.hosts, size.hosts * 10
    wanted = [(scheduler.OURS, cloud.Shape(hosts)) for hosts in counts]
    rows = []
    with workers.started(wanted) as team:
        _take_turns(team, cloud.FLOATING, 1)
        for request in cloud.FLOATING, cloud.PINNED:
            small, large = _take_turns(team, request, size.rounds)
            rows.append(
                {
                    'request': request.name,
                    'hosts': counts,
                    'small': small,
                    'large': large,
                }
            )
    return rows


def memory(size: Size) -> Row:
    wanted = [(scheduler.OURS, cloud.Shape(_SMALL_CLOUD))]
    with workers.started(wanted) as (worker,):
        before = worker.call('churn', max(4, size.churn_requests // 10))
        after = worker.call('churn', size.churn_requests)
    return {
        'requests': size.churn_requests,
        'resident_bytes': [before[0], after[0]],
        'live_objects': [before[1], after[1]],
    }


def _schedule(
    worker: workers.Worker, request: cloud.Request
) -> scheduler.Sample:
    sample: scheduler.Sample = worker.call('schedule', request)
    if sample.placed != request.count:
        raise SystemExit(f'No valid host for "{request.name}".')
    return sample


def _take_turns(
    team: Sequence[workers.Worker], request: cloud.Request, rounds: int
) -> list[Row]:
    """Each worker's best. Taking turns spreads a machine's drift evenly."""
    turns = [[_schedule(w, request) for w in team] for _ in range(rounds)]
    return [_fastest(samples) for samples in zip(*turns, strict=True)]


def _fastest(samples: Sequence[scheduler.Sample]) -> Row:
    """On shared cores CPU time is noisy too, and noise only adds to it."""
    return {
        'whole': min(s.whole for s in samples),
        'filter_and_weigh': min(s.filter_and_weigh for s in samples),
        'per_host': {
            step: min(s.seconds[step] / s.hosts[step] for s in samples)
            for step in samples[0].hosts
        },
    }
