"""The measurements as tables, beside their targets."""

import collections

from benchmarks.scheduling import scheduler
from benchmarks.scheduling.measurements import Row
from nova_sched_ext.cmd.printing import output

#: Speed-ups of filter + weigh and of the whole request, in the rows' order.
_TARGETS = (4, 1.2), (8, 1.6), (8, 1.3), (12, 7)
_WIDE_GUEST_SECONDS = 0.005
_MOST_GROWTH = 1.5
#: Resident memory swings by 2% either way, so objects are judged instead.
_MOST_OBJECTS_PER_REQUEST = 0.1
_PHASES = {'filter_and_weigh': 'filter + weigh', 'whole': 'whole request'}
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
    targeted = list(zip(rows, _TARGETS, strict=False))
    for index, (phase, name) in enumerate(_PHASES.items()):
        table = []
        for row, targets in targeted:
            stock, ours = row['stock'][phase], row['ours'][phase]
            table.append(
                [
                    row['request'],
                    row['hosts'],
                    _ms(stock),
                    _ms(ours),
                    f'{stock / ours:.2f}x',
                    f'{targets[index]}x',
                    _verdict(stock / ours >= targets[index]),
                ]
            )
        _table(
            f'CPU time of {name}',
            [
                'Request',
                'Hosts',
                'Stock, ms',
                'Ours, ms',
                'Faster',
                'Target',
                'Result',
            ],
            table,
        )

    for title, without, with_plugin in (
        ("nova's NUMATopologyFilter", 'stock', 'ours_with_nova_numa'),
        ('no NUMA filter', 'stock_without_numa', 'ours_without_numa'),
    ):
        _table(
            f'Overhead of the plugin with {title}, ms',
            ['Request', *_PHASES.values()],
            [
                [row['request']]
                + [
                    _change(row[without][p], row[with_plugin][p])
                    for p in _PHASES
                ]
                for row, _ in targeted
            ],
        )

    def cost(row: Row, setup: str, step: str) -> str:
        return f'{row[setup]["per_host"][step] * 1e6:,.1f}'

    def all_of_nova(row: Row) -> str:
        steps = row['ours']['per_host'].items()
        return f'{sum(s for n, s in steps if n not in _OUR_STEPS) * 1e6:.1f}'

    numa = 'NUMATopologyFilter'
    _table(
        'Microseconds per host and pass',
        ['Step', *(row['request'] for row in rows)],
        [
            *([s, *(cost(r, 'ours', s) for r in rows)] for s in _OUR_STEPS),
            ["nova's defaults", *map(all_of_nova, rows)],
            [f"nova's {numa}", *(cost(r, 'stock', numa) for r in rows)],
        ],
    )


def _change(before: float, after: float) -> str:
    return f'{_ms(before)} to {_ms(after)} ({after / before - 1:+.0%})'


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


def growth(rows: list[Row]) -> None:
    counts = rows[0]['hosts']
    table = []
    for row in rows:
        for phase, name in _PHASES.items():
            small = row['small'][phase] / counts[0]
            large = row['large'][phase] / counts[1]
            table.append(
                [
                    f'{row["request"]}, {name}',
                    f'{small * 1e6:,.0f}',
                    f'{large * 1e6:,.0f}',
                    f'{large / small - 1:+.0%}',
                    _verdict(large / small < _MOST_GROWTH),
                ]
            )
    _table(
        'Microseconds per host, ours. Target: they grow by less than half',
        ['Request', *(f'{n:,} hosts' for n in counts), 'Growth', 'Result'],
        table,
    )


def memory(row: Row) -> None:
    (before, after), live = row['resident_bytes'], row['live_objects']
    allowed = row['requests'] * _MOST_OBJECTS_PER_REQUEST
    print(
        f'\nMemory over {row["requests"]:,} requests: {before / 2**20:.1f} to '
        f'{after / 2**20:.1f} MiB resident, {live[0]:,} to {live[1]:,} live '
        f'objects. Target: under {allowed:.0f} more objects, '
        f'{_verdict(live[1] - live[0] < allowed)}.'
    )
