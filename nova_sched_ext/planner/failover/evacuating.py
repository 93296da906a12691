"""Finds hosts for the guests of one loss: quickly, or else with the solver."""

from collections.abc import Mapping, Sequence
import dataclasses
import math

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover.packing import Evacuation
from nova_sched_ext.planner.failover.packing import Packing

#: Nova's refusals of an evacuation that a reset to ``error`` lifts.
_LIFTED_BY_RESET = ('guest-busy', 'guest-state')
#: In this attempt the solver gets all guests.
_MOST_ATTEMPTS = 3


def solve(
    draft: Draft,
    leaving: Sequence[model.Guest],
    packing: Packing,
    earlier: Mapping[str, str] | None = None,
    *,
    only_all: bool,
    most_solved: float = math.inf,
) -> tuple[Evacuation, Sequence[plan.Unplaced]]:
    """An evacuation, and the guests that it leaves. It changes nothing.

    The solver is slow, so it gets only the guests that packing leaves, and
    those that compete with them. The rest are packed again.

    :param only_all: stop at the first guest that is left.
    :param most_solved: give up if the solver would get more guests than this.
    """
    state, first = draft.state, len(draft.moves)
    way = packing.find(draft, leaving, earlier)
    hard: dict[str, model.Guest] = {}
    left: Sequence[plan.Unplaced] = ()
    attempts = 0
    while way.left and not (left and only_all):
        attempts += 1
        is_last = attempts == _MOST_ATTEMPTS
        more = leaving if is_last else _rivals(draft, way.left, leaving)
        hard.update((guest.uuid, guest) for guest in more)
        if len(hard) > most_solved:
            return way, [
                plan.Unplaced(g.uuid, g.name, 'provider-full', g.host)
                for g in way.left
            ]
        with state.trial():
            left = move(draft, list(hard.values()), only_all)
            moved = (made.after for made in draft.moves[first:])
            hosts = {guest.uuid: draft.host_of(guest).uuid for guest in moved}
            rest = [guest for guest in leaving if guest.uuid not in hard]
            way = packing.find(draft, rest, earlier).after(hosts)
    return way, left


def _rivals(
    draft: Draft, left: Sequence[model.Guest], leaving: Sequence[model.Guest]
) -> list[model.Guest]:
    """The guests that are left, and those with no other hosts than theirs."""

    def hosts(guest: model.Guest) -> Mask:
        if not draft.actions(guest):
            return draft.evaluator.table.mask(())
        return draft.ask(guest, EVACUATE).screen.hopeful()

    elsewhere = ~draft.evaluator.table.mask(draft.closed)
    for guest in left:
        elsewhere &= ~hosts(guest)
    # Groups and hints tie a guest's host to where the others went.
    groups = {guest.group for guest in left if guest.group}
    hinted = draft.state.hinted if any(g.hints for g in left) else ()
    return [
        guest
        for guest in leaving
        if guest.group in groups
        or guest.uuid in hinted
        or not (hosts(guest) & elsewhere).any()
    ]


def move(
    draft: Draft, leaving: Sequence[model.Guest], only_all: bool = False
) -> Sequence[plan.Unplaced]:
    """Move these guests in the State, with the solver's help."""
    if not leaving:
        return ()
    leaving = [_reset(draft.state, guest.uuid) for guest in leaving]
    hosts = {host.uuid: host for host in map(draft.host_of, leaving)}
    return emptying.empty_hosts(
        draft, list(hosts.values()), leaving, all_or_nothing=only_all
    ).unplaced


def needs_reset(state: State, guest: model.Guest) -> bool:
    if guest.vm_state == 'active' and not (
        guest.task_state or guest.migration
    ):
        return False
    if mobility.is_discarded(guest):
        return False
    refusal = mobility.why_not_movable(state, guest, 'evacuate')
    return guest.vm_state == 'building' or (
        refusal is not None and refusal.code in _LIFTED_BY_RESET
    )


def _reset(state: State, uuid: str) -> model.Guest:
    """Reset a guest's state if nova needs that, as Masakari does."""
    guest = state.guests[uuid]
    if not needs_reset(state, guest):
        return guest
    state.remove(uuid)
    if guest.migration:
        # A reset does not release what an unfinished move holds.
        state.hold(guest.migration.allocations)
    guest = dataclasses.replace(
        guest,
        vm_state='error',
        task_state=None,
        migration=None,
        # One that is being built is judged as it will be when it runs.
        launched=guest.launched or guest.vm_state == 'building',
    )
    state.place(guest)
    return guest
