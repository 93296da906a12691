"""The text that ``simulate`` prints."""

import collections
from collections.abc import Iterable, Iterator, Sequence
import textwrap

from nova_sched_ext.checks import base
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.policy import ownership
from nova_sched_ext.simulator import results

#: Headings, by ``Run.scheduler``.
TITLES = {'stock': 'stock nova', 'plugin': 'with nova_sched_ext'}

_WIDTH = 79
_CPU_CLASSES = ('PCPU', 'VCPU')


def lines(description: str, runs: Sequence[results.Run]) -> Iterator[str]:
    if description:
        yield from textwrap.wrap(description, _WIDTH)
        yield ''
    yield from _bars(runs)
    if any(run.outcomes for run in runs):
        yield ''
        yield from _destinations(runs)
    if cells := runs[0].disabled_cells:
        yield ''
        yield f'Disabled cells, which take no boots: {", ".join(cells)}'
    for run in runs:
        yield ''
        yield from _verdict(run)


def _bars(runs: Sequence[results.Run]) -> Iterator[str]:
    shared = collections.Counter(load.host for load in runs[0].hosts)
    shares = _shares(load for run in runs for load in run.hosts)
    usual = max(('VCPU', 'MEMORY_MB', 'DISK_GB'), key=lambda n: shares[n])
    pools = [
        (
            loads[0].node if shared[loads[0].host] > 1 else loads[0].host,
            name,
            [load.resources.get(name, results.Pool(0, 0)) for load in loads],
        )
        for loads in zip(*(run.hosts for run in runs), strict=True)
        for name in _classes(loads, usual)
    ]
    rows = [_headings(runs)]
    digits = max((len(str(p.used)) for *_, ps in pools for p in ps), default=1)
    for host, name, sides in pools:
        drawn = [output.load_bar(p.used, p.capacity, digits) for p in sides]
        rows.append([output.text(host), name, *drawn])
    return _columns(rows)


def _destinations(runs: Sequence[results.Run]) -> Iterator[str]:
    """Where each request left each of its guests."""
    # A move of all of a host's guests finds other guests on each side.
    ends: dict[tuple[int, str], list[str]] = {}
    for side, run in enumerate(runs):
        for each in run.outcomes:
            row = [output.text(each.guest), each.action, *[''] * len(runs)]
            row = ends.setdefault((each.request, each.uuid), row)
            end = '(failed)' if each.error else each.host or '(gone)'
            row[2 + side] = output.text(end)
    in_order = sorted(ends, key=lambda key: key[0])
    return _columns([_headings(runs), *(ends[key] for key in in_order)])


def _headings(runs: Sequence[results.Run]) -> list[str]:
    return ['', '', *(TITLES[r.scheduler] for r in runs)]


def _columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = map(str.ljust, row, widths)
        yield '  '.join(cells).rstrip()


def _classes(loads: Sequence[results.HostLoad], usual: str) -> list[str]:
    """A host's devices or CPUs, or its memory or disk if that is fuller.

    :param usual: the class to show for a host that is empty.
    """
    shares = _shares(loads)
    used = sorted(name for name, share in shares.items() if share)
    if not used:
        offered = (n for n in (usual, 'VCPU', 'PCPU') if n in shares)
        return [next(offered, min(shares, default=usual))]
    devices = [name for name in used if ownership.is_device_class(name)]
    shown = devices or [name for name in used if name in _CPU_CLASSES]
    fullest = max([*shown, *used], key=shares.__getitem__)
    return shown if fullest in (*shown, *_CPU_CLASSES) else [*devices, fullest]


def _shares(loads: Iterable[results.HostLoad]) -> dict[str, float]:
    """By class, the largest share that is in use on any of these hosts."""
    shares = collections.defaultdict[str, float](float)
    for load in loads:
        for name, pool in load.resources.items():
            shares[name] = max(shares[name], pool.used / (pool.capacity or 1))
    return shares


def _verdict(run: results.Run) -> Iterator[str]:
    asked = [o for o in run.outcomes if o.action != 'delete']
    placed = sum(not outcome.error for outcome in asked)
    troubles = []
    if failed := len(asked) - placed:
        troubles.append(f'{failed} failed')
    if count := len(run.problems):
        troubles.append(f'{count} problem{"" if count == 1 else "s"}')
    yield (
        f'{TITLES[run.scheduler]}: {placed} of '
        f'{len(asked)} placed, {", ".join(troubles) or "no problems"}'
    )
    for problem in run.problems:
        yield from _item(
            f'{problem.place}: {problem.message} [{problem.code}]'
        )
    retried = collections.defaultdict(list)
    refused = collections.defaultdict(list)
    for outcome in asked:
        for host, cause in outcome.failed_claims.items():
            retried[host, cause].append(outcome.guest)
        if outcome.error:
            refused[outcome.action, outcome.error].append(outcome.guest)
    for (host, cause), guests in retried.items():
        yield from _item(
            f'{host} could not claim {base.first_few(guests)}: {cause}'
        )
    for (action, error), guests in refused.items():
        yield from _item(
            f'{base.first_few(guests)} failed to {action}: {error}'
        )


def _item(text: str) -> list[str]:
    return output.wrapped(text, 2, hanging=4)
