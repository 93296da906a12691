"""The text that ``explain`` prints."""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nova_sched_ext import reasons
from nova_sched_ext.checks import base
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import simulate_report
from nova_sched_ext.simulator import results

_BEST_SHOWN = 5
_NEAREST_SHOWN = 3
_HOSTS_WIDTH, _DETAILS_WIDTH = 24, 60

_Hosts = Sequence[results.HostVerdict]


def lines(explanation: results.Explanation, all_hosts: bool) -> Iterator[str]:
    if explanation.server:
        yield from _server(explanation.server)
    for query in explanation.queries:
        yield f'Placement query: {query}'
    shared = collections.Counter(each.host for each in explanation.hosts)

    def name(each: results.HostVerdict | results.Ranked) -> str:
        return each.node if shared[each.host] > 1 else each.host

    rows: list[Sequence[object]] = [
        (name(each), *_reason(each.stop), _details(each, each.stop))
        for each in explanation.hosts
    ]
    if not all_hosts:
        rows = [_row(alike, name) for alike in _by_reason(explanation.hosts)]
    headings = (
        'Host' if all_hosts else 'Hosts',
        'Stopped by',
        'Reason',
        'Details',
    )
    wrap = {'Details': _DETAILS_WIDTH}
    yield from output.format_table(headings, rows, wrap=wrap).splitlines()
    if len(rows) < len(explanation.hosts):
        order = 'The nearest misses come first. ' if len(rows) > 1 else ''
        yield f'{order}--all-hosts shows each host.'
    if best := explanation.ranking[:_BEST_SHOWN]:
        yield ''
        yield from _shares(best, [name(each) for each in best])
        yield from _last_rooms(explanation.ranking)
    yield ''
    yield from _verdict(explanation)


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


def _by_reason(hosts: _Hosts) -> list[_Hosts]:
    """The hosts that fit, and then those of each reason, nearest first."""
    groups = collections.defaultdict(list)
    for each in sorted(hosts, key=_distance):
        stop = each.lasting or each.stop
        resource = stop and stop.facts.get('resource')
        groups[_reason(stop), resource, bool(each.lasting)].append(each)
    return list(groups.values())


def _distance(verdict: results.HostVerdict) -> tuple[float, ...]:
    """A host that only lacks room sorts before one that could never fit."""
    stop = verdict.lasting or verdict.stop
    if not stop:
        return 0, -verdict.takes
    # The later the stage that stops a host, the more it has passed.
    stage = {'claim': 0, 'placement': 2, 'request': 3}.get(stop.stage, 1)
    if stop.code == 'other-host-requested':
        stage = 4
    facts: Any = stop.facts
    lacking = 0
    if stop.code == reasons.PROVIDER_FULL and facts.get('wanted'):
        lacking = 1 - (facts['capacity'] - facts['used']) / facts['wanted']
    return 1 + bool(verdict.lasting), stage, lacking


def _row(
    alike: _Hosts, name: Callable[[results.HostVerdict], str]
) -> Sequence[object]:
    details = {name(h): _details(h, h.lasting or h.stop) for h in alike}
    shown = list(set(details.values()))
    if len(shown) > 1:
        named = [f'{host}: {text}' for host, text in details.items() if text]
        shown = named[:_NEAREST_SHOWN]
    reason = _reason(alike[0].lasting or alike[0].stop)
    hosts = base.first_few(list(map(output.text, details)))
    return output.wrapped(hosts, 0, width=_HOSTS_WIDTH), *reason, shown


def _reason(stop: results.Stop | None) -> tuple[str, str]:
    return (stop.stage, stop.code) if stop else ('', 'fits')


def _details(verdict: results.HostVerdict, stop: results.Stop | None) -> str:
    takes = f'takes {verdict.takes}' if verdict.takes else ''
    notes = [
        ', then '.join(filter(None, (takes, _facts(stop) if stop else '')))
    ]
    if stop and stop.code == reasons.PROVIDER_FULL and stop == verdict.lasting:
        notes.append('too small even if empty')
    if would := verdict.reported:
        notes.append(f'enforce would refuse: {would.code} {_facts(would)}')
    if (failure := verdict.spawn_fails) and (verdict.takes or not stop):
        notes.append(f'but the spawn would fail: {failure.code}')
    return '; '.join(filter(None, notes)).strip()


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
        f'{simulate_report.TITLES[explanation.scheduler]}'
    )
    stops = (h.lasting or h.stop for h in hosts)
    codes = collections.Counter(stop.code for stop in stops if stop)
    if explanation.fits:
        fitting = len(hosts) - codes.total()
        yield f'Fits ({what}): {fitting} of {len(hosts)} hosts.'
    elif not explanation.judged:
        yield f'Not judged ({what}): it depends on what was not read.'
        yield 'The warnings say what that is.'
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
