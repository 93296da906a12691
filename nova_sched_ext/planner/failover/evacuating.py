"""Finds hosts for the guests of one loss: quickly, or else with the solver."""

from collections.abc import Mapping, Sequence
import dataclasses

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
from nova_sched_ext.planner.failover.packing import Stuck

#: Nova's refusals of an evacuation that a reset to ``error`` lifts.
_LIFTED_BY_RESET = ('guest-busy', 'guest-state')
#: After the quick search got stuck so often, the solver gets all guests.
_MOST_ATTEMPTS = 4


def solve(
    draft: Draft,
    leaving: Sequence[model.Guest],
    packing: Packing,
    earlier: Mapping[str, str] | None = None,
    *,
    only_all: bool,
) -> tuple[Evacuation, Sequence[plan.Unplaced]]:
    """An evacuation, and the guests that it leaves. It changes nothing.

    The solver is slow, so it gets only the guests on which the quick search
    gets stuck, and those that compete with them. The rest are packed.

    :param only_all: stop at the first guest that is left.
    """
    state, first = draft.state, len(draft.moves)
    hard: dict[str, model.Guest] = {}
    attempts = 0
    while True:
        with state.trial():
            left = move(draft, list(hard.values()), only_all)
            moved = (made.after for made in draft.moves[first:])
            hosts = {guest.uuid: draft.host_of(guest).uuid for guest in moved}
            rest = [guest for guest in leaving if guest.uuid not in hard]
            if left and only_all:
                return Evacuation(hosts), left
            try:
                way = packing.find(draft, rest, earlier)
                return way.after(hosts), left
            except Stuck as stuck:
                guest = stuck.guest
        attempts += 1
        is_last = attempts == _MOST_ATTEMPTS
        more = leaving if is_last else _rivals(draft, guest, leaving)
        hard.update((guest.uuid, guest) for guest in more)


def _rivals(
    draft: Draft, guest: model.Guest, leaving: Sequence[model.Guest]
) -> list[model.Guest]:
    """The guest, and those that may have no other hosts than it has."""

    def hosts(guest: model.Guest) -> Mask:
        return draft.ask(guest, EVACUATE).screen.hopeful()

    elsewhere = ~(hosts(guest) | draft.evaluator.table.mask(draft.closed))
    return [
        other
        for other in leaving
        if not (draft.actions(other) and (hosts(other) & elsewhere).any())
        # Groups and hints tie a guest's host to where the others went.
        or (guest.group and other.group == guest.group)
        or (guest.hints and other.uuid in draft.state.hinted)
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
