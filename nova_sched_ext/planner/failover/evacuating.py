"""Finds hosts for the guests of one loss: quickly, or else with the solver."""

from collections.abc import Hashable, Mapping, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import search
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import packing
from nova_sched_ext.planner.failover.packing import Evacuation
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.milp import Budget

#: Nova's refusals of an evacuation that a reset to ``error`` lifts.
_LIFTED_BY_RESET = ('guest-busy', 'guest-state')


def find(
    draft: Draft,
    leaving: Sequence[model.Guest],
    earlier: Mapping[str, str] | None = None,
    with_solver: bool = True,
) -> Evacuation | None:
    """A way to place them all. The arguments are those of ``packing.find``."""
    way, first = packing.find(draft, leaving, earlier), len(draft.moves)
    if way.left and with_solver and not way.is_hopeless:
        with draft.state.trial():
            if not _move(draft, leaving, way):
                moved = (made.after for made in draft.moves[first:])
                return Evacuation(
                    {g.uuid: draft.host_of(g).uuid for g in moved}
                )
    return None if way.left else way


def stranded(
    draft: Draft, leaving: Sequence[model.Guest], trial: Budget | None = None
) -> list[plan.Unplaced]:
    """The guests that the best way found leaves. It changes nothing.

    :param trial: the solver's budget for many questions whose answers nobody
        reads. No cause is then sought for guests that the sums strand.
    """
    if not (way := packing.find(draft, leaving)).left:
        return []
    if trial is not None and way.is_hopeless:
        return [
            plan.Unplaced(guest.uuid, guest.name, 'provider-full', guest.host)
            for guest in way.left
        ]
    with draft.state.trial():
        return _explained(draft, _move(draft, leaving, way, trial))


def move(draft: Draft, leaving: Sequence[model.Guest]) -> list[plan.Unplaced]:
    """Like ``stranded``, but the other guests are moved in the State."""
    return _explained(
        draft, _move(draft, leaving, packing.find(draft, leaving))
    )


def _explained(
    draft: Draft, left: Sequence[model.Guest]
) -> list[plan.Unplaced]:
    """Equal requests for which no host has room are explained only once."""
    known: dict[Hashable, plan.Unplaced] = {}
    found = []
    for guest in left:
        key: Hashable = guest.uuid
        question = draft.question(guest)
        if question and not (question.screen.hopeful() & draft.is_open).any():
            key = question.shape
        same = known[key] = known.get(key) or refusals.of(draft, guest)
        found.append(
            dataclasses.replace(
                same, server=guest.uuid, name=guest.name, host=guest.host
            )
        )
    return found


def _move(
    draft: Draft,
    leaving: Sequence[model.Guest],
    way: Evacuation,
    budget: Budget | None = None,
) -> list[model.Guest]:
    """Follow a way, and search on from there. Returns the guests that stay."""
    goal = emptying.Leave(
        draft, [_reset(draft.state, g.uuid) for g in leaving]
    )
    start = Start.here(draft)
    chances = {
        uuid: emptying.hosts_of_use(draft, guest, as_they_are=True)
        for uuid, guest in goal.guests.items()
    }
    for uuid, host in way.hosts.items():
        if option := draft.option(goal.guests[uuid], host):
            draft.take(option)
    left = emptying.greedily(
        draft, goal.left(), lambda guest: destinations.emptiest(draft, guest)
    )
    if not way.is_hopeless and any(chances[g.uuid].any() for g in left):
        goal.open(chances, bystanders=False)
        search.improve(goal, start, budget)
    return goal.left()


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
