"""Finds hosts for guests that must all leave theirs."""

import collections
from collections.abc import Callable, Iterable, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.planner.moves import bystanders
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves import packing
from nova_sched_ext.planner.moves import refusals
from nova_sched_ext.planner.moves import search
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Option

Choose = Callable[[model.Guest], Iterable[Option]]

_REORDERINGS = 3


@dataclasses.dataclass(frozen=True)
class Emptied:
    #: Empty if every guest has left.
    unplaced: Sequence[plan.Unplaced]
    fewest_possible: bool = False
    #: What the other hosts are short of, if the sums alone rule it out.
    notes: Sequence[str] = ()


def empty_hosts(
    draft: drafts.Draft,
    hosts: Sequence[model.Host],
    leaving: Sequence[model.Guest] | None = None,
    *,
    all_or_nothing: bool = False,
) -> Emptied:
    """Move the guests off these hosts, which take no guest meanwhile."""
    destinations, state = Destinations(draft), draft.state
    mark, closed = state.mark(), draft.closed
    draft.closed = closed | {host.uuid for host in hosts}
    busy = {}
    if leaving is None:
        leaving = [guest for host in hosts for guest in state.guests_on(host)]
        busy = {
            g.uuid: plan.Unplaced(g.uuid, g.name, 'guest-busy', host.name)
            for host in hosts
            for g in state.holders_of(host)
            if g.migration or (guests.why_busy(g) and not state.host_of(g))
        }

    def choose(guest: model.Guest) -> Iterable[Option]:
        wanted = [
            u for u in destinations.hosts_for(guest) if u in draft.preferred
        ]
        yield from destinations._options(guest, wanted)
        yield from destinations.emptiest(guest)

    left = empty(destinations, leaving, choose, 3000)
    unplaced = busy | {g.uuid: refusals.of(destinations, g) for g in left}
    if unplaced and all_or_nothing:
        state.undo(mark)
    draft.closed = closed
    return Emptied(list(unplaced.values()))


def empty(
    destinations: Destinations,
    leaving: Sequence[model.Guest],
    choose: Choose,
    tries: int,
) -> list[model.Guest]:
    """Moves as many as it can, and returns the others.

    :param choose: the order in which hosts are preferred.
    :param tries: for the search that follows if the quick ways fall short.
    """
    draft = destinations.draft
    left = [guest for guest in leaving if draft.actions(guest)]
    # So that planning again from the result finds nothing more.
    while left and not draft.is_full:
        before = len(left)
        left = _round(destinations, left, choose, tries)
        if len(left) == before:
            break
    return still_there(draft, leaving)


def still_there(
    draft: drafts.Draft, leaving: Iterable[model.Guest]
) -> list[model.Guest]:
    now = draft.state.guests
    return [now[g.uuid] for g in leaving if now[g.uuid].host == g.host]


def _round(
    destinations: Destinations,
    leaving: Sequence[model.Guest],
    choose: Choose,
    tries: int,
) -> list[model.Guest]:
    draft, state = destinations.draft, destinations.draft.state
    mark, start = state.mark(), len(draft.moves)
    left = _directly(destinations, leaving, choose)
    if left and not draft.evacuating:
        left = _past_bystanders(destinations, left)
    found = draft.moves[start:]
    hosts = {
        uuid
        for g in leaving
        for uuid in destinations.hosts_for(g, search.MOST_HOSTS + 1)
    }
    # No plan is shorter than one move for each guest.
    if (
        (not left and len(found) == len(leaving))
        or len(hosts) > search.MOST_HOSTS
        or draft.is_full
    ):
        return left
    state.undo(mark)
    better = packing.improve(destinations, leaving, found, len(left), tries)
    draft.replay(better or found)
    return still_there(draft, leaving)


def _directly(
    destinations: Destinations, leaving: Sequence[model.Guest], choose: Choose
) -> list[model.Guest]:
    """One move each. If some find no room, they go first and all pack."""
    draft, state = destinations.draft, destinations.draft.state
    mark, start = state.mark(), len(draft.moves)
    order = sorted(leaving, key=_hard_first)
    attempts = []
    for _ in range(1 + _REORDERINGS):
        left = []
        for done, guest in enumerate(order):
            if not draft.evacuating:
                draft.progress('Finding hosts', done, len(order))
            if not destinations.move(choose(guest)):
                left.append(guest)
        if not left or draft.is_full:
            return left
        attempts.append((left, draft.moves[start:]))
        state.undo(mark)
        if not any(any(choose(guest)) for guest in left):
            break
        failed = {guest.uuid for guest in left}
        order = [*left, *(g for g in order if g.uuid not in failed)]
        # The second attempt still prefers the hosts that the first did.
        choose = destinations.fullest if len(attempts) > 1 else choose
    left, moves = min(attempts, key=lambda attempt: len(attempt[0]))
    draft.replay(moves)
    return left


def _hard_first(guest: model.Guest) -> tuple[object, ...]:
    """Those that need devices, cells or distance, and then the large ones."""
    flavor = guest.flavor
    return (
        not guests.has_devices(guest),
        not guest.numa_cells,
        not (guest.group or guest.hints),
        -flavor.memory_mb,
        -flavor.vcpus,
        guest.name,
        guest.uuid,
    )


def _past_bystanders(
    destinations: Destinations, leaving: Sequence[model.Guest]
) -> list[model.Guest]:
    draft, left = destinations.draft, []
    hopeless = collections.defaultdict[int, set[object]](set)
    for done, guest in enumerate(leaving):
        draft.progress('Making room', done, len(leaving))
        # Its like fare no better, as long as nothing has moved.
        kind = draft.state.identity(
            dataclasses.replace(guest, numa_cells=(), allocations={})
        )
        if kind in hopeless[draft.state.version]:
            left.append(guest)
        elif not bystanders.move_past(destinations, guest):
            hopeless[draft.state.version].add(kind)
            left.append(guest)
    return left
