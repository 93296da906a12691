"""A quick search for a way to evacuate some guests.

On most hosts only sums and group counts can refuse a floating guest, so such
guests are packed by arithmetic. The filters judge the others. This settles
nearly every loss: it finds a way, or the sums prove that there is none.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence, Set
import dataclasses
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.placement_request import PlacementRequest
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import Draft

#: A guest is tried on at most this many hosts, and then left to the solver.
_MOST_REFUSALS = 32
#: How a host is chosen in each pass, until one leaves no guest. With the first
#: that fits, all losses rely on the same few hosts, so a plan can leave those
#: alone. The roomiest host keeps the resources in step, and the tightest keeps
#: large gaps for other guests.
_PASSES = 'first', 'roomiest', 'roomiest', 'tightest', 'roomiest', 'tightest'


@dataclasses.dataclass(frozen=True)
class Evacuation:
    """A way to place the guests of one loss."""

    #: The UUID of each guest's new host, by the guest's UUID.
    hosts: Mapping[str, str]
    #: For the hosts that take only packed guests, the room that those need,
    #: in the columns of ``HostTable.free``.
    needs: Mapping[str, NDArray[Any]] = dataclasses.field(default_factory=dict)
    #: The guests that a change to some other host can keep from their new one,
    #: for example through a hint, a cap per rack or shared storage. Every
    #: repair places them anew. The value is the version of the guest's group.
    tied: Mapping[str, int] = dataclasses.field(default_factory=dict)
    #: The guests for which no host was found.
    left: Sequence[model.Guest] = ()
    #: Whether the sums prove that any other way would leave a guest too.
    is_hopeless: bool = False

    def without(self, spoilt: Set[str]) -> 'Evacuation':
        """The part that still holds if only these hosts have changed."""
        gone = {*spoilt, *(self.hosts[guest] for guest in self.tied)}
        return Evacuation(
            {g: host for g, host in self.hosts.items() if host not in gone},
            {host: n for host, n in self.needs.items() if host not in gone},
        )

    def beside(self, kept: 'Evacuation') -> 'Evacuation':
        """Add the kept part of an older way, which must use other hosts."""
        return dataclasses.replace(
            self,
            hosts={**kept.hosts, **self.hosts},
            needs={**kept.needs, **self.needs},
        )


class _Item(NamedTuple):
    guest: model.Guest
    #: The hosts that may take it, and the least that it needs on any of them.
    hosts: Mask
    needs: NDArray[Any]


def find(
    draft: Draft,
    leaving: Sequence[model.Guest],
    earlier: Mapping[str, str] | None = None,
) -> Evacuation:
    """The State ends as it began.

    :param draft: one that is evacuating, with the lost hosts closed.
    :param earlier: the hosts to try first, as in ``Evacuation.hosts``.
    """
    first, plain, others, left = earlier or {}, [], [], []
    for guest in sorted(leaving, key=_largest_first):
        if guest.migration or not draft.actions(guest):
            left.append(guest)
        elif (
            (asked := draft.ask(guest, EVACUATE)).certain() & draft.is_open
        ).any():
            plain.append(asked)
        else:
            others.append(asked)

    def relaxed(questions: Sequence[PlacementRequest]) -> list[_Item]:
        return [_item(draft, q, q.hopeful()) for q in questions]

    def packable() -> list[_Item]:
        return [_item(draft, q, _takers(draft, q)) for q in plain]

    if others:
        # These go first, so the sums must say where they leave room for all.
        first = _pack(draft, relaxed(others) + packable(), first).hosts
    judged = {}
    with draft.state.trial():
        for question in others:
            uuid = question.guest.uuid
            if host := _place(draft, question, first):
                judged[uuid] = host
            else:
                left.append(question.guest)
        packed = _pack(draft, packable(), first)
    left += packed.left
    mixed, free = set(judged.values()), draft.evaluator.table.free()
    return Evacuation(
        {**judged, **packed.hosts},
        {uuid: row for uuid, row in packed.needs.items() if uuid not in mixed},
        tied(draft, judged),
        left,
        bool(left) and _is_hopeless(relaxed(others + plain), free),
    )


def tied(draft: Draft, hosts: Mapping[str, str]) -> dict[str, int]:
    """``Evacuation.tied``, for guests that have not moved in the State."""
    state, found = draft.state, {}
    for uuid, host in hosts.items():
        guest = state.guests[uuid]
        own = state.disk_pool_of(guest.host or '')
        if (
            state.sharing
            or draft.evaluator.loaded.foreign_depends_on
            or not draft.is_simple(guest)
            or draft.is_bound(guest)
            or state.disk_pool_of(state.nodes[host].name) not in (None, own)
        ):
            found[uuid] = state.versions[guest.group or '']
    return found


def _largest_first(guest: model.Guest) -> tuple[int, int]:
    return -guest.flavor.memory_mb, -guest.flavor.vcpus


def _item(draft: Draft, question: PlacementRequest, hosts: Mask) -> _Item:
    hosts, needs = hosts & draft.is_open, question.screen.needs
    if len(question.shape.generators) > 1:
        # On a legacy host, a pinned guest takes VCPU in place of its PCPU.
        needs = needs * (question.table.free()[hosts] >= needs).all(axis=0)
    return _Item(question.guest, hosts, needs)


def _takers(draft: Draft, question: PlacementRequest) -> Mask:
    """The hosts that take a plain guest as long as they have room."""
    state, guest, found = draft.state, question.guest, question.certain()
    if state.disk_pools and storage.local_gb(guest):
        # The sums do not show how much of another disk pool is left.
        own = state.disk_pool_of(guest.host or '')
        found = found & question.table.where(
            ('disk pool', own),
            lambda host: state.disk_pool_of(host.name) in (None, own),
        )
    return found & question.hopeful() if guest.group else found


def _place(
    draft: Draft, question: PlacementRequest, planned: Mapping[str, str]
) -> str | None:
    """Move one guest in the State. Returns the UUID of its host.

    :param planned: each guest's host by the sums alone. This guest tries its
        own first, and those of the other guests last.
    """
    table, hosts = question.table, question.hopeful() & draft.is_open
    rows: list[int] = numpy.flatnonzero(hosts).tolist()
    # Sample evenly, since hosts that are next to each other in the table may
    # share a rack, and so refuse for the same cause.
    tried = [table.uuids[n] for n in rows[:: 1 + len(rows) // _MOST_REFUSALS]]
    tried.sort(key=set(planned.values()).__contains__)
    first = planned.get(question.guest.uuid)
    if first and hosts[table.position[first]]:
        tried.insert(0, first)
    for uuid in tried:
        option = draft.option(question.guest, uuid)
        if option and draft.take(option):
            return uuid
    return None


def _pack(
    draft: Draft, items: Sequence[_Item], first: Mapping[str, str]
) -> Evacuation:
    """The best of some passes. Each starts with those that the last left."""
    items = sorted(items, key=lambda item: numpy.count_nonzero(item.hosts))
    free, ways = draft.evaluator.table.free().T, []
    for number, rule in enumerate(_PASSES):
        ways.append(way := _one_pass(draft, items, rule, first))
        left = [item for item in items if item.guest.uuid not in way.hosts]
        # No other pass helps a guest that would not even fit as the first.
        if not any(_fits(item, free).any() for item in left):
            break
        if number:
            items.sort(key=lambda item: item.guest.uuid in way.hosts)
    return min(ways, key=lambda way: len(way.left))


def _one_pass(
    draft: Draft, items: Sequence[_Item], rule: str, first: Mapping[str, str]
) -> Evacuation:
    table = draft.evaluator.table
    free = table.free().T.copy()
    hosts, left = {}, []
    taken: dict[str, NDArray[Any]] = {}
    members = collections.defaultdict[str | None, list[int]](list)
    for item in items:
        guest, group = (
            item.guest,
            draft.state.groups.get(item.guest.group or ''),
        )
        is_apart = group and group.policy == 'anti-affinity'
        earlier = table.position.get(first.get(guest.uuid, ''))
        for row in _rows(item, free, rule, earlier):
            uuid = table.uuids[row]
            if not (is_apart and row in members[guest.group]) and (
                not draft.objects(guest, uuid, EVACUATE)
            ):
                free[:, row] -= item.needs
                members[guest.group].append(row)
                hosts[guest.uuid] = uuid
                taken[uuid] = taken.get(uuid, 0) + item.needs
                break
        else:
            left.append(guest)
    return Evacuation(hosts, taken, left=left)


def _rows(
    item: _Item, free: NDArray[Any], rule: str, earlier: int | None
) -> Iterator[int]:
    """The hosts that have room for a guest, in the order of a rule."""
    if rule != 'first':
        rows = numpy.flatnonzero(_fits(item, free))
        room = _copies(item.needs, free[:, rows])
        key = -room if rule == 'roomiest' else room
        yield from rows[key.argsort(kind='stable')]
        return
    if earlier is not None and _fits(item, free, slice(earlier, earlier + 1)):
        yield earlier
    # The first few hosts nearly always do, so the rest are read only if not.
    start, size = int(item.hosts.argmax()), 256
    while start < len(item.hosts):
        fits = _fits(item, free, slice(start, start + size))
        yield from (start + numpy.flatnonzero(fits)).tolist()
        start, size = start + size, 2 * size


def _fits(item: _Item, free: NDArray[Any], rows: slice = slice(None)) -> Any:
    has_room = (free[:, rows] >= item.needs[:, None]).all(axis=0)
    return item.hosts[rows] & has_room


def _copies(needs: NDArray[Any], free: NDArray[Any]) -> Any:
    """How many such guests each host has room for. Hosts are the columns."""
    shares = free[needs > 0] / needs[needs > 0, None]
    return shares.min(axis=0, initial=numpy.inf)


def _is_hopeless(items: Sequence[_Item], free: NDArray[Any]) -> bool:
    """Whether some guest's hosts cannot hold all who have no other hosts.

    They may be short in sum, or of gaps that are large enough for that guest.
    """
    needs = numpy.array([item.needs for item in items])
    # With eight hosts to a byte, thousands of guests are compared quickly.
    bits = numpy.array([numpy.packbits(item.hosts) for item in items])
    kinds = {(i.hosts.tobytes(), i.needs.tobytes()): i for i in items}
    for _, hosts, own in kinds.values():
        rivals = needs[~(bits & ~numpy.packbits(hosts)).any(axis=1)]
        gaps = numpy.floor(_copies(own, free[hosts].T)).sum()
        if (rivals >= own).all(axis=1).sum() > gaps or (
            rivals.sum(axis=0) > free[hosts].sum(axis=0)
        ).any():
            return True
    return False
