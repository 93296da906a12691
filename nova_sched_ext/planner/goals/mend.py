"""Clear the findings that moves can clear."""

from collections.abc import Iterator, Sequence

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.model import FailureDomain
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.goals import faults
from nova_sched_ext.planner.goals import spread_groups
from nova_sched_ext.planner.moves import emptying
from nova_sched_ext.planner.moves import refusals
from nova_sched_ext.planner.moves import search
from nova_sched_ext.planner.moves.destinations import Destinations

_TRIES = 1500


def run(destinations: Destinations) -> plan.Plan:
    draft, state = destinations.draft, destinations.draft.state

    def in_one_rack() -> dict[str, FailureDomain]:
        return {
            uuid: rack
            for uuid in groups.members(state)
            if (rack := spread_groups.only_rack(destinations, uuid))
        }

    apart = groups.members(state).keys() - in_one_rack().keys()

    def faults_of(host: model.Host) -> int:
        """The scheduler would allow both, and audit would report them."""
        present = apart & {guest.group for guest in state.guests_on(host)}
        gathered = [
            uuid
            for uuid in present
            if spread_groups.only_rack(destinations, uuid)
        ]
        return len(gathered) + len(
            faults.in_the_way_of_conversion(state, host)
        )

    draft.faults_of = faults_of
    # A shorter plan may leave these groups in their rack, and no others.
    stuck: set[str] = set()

    def is_mended() -> bool:
        return (
            not any(_in_the_wrong(destinations))
            and in_one_rack().keys() <= stuck
            and not any(
                spread_groups.can_improve(destinations, uuid)
                for uuid in groups.members(state)
            )
        )

    def mend() -> bool:
        _until_nothing_moves(destinations)
        for uuid in in_one_rack():
            with draft.beyond_its_limit():
                members = state.members_of(uuid)
                if not spread_groups.leave_rack(destinations, members):
                    stuck.add(uuid)
        return not any(_in_the_wrong(destinations))

    search.shorten(destinations, list(state.nodes), mend, is_mended, _TRIES)
    left = {guest.uuid: guest for guest in _in_the_wrong(destinations)}
    unplaced = [refusals.of(destinations, guest) for guest in left.values()]
    cut_short = draft.is_full or not in_one_rack().keys() <= stuck
    complete = not cut_short or is_mended()
    draft.notes += [
        f'Group {state.groups[uuid].name} stays in {rack}: no move helps.'
        for uuid, rack in in_one_rack().items()
        if uuid in stuck
    ]
    return plans.finish(draft, 'mend', unplaced, complete=complete)


def _until_nothing_moves(destinations: Destinations) -> None:
    """One fault's moves may make the room that another's lacked."""
    draft, state = destinations.draft, destinations.draft.state
    # A state that comes again would come for ever.
    seen = set()
    while state.version not in seen and not draft.is_full:
        seen.add(state.version)
        for done, uuid in enumerate(state.nodes):
            draft.progress('Mending hosts', done, len(state.nodes))
            for fault in faults.OF_HOSTS:
                if ways := fault(destinations, state.nodes[uuid]):
                    _clear(destinations, ways)
        untidy = list(groups.members(state))
        for done, uuid in enumerate(untidy):
            draft.progress('Spreading groups', done, len(untidy))
            spread_groups.spread(destinations, uuid)
            if over := faults.over_limit(destinations, uuid):
                _clear(destinations, [over[:1]], uuid)
            # Guests in the way may find room only in the group's own rack.
            if spread_groups.only_rack(destinations, uuid):
                spread_groups.leave_rack(destinations, state.members_of(uuid))
            elif over := faults.over_limit(destinations, uuid):
                spread_groups.leave_rack(destinations, over)


def _clear(
    destinations: Destinations, ways: faults.Ways, group: str | None = None
) -> None:
    """The first way that works whole, or else what can be done of the best.

    :param group: the server group whose limit the guests are over.
    """
    draft, state = destinations.draft, destinations.draft.state
    home = draft.host_of(ways[0][0])
    # A bystander must not take the room that is being cleared.
    closed = {home.uuid}
    if group and (layout := draft.layout(ways[0][0])):
        closed.update(
            host.uuid
            for host in state.hosts
            if layout.domain_is_full(host.name)
            and not layout.improves(host.name)
        )
    draft.closed |= closed
    mark = state.mark()

    def is_cleared_by(leaving: Sequence[model.Guest]) -> bool:
        state.undo(mark)
        choose = destinations.emptiest
        return not emptying.empty(destinations, leaving, choose, _TRIES)

    if not any(map(is_cleared_by, ways)) and len(ways) > 1:
        is_cleared_by(ways[0])
    draft.closed -= closed


def _in_the_wrong(destinations: Destinations) -> Iterator[model.Guest]:
    state = destinations.draft.state
    for host in list(state.hosts):
        for fault in faults.OF_HOSTS:
            yield from next(iter(fault(destinations, host)), ())
    for uuid in groups.members(state):
        yield from faults.over_limit(destinations, uuid)
