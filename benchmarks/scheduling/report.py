"""The measurements as tables, beside their targets."""

import collections

from benchmarks.scheduling import scheduler
from benchmarks.scheduling.measurements import Row
from nova_sched_ext.cmd.printing import output

#: The least speed-ups with the cache, in the order of the rows and phases.
_TARGETS = (9, 6, 3.4), (16, 6, 3.8), (10, 5, 2.5), (44, 30, 12.5)
_PHASES = {
    'filter_and_weigh': 'filter + weigh',
    'scheduler': 'scheduler alone',
    'whole': 'whole request',
}
#: Without the cache, the second of each pair must be no slower.
_PAIRS = {
    'FastNUMATopologyFilter': ('stock', 'default'),
    'NUMATopologyFilter': ('stock', 'with_nova_numa'),
    'no NUMA filter': ('stock_without_numa', 'without_numa'),
    'against the baseline': ('baseline', 'default'),
}
_WIDE_GUEST_SECONDS = 0.005
_MOST_CHURN_COST = 1.1
_MOST_FAILURE_COST = 3
_MOST_GROWTH = 12
_MOST_RESIDENT_GROWTH = 1.01
_MOST_OBJECTS_PER_REQUEST = 0.1
_OUR_STEPS = (
    *scheduler.RULE_FILTERS,
    'FastNUMATopologyFilter',
    'GroupSpreadWeigher',
    'LoadSpreadWeigher',
)
_CHECK_AFTER_CLAIM = 'GET resource_providers/usages'


def _table(title: str, headings: list[str], rows: list[list[object]]) -> None:
    print(f'\n{title}')
    output.print_table(headings, rows, right=headings[1:])


def _verdict(met: bool) -> str:
    return 'met' if met else 'MISSED'


def _ms(seconds: float) -> str:
    return f'{seconds * 1e3:,.0f}'


def requests(rows: list[Row]) -> None:
    _with_cache(rows)
    for row in rows:
        if 'baseline' in row:
            change = _change(row['baseline']['whole'], row['cached']['whole'])
            print(f'Against the baseline, {row["request"]}: {change} ms')
    _steps(rows)


def _with_cache(rows: list[Row]) -> None:
    table = []
    for row, targets in zip(rows, _TARGETS, strict=False):
        name = f'{row["request"]}, {row["hosts"]:,} hosts'
        stock, ours = row['stock'], row['cached']
        for phase, target in zip(_PHASES, targets, strict=True):
            faster = stock[phase] / ours[phase]
            table.append(
                [
                    f'{name}: {_PHASES[phase]}',
                    _ms(stock[phase]),
                    _ms(ours[phase]),
                    f'{faster:.2f}x',
                    f'{target}x',
                    _verdict(faster >= target),
                ]
            )
        spent = _ms(stock['placement']), _ms(ours['placement'])
        table.append([f'{name}: Placement', *spent, '', '', ''])
    _table(
        'CPU time with cache_hosts',
        ['Request', 'Stock, ms', 'Ours, ms', 'Faster', 'Target', 'Result'],
        table,
    )


def without_cache(rows: list[Row]) -> None:
    table = []
    for title, (theirs, ours) in _PAIRS.items():
        for row in rows:
            if theirs in row:
                before, after = row[theirs], row[ours]
                table.append(
                    [f'{title}: {row["request"]}']
                    + [_change(before[p], after[p]) for p in _PHASES]
                    + [_verdict(after['whole'] <= before['whole'])]
                )
    _table(
        f'CPU time without cache_hosts on {rows[0]["hosts"]} hosts, ms. '
        'Target: the whole is no slower',
        ['Request', *_PHASES.values(), 'Result'],
        table,
    )


def _steps(rows: list[Row]) -> None:
    def cost(row: Row, setup: str, step: str) -> str:
        return f'{row[setup]["per_host"][step] * 1e6:,.1f}'

    def all_of_nova(row: Row) -> str:
        steps = row['cached']['per_host'].items()
        return f'{sum(s for n, s in steps if n not in _OUR_STEPS) * 1e6:.1f}'

    numa = 'NUMATopologyFilter'
    _table(
        'Microseconds per host and pass',
        ['Step', *(row['request'] for row in rows)],
        [
            *([s, *(cost(r, 'cached', s) for r in rows)] for s in _OUR_STEPS),
            ["nova's defaults", *map(all_of_nova, rows)],
            [f"nova's {numa}", *(cost(r, 'stock', numa) for r in rows)],
        ],
    )


def _change(before: float, after: float) -> str:
    return f'{_ms(before)} to {_ms(after)} ({after / before - 1:+.0%})'


