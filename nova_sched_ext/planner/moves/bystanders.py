"""Makes room on a host by moving guests that are in the way."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.planner.evaluator.verdicts import Stop
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Option

#: No guest's leaving changes these.
_LASTING = (
    'aggregate-',
    'amount-not-allowed',
    'cell-disabled',
    'extra-specs-unmet',
    'host-',
    'image-unsupported',
    'not-judged',
    'older-hypervisor',
    'other-cell',
    'other-hypervisor',
    'other-zone',
    'query-rejected',
    'request-refused',
    'resource-missing',
    'smt-',
    'trait',
)
#: How many hosts on which room can be made are compared.
_HOSTS_COMPARED = 8


def may_pass(stop: Stop) -> bool:
    """Whether moving other guests could lift a stop."""
    return not stop.code.startswith(_LASTING)


def move_past(
    destinations: Destinations,
    guest: model.Guest,
    wanted: Callable[[groups.Layout, str], bool] | None = None,
) -> bool:
    """Move a guest, after those in its way. If it cannot, nothing moves.

    :param wanted: for a member of a group, which hosts are of use. No other
        group is then made worse for it.
    """
    draft, state = destinations.draft, destinations.draft.state
    if destinations.move(destinations.emptiest(guest, wanted)):
        return True
    if draft.is_full or not draft.actions(guest):
        return False

    def has_room(uuid: str) -> bool:
        return isinstance(draft.judge(guest, [uuid])[uuid], Option)

    def options(other: model.Guest) -> Iterable[Option]:
        return destinations.emptiest(
            other, groups.Layout.is_no_worse if wanted else None
        )

    hosts = destinations.hosts_for(guest)
    if wanted and (layout := draft.layout(guest)):
        hosts = [u for u in hosts if wanted(layout, state.nodes[u].name)]
    hosts = [
        uuid
        for uuid, stop in draft.judge(guest, hosts).items()
        if isinstance(stop, Stop) and may_pass(stop)
    ]
    mark = state.mark()
    if clear_one(destinations, hosts, has_room, options) and destinations.move(
        destinations.emptiest(guest, wanted)
    ):
        return True
    state.undo(mark)
    return False


def clear_one(
    destinations: Destinations,
    hosts: Iterable[str],
    has_room: Callable[[str], bool],
    options: Callable[[model.Guest], Iterable[Option]],
) -> str | None:
    """Makes the cheapest moves after which one of the hosts has room.

    :param options: where a bystander may go.
    :returns: that host's UUID, or None if nothing was moved.
    """
    draft, state = destinations.draft, destinations.draft.state
    start, ways = len(draft.moves), []
    for uuid in hosts:
        for leaving in _enough(draft, uuid, has_room, options):
            with state.trial():
                moved = all(destinations.move(options(g)) for g in leaving)
                if moved and has_room(uuid):
                    ways.append((uuid, draft.moves[start:]))
                    break
        if len(ways) >= _HOSTS_COMPARED:
            break
    if not ways:
        return None
    uuid, moves = min(ways, key=lambda way: drafts.cost(way[1]))
    draft.replay(moves)
    return uuid


def _enough(
    draft: drafts.Draft,
    uuid: str,
    has_room: Callable[[str], bool],
    options: Callable[[model.Guest], Iterable[Option]],
) -> Iterator[Sequence[model.Guest]]:
    """Small sets of a host's guests without which it would have room."""
    state = draft.state

    def suffice(leaving: Iterable[model.Guest]) -> bool:
        with state.trial():
            for guest in leaving:
                state.remove(guest.uuid)
            return has_room(uuid)

    movable = [
        guest
        for guest in state.guests_on(state.nodes[uuid])
        if any(options(guest))
    ]
    if not movable or not suffice(movable):
        return
    movable.sort(key=lambda g: (g.flavor.memory_mb, g.flavor.vcpus))
    for guest in state.distinct(movable):
        if suffice([guest]):
            yield [guest]
    # Keeping the small ones first leaves few to move, and the large ones
    # first leaves those that fit elsewhere most easily.
    for keeping in (movable, movable[::-1]):
        leaving = movable[::-1]
        for guest in keeping:
            fewer = [other for other in leaving if other is not guest]
            if fewer and suffice(fewer):
                leaving = fewer
        yield leaving
