"""Spread server groups whose members sit together."""

from collections.abc import Callable, Iterable, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.file import names
from nova_sched_ext.model import FailureDomain
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Made


def propose(
    cloud: model.Cloud, untidy: Sequence[str]
) -> dict[str, tuple[Sequence[plan.Move], groups.Layout]]:
    """For each group's UUID, moves and how it would lie after them.

    The room that a move frees is not reused, so an operator may carry out
    the moves of any of the groups, in any order of groups.
    """
    proposed = {}
    with plans.drafting(cloud) as draft:
        state = draft.state
        draft = draft.but(required=state.guests)

        def keep_its_room(made: Made) -> None:
            uuid = names.uuid_of('left', f'{len(draft.moves)}')
            state.place(
                dataclasses.replace(made.before, uuid=uuid, group=None)
            )

        for uuid in untidy:
            start = len(draft.moves)
            spread(draft, uuid, keep_its_room)
            moves = tuple(plans.move_of(draft, m) for m in draft.moves[start:])
            proposed[uuid] = moves, layout_of(draft, uuid)
            state.forget_undo()
    return dict(proposed)


def layout_of(draft: Draft, group: str) -> groups.Layout:
    state = draft.state
    return groups.Layout(state, state.groups[group], state.members_of(group))


def spread(
    draft: Draft,
    group: str,
    after_each: Callable[[Made], None] = lambda made: None,
) -> None:
    """Move members for as long as that helps."""
    while move_one(draft, group):
        after_each(draft.moves[-1])


def move_one(draft: Draft, group: str) -> bool:
    state = draft.state
    whole = layout_of(draft, group)
    if not whole.is_untidy():
        return False

    def most_crowded_first(guest: model.Guest) -> tuple[int, ...]:
        # A member that shares a host may relieve its rack as well.
        on_host, in_rack = whole.crowding(guest.host or '')
        return draft.must_stop(guest), -on_host, -in_rack, draft.size_mb(guest)

    placed = [g for g in state.members_of(group) if state.host_of(g)]
    claimed = draft.claimed_by(state.groups[group])
    for guest in sorted(placed, key=most_crowded_first):
        pool = load.pool_of(state, draft.host_of(guest))
        racks = draft.by_load.racks.get(pool, ())
        if claimed.without(guest).could_improve(racks):
            options = destinations.weighed(
                draft, guest, groups.Layout.improves
            )
            if draft.take_first(options):
                return True
    return False


def can_improve(draft: Draft, group: str) -> bool:
    with draft.beyond_its_limit() as unlimited:
        return move_one(unlimited, group)


def only_rack(draft: Draft, group: str) -> FailureDomain | None:
    state = draft.state
    (host, *_) = filter(None, map(state.host_of, state.members_of(group)))
    racks = draft.by_load.racks.get(load.pool_of(state, host), ())
    return layout_of(draft, group).only_rack(racks)


def leave_rack(draft: Draft, members: Iterable[model.Guest]) -> bool:
    """Move one of them to a better rack, and other guests out of its way."""

    def is_wanted(layout: groups.Layout, host: str) -> bool:
        return layout.improves(host) and not layout.stays_in_domain(host)

    # Members that need the same fit the same hosts, so one of each is tried.
    kinds = {
        guests.needs(guest): guest for guest in members if draft.actions(guest)
    }.values()
    for guest in sorted(
        kinds, key=lambda g: (draft.must_stop(g), draft.size_mb(g))
    ):
        goal = emptying.Leave(draft, [guest], is_wanted)
        emptying.move_all(goal, all_or_nothing=True)
        if not goal.left():
            return True
    return False
