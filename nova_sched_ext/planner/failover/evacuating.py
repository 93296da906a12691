"""Goes on with the solver where ``packing`` has left guests of a loss."""

from collections.abc import Mapping, Sequence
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


def completed(
    draft: Draft, leaving: Sequence[model.Guest], way: Evacuation
) -> Evacuation:
    """The best way that is found from this one. It may still leave guests."""
    if not way.left or way.is_hopeless:
        return way
    with draft.state.trial():
        hosts, left = _move(draft, leaving, way)
    return Evacuation(hosts, {}, packing.tied(draft, hosts), left)


def stranded(
    draft: Draft,
    leaving: Sequence[model.Guest],
    way: Evacuation,
    trial: Budget | None = None,
) -> tuple[Mapping[str, str], list[plan.Unplaced]]:
    """The hosts of the best way that is found, and why it leaves guests.

    :param trial: the solver's budget for many questions whose answers nobody
        reads. No cause is then sought for guests that the sums strand.
    """
    if not way.left or (trial is not None and way.is_hopeless):
        return way.hosts, [
            plan.Unplaced(guest.uuid, guest.name, 'provider-full', guest.host)
            for guest in way.left
        ]
    with draft.state.trial():
        hosts, left = _move(draft, leaving, way, trial)
        return hosts, [refusals.of(draft, guest) for guest in left]


def _move(
    draft: Draft,
    leaving: Sequence[model.Guest],
    way: Evacuation,
    budget: Budget | None = None,
) -> tuple[dict[str, str], list[model.Guest]]:
    """Follow a way in the State, and search on from there.

    :returns: the new hosts, as in ``Evacuation``, and the guests that stay.
    """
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
    moved = (made.after for made in draft.moves[start.moves :])
    return {g.uuid: draft.host_of(g).uuid for g in moved}, goal.left()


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
