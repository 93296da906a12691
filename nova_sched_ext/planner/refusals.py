"""Why a guest stays where it is."""

import collections
from collections.abc import Iterable, Sequence

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner.draft import PLANNER
from nova_sched_ext.planner.draft import Draft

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
    source = draft.host_of(guest).uuid
    hosts = [u for u in destinations.hosts_for(draft, guest) if u != source]
    verdicts = draft.judge(guest, hosts).values()
    stops = [verdict for verdict in verdicts if isinstance(verdict, Stop)]
    code, counts = sum_up(stops)
    if len(stops) < len(hosts):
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
    """The most telling code, and how many hosts gave each code.

    The codes of hosts that could never take the guest come last.
    """
    counts = collections.Counter(
        (stop.lasting, stop.lasting and stop.stage == PLANNER, stop.code)
        for stop in stops
    )
    totals = collections.Counter[str]()
    for key in sorted(counts, key=lambda key: (key[:2], -counts[key], key)):
        totals[key[-1]] += counts[key]
    # A host that could not be judged might have taken the guest.
    if unjudged.CODE in totals:
        return unjudged.CODE, dict(totals)
    return next(iter(totals), NO_OTHER_HOST), dict(totals)
