"""Why a guest stays where it is."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses
from typing import Any

import numpy

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner.draft import PLANNER
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option

MAX_MOVES = 'max-moves'
NO_OTHER_HOST = 'no-other-host'
#: Some hosts would take the guest, but a move there would not help.
NO_BETTER_HOST = 'no-better-host'
#: Some hosts would take the guest, but a failover needs their room.
RESERVE = 'failover-reserve'


def of(draft: Draft, guest: model.Guest) -> plan.Unplaced:
    """For a guest that the goal requires to move."""
    draft = draft.but(required=[guest.uuid])
    if refusal := draft.why_immovable(guest):
        return plan.Unplaced(guest.uuid, guest.name, refusal.code, guest.host)
    table, source = draft.evaluator.table, draft.host_of(guest).uuid
    hosts = destinations.open_to(draft, guest) & ~table.mask([source])
    full = hosts & _refused_to_all_alike(draft, guest)
    verdicts = draft.judge(guest, table.listed(hosts & ~full)).values()
    causes = collections.Counter(map(_cause, verdicts))
    causes.update(_shared_causes(draft, guest, full))
    has_host = causes.pop(None, 0)
    code, counts = _most_telling(causes)
    if has_host:
        code = MAX_MOVES if draft.is_full else NO_BETTER_HOST
    return plan.Unplaced(guest.uuid, guest.name, code, guest.host, counts)


def not_judged(
    draft: Draft, hosts: Iterable[model.Host]
) -> list[plan.Unplaced]:
    """The guests there that might be worth moving, for all that is known."""
    return [
        plan.Unplaced(guest.uuid, guest.name, unjudged.CODE, guest.host)
        for guest in unjudged.guests_on(draft.state, list(hosts))
        if draft.may_move(guest)
    ]


def never(name: str, stops: Sequence[Stop]) -> list[str]:
    """A note, if no host would take a guest even with no others on it."""
    told = [stop for stop in stops if stop.stage != PLANNER]
    if not told or not all(stop.lasting for stop in stops):
        return []
    code, _ = sum_up(told)
    refusal = next((s.refusal for s in told if s.code == code), code)
    return [f'No host would take {name} even if it were empty: {refusal}.']


def sum_up(stops: Iterable[Stop]) -> tuple[str, dict[str, int]]:
    """The most telling code, and how many hosts gave each code."""
    return _most_telling(collections.Counter(map(_cause, stops)))


def _cause(verdict: Option | Stop) -> Any:
    """A key by which refusals are counted, or None for an option.

    The keys of hosts that could never take the guest sort last.
    """
    if not isinstance(verdict, Stop):
        return None
    is_ours = verdict.lasting and verdict.stage == PLANNER
    return verdict.lasting, is_ours, verdict.code


def _refused_to_all_alike(draft: Draft, guest: model.Guest) -> Mask:
    """The hosts that refuse its flavor, whatever its server group is."""
    state, table = draft.state, draft.evaluator.table
    question = draft.question(guest)
    if (
        not (question and draft.is_simple(guest))
        or draft.is_bound(guest)
        or guest.uuid in state.hinted
        or draft.evaluator.loaded.foreign_depends_on
    ):
        return table.mask(())
    members = state.members_of(guest.group) if guest.group else ()
    homes = filter(None, map(state.host_of, members))
    return ~(question.screen.hopeful() | table.mask(h.uuid for h in homes))


def _shared_causes(
    draft: Draft, guest: model.Guest, hosts: Mask
) -> dict[Any, int]:
    """How many of these hosts give each ``_cause``.

    Similar guests share the answers, and a host is judged again only after it
    has changed. Otherwise each stranded guest would ask every host.
    """
    table, source = draft.evaluator.table, draft.host_of(guest)
    key = (
        (guests.needs(guest), guest.zone, draft.evaluator.project_key(guest)),
        (mobility.key(guest), bool(guest.numa_cells), *draft.actions(guest)),
        draft.evacuating or (cpu_models.of(source), source.hypervisor_version),
    )
    if key not in table.kept:
        table.kept[key] = {}, *numpy.full((2, len(hosts)), -1)
    # A number for each cause, and each host's cause and version when judged.
    causes, numbers, versions = table.kept[key]
    stale = hosts & (versions != table.versions())
    alone = dataclasses.replace(guest, group=None)
    numbers[stale] = [
        causes.setdefault(_cause(verdict), len(causes))
        for verdict in draft.judge(alone, table.listed(stale)).values()
    ]
    versions[stale] = table.versions()[stale]
    counts = numpy.bincount(numbers[hosts]).tolist()
    return {cause: n for cause, n in zip(causes, counts, strict=False) if n}


def _most_telling(counts: Mapping[Any, int]) -> tuple[str, dict[str, int]]:
    totals = collections.Counter[str]()
    for key in sorted(counts, key=lambda key: (key[:2], -counts[key], key)):
        totals[key[-1]] += counts[key]
    # A host that could not be judged might have taken the guest.
    if unjudged.CODE in totals:
        return unjudged.CODE, dict(totals)
    return next(iter(totals), NO_OTHER_HOST), dict(totals)