def failures(rows: list[Row]) -> None:
    _table(
        f'Failed requests on {rows[0]["hosts"]:,} hosts, ms. Targets: one '
        f'costs no more than a boot, and ten at most {_MOST_FAILURE_COST} '
        "times stock's",
        ['Request', 'Dearest / boot', 'One', 'Stock / ours']
        + ['Times', 'Ten', 'Codes'],
        [
            [
                row['request'],
                f'{_ms(row["dearest"])} / {_ms(row["boot"])}',
                _verdict(row['dearest'] <= row['boot']),
                f'{_ms(row["stock"])} / {_ms(row["ours"])}',
                f'{row["ours"] / row["stock"]:.1f}x',
                _verdict(row['ours'] <= _MOST_FAILURE_COST * row['stock']),
                ' '.join(row['codes']),
            ]
            for row in rows
        ],
    )


def full_churn(row: Row) -> None:
    off, on = row['default']['scheduler'], row['cached']['scheduler']
    print(
        f'\nThe scheduler alone, when all {row["hosts"]:,} nodes change, from '
        f'cache off to on: {_change(off, on)} ms. Target: under '
        f'{_MOST_CHURN_COST - 1:+.0%}, '
        f'{_verdict(on / off < _MOST_CHURN_COST)}.'
    )


def wide_guest(row: Row) -> None:
    print(
        f'\nRefusing a 6-cell guest on a {row["host_cells"]}-cell host: '
        f'stock {_ms(row["stock"])} ms, ours {row["ours"] * 1e3:.2f} ms. '
        f'Target: under {_ms(_WIDE_GUEST_SECONDS)} ms, '
        f'{_verdict(row["ours"] < _WIDE_GUEST_SECONDS)}.'
    )


def calls(rows: list[Row]) -> None:
    table = []
    for row in rows:
        stock, ours = row['stock'], row['ours']
        extra = collections.Counter(ours['placement'])
        extra.subtract(stock['placement'])
        allowed = [_CHECK_AFTER_CLAIM] * row['ratios']
        table.append(
            [
                row['request'],
                'yes' if row['ratios'] else 'no',
                f'{len(stock["placement"])} / {len(ours["placement"])}',
                f'{stock["database"]} / {ours["database"]}',
                _verdict(
                    list(extra.elements()) in ([], allowed)
                    and ours['database'] <= stock['database']
                ),
            ]
        )
    _table(
        'Calls, stock / ours. Target: none extra, but for one check after a '
        'claim under a ratio',
        ['Request', 'Rack ratios', 'Placement', 'SQL', 'Result'],
        table,
    )


def growth(row: Row) -> None:
    figures = {
        f'{name}, {_PHASES[phase]}, ms': [each[phase] * 1e3 for each in pair]
        for name, pair in row['requests'].items()
        for phase in ('scheduler', 'whole')
    }
    for name in 'cache', 'resident':
        figures[f'{name}, MiB'] = [n / 2**20 for n in row[f'{name}_bytes']]
    _table(
        f'Growth with cache_hosts. Target: at most {_MOST_GROWTH}-fold',
        ['', *(f'{n:,} hosts' for n in row['hosts']), 'Growth', 'Result'],
        [
            [
                name,
                f'{small:,.0f}',
                f'{large:,.0f}',
                f'{large / small:.1f}x',
                _verdict(large / small <= _MOST_GROWTH),
            ]
            for name, (small, large) in figures.items()
        ],
    )
    for name, (small, large) in row['requests'].items():
        print(
            f"Of the whole {name} request, Python's collector takes "
            f'{_ms(small["garbage"])} and {_ms(large["garbage"])} ms.'
        )


def memory(row: Row) -> None:
    allowed = row['requests'] * _MOST_OBJECTS_PER_REQUEST
    table = []
    for name in 'stock', 'cached':
        before, after = row[name]['resident_bytes']
        live = row[name]['live_objects']
        table.append(
            [
                name,
                f'{before / 2**20:.1f} to {after / 2**20:.1f}',
                _verdict(after < before * _MOST_RESIDENT_GROWTH),
                f'{live[0]:,} to {live[1]:,}',
                _verdict(live[1] - live[0] < allowed),
            ]
        )
    _table(
        f'Memory over {row["requests"]:,} requests',
        [
            'Setup',
            'Resident, MiB',
            f'Under {_MOST_RESIDENT_GROWTH - 1:+.0%}',
            'Live objects',
            f'Under +{allowed:.0f}',
        ],
        table,
    )
