"""The text that ``explain`` prints."""

import collections
from collections.abc import Iterator, Sequence

from nova_sched_ext.checks import base
from nova_sched_ext.cmd import simulator_options
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.simulator import results

_BEST_SHOWN = 5
_DETAILS_WIDTH = 60


def lines(explanation: results.Explanation) -> Iterator[str]:
    if explanation.server:
        yield from _server(explanation.server)
    for query in explanation.queries:
        yield f'Placement query: {query}'
    shared = collections.Counter(each.host for each in explanation.hosts)

    def name(each: results.HostVerdict | results.Ranked) -> str:
        return each.node if shared[each.host] > 1 else each.host

    yield from output.format_table(
        ('Host', 'Stopped by', 'Reason', 'Details'),
        ((name(each), *_cells(each)) for each in explanation.hosts),
        wrap={'Details': _DETAILS_WIDTH},
    ).splitlines()
    if best := explanation.ranking[:_BEST_SHOWN]:
        yield ''
        yield from _shares(best, [name(each) for each in best])
        yield from _last_rooms(explanation.ranking)
    yield ''
    yield from _verdict(explanation)


def is_judged(explanation: results.Explanation) -> bool:
    """False if the answer depends on hosts that could not be judged."""
    return explanation.fits or explanation.error is not None


def _server(server: results.Server) -> Iterator[str]:
    facts = [
        f'project {server.project}',
        server.vm_state,
        server.host and f'on {server.host}',
        server.zone and f'bound to zone {server.zone}',
    ]
    yield f'Server: {server.name} ({server.uuid})'
    yield f'  {", ".join(filter(None, facts))}'
    if fault := server.fault:
        yield f'Stored fault ({fault.time}): {fault.message}'
    if group := server.group:
        members = [f'{n} on {host}' for host, n in group.members.items()]
        yield f'Group: {group.name} ({group.uuid}), {group.policy}'
        yield f'  members: {base.first_few(members) or "none on a host"}'
    yield ''


def _cells(verdict: results.HostVerdict) -> tuple[str, str, str]:
    notes = [f'takes {verdict.takes}'] if verdict.takes else []
    stop = verdict.stop
    if stop:
        notes = [
            ', then '.join([*notes, _facts(stop)]).removesuffix(', then ')
        ]
    if would := verdict.reported:
        notes.append(f'enforce would refuse: {would.code} {_facts(would)}')
    if (failure := verdict.spawn_fails) and (verdict.takes or not stop):
        notes.append(f'but the spawn would fail: {failure.code}')
    details = '; '.join(filter(None, notes)).strip()
    return (stop.stage, stop.code, details) if stop else ('', 'fits', details)


def _facts(stop: results.Stop) -> str:
    return ', '.join(
        f'{name}={"|".join(map(str, value)) or "none"}'
        if isinstance(value, list | tuple)
        else f'{name}={value}'
        for name, value in stop.facts.items()
    )


def _shares(best: Sequence[results.Ranked], names: list[str]) -> Iterator[str]:
    if not best[0].shares:
        yield f'Best host: {names[0]}. No weigher had a choice to make.'
        return
    weighers = sorted(
        (w for w in best[0].shares if any(each.shares[w] for each in best)),
        key=lambda w: (-max(abs(each.shares[w]) for each in best), w),
    )
    rows = [
        (weigher, *(f'{each.shares[weigher]:.2f}' for each in best))
        for weigher in weighers
    ]
    rows.append(('Total', *(f'{each.weight:.2f}' for each in best)))
    headings = [f'{rank}. {name}' for rank, name in enumerate(names, 1)]
    yield "Best hosts, with each weigher's share of their weight:"
    table = output.format_table(('Weigher', *headings), rows, right=headings)
    yield from table.splitlines()
    if idle := len(best[0].shares) - len(weighers):
        yield f'The other {idle} weighers add nothing to these hosts.'


def _last_rooms(ranking: Sequence[results.Ranked]) -> Iterator[str]:
    by_sizes = collections.defaultdict(list)
    for each in ranking:
        if each.takes_last_room_for:
            by_sizes[each.takes_last_room_for].append(each.host)
    for sizes, hosts in by_sizes.items():
        yield (
            f'On {base.first_few(hosts)} it would take the last room for a '
            f'guest of {", or ".join(sizes)} [keep-room].'
        )


def _verdict(explanation: results.Explanation) -> Iterator[str]:
    hosts, count = explanation.hosts, explanation.count
    what = (
        f'{explanation.action} {count} x {explanation.flavor}, '
        f'{simulator_options.TITLES[explanation.scheduler]}'
    )
    codes = collections.Counter(h.stop.code for h in hosts if h.stop)
    if explanation.fits:
        fitting = len(hosts) - codes.total()
        yield f'Fits ({what}): {fitting} of {len(hosts)} hosts.'
    elif not is_judged(explanation):
        yield f'Not judged ({what}): the APIs do not show enough.'
        yield "Give a controller's snapshot as --snapshot or --hardware."
    else:
        room = f': room for {explanation.placed}' if explanation.placed else ''
        yield f'Does not fit ({what}){room}.'
        yield f'Fault: {explanation.error}'
    failing = collections.defaultdict(list)
    for each in hosts:
        if each.spawn_fails and not each.stop:
            failing[each.spawn_fails.code].append(each.host)
    for code, names in failing.items():
        yield f'But the spawn would fail on {base.first_few(names)} [{code}].'
    if left_out := explanation.hosts_in_other_zones:
        yield f'Hosts in other zones, not shown: {left_out}'
    if codes:
        counts = ', '.join(f'{n} {code}' for code, n in codes.most_common())
        yield f'Hosts stopped: {counts}'
