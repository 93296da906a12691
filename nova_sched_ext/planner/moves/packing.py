"""The exact answer to "where do these guests go?" on a small cloud."""

import collections
from collections.abc import Iterator, Sequence

import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves import search as searching
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Made
from nova_sched_ext.planner.moves.draft import Option


def improve(
    destinations: Destinations,
    leaving: Sequence[model.Guest],
    found: Sequence[Made],
    left_by_found: int,
    tries: int,
) -> list[Made] | None:
    """Moves that leave fewer guests than ``found``, or as many for less."""
    packing = _Packing(destinations, leaving, tries)
    hopeless = len(leaving) - len(packing.leaving)
    best = None
    for staying in range(hopeless, left_by_found + 1):
        as_good = staying == left_by_found
        extra = len(found) - (len(leaving) - staying) if as_good else None
        if extra != 0:
            best = packing.shortest(staying - hopeless, extra)
        if best and as_good and drafts.cost(found) <= drafts.cost(best):
            best = None
        if best or packing.search.gave_up:
            break
    packing.search.note_if_unfinished()
    return best


class _Packing:
    """Bystanders move first, and then those that must leave.

    An arrival never makes room, so no other order can do better. Only a cap
    or a ``same_host`` hint makes one guest wait for another's departure, so
    guests that are linked like that move in any order.
    """

    def __init__(
        self,
        destinations: Destinations,
        leaving: Sequence[model.Guest],
        tries: int,
    ) -> None:
        self._draft = draft = destinations.draft
        self._state = state = draft.state
        self.search = searching.Search(destinations, tries)
        self._hosts = sorted(
            {u for guest in leaving for u in destinations.hosts_for(guest)}
        )
        self._several_cells = any(
            len(state.nodes[uuid].numa_cells) > 1 for uuid in self._hosts
        )
        self._linked = {
            guest.uuid
            for guest in leaving
            if ((layout := draft.layout(guest)) and layout.cap)
            or 'same_host' in guest.hints
        }
        self._linked.update(*(g.hints.get('same_host', ()) for g in leaving))
        self._homes = {guest.uuid: guest.host for guest in leaving}
        #: Without those that would find no host in an emptied cloud.
        self.leaving = [guest for guest in leaving if self._has_hope(guest)]
        self._dead_ends: set[object] = set()

    def shortest(self, staying: int, extra: int | None) -> list[Made] | None:
        """:param extra: the most moves of bystanders that are of use."""
        if staying >= len(self.leaving) or self._lacks_room(staying):
            return None
        return self.search.shortest(
            lambda: [
                *self._bystanders(),
                *(g for g in self._waiting() if g.uuid in self._linked),
            ],
            lambda: self._pack(self._waiting(), staying),
            0 if self._draft.evacuating else extra,
            is_free=self._is_waiting,
        )

    def _is_waiting(self, guest: model.Guest) -> bool:
        return self._homes.get(guest.uuid) == guest.host

    def _waiting(self) -> list[model.Guest]:
        now = (self._state.guests[guest.uuid] for guest in self.leaving)
        return [guest for guest in now if self._is_waiting(guest)]

    def _bystanders(self) -> Iterator[model.Guest]:
        state = self._state
        for uuid in () if self._draft.evacuating else self._hosts:
            for guest in state.guests_on(state.nodes[uuid]):
                if not self._is_waiting(guest):
                    yield guest

    def _has_hope(self, guest: model.Guest) -> bool:
        draft, state = self._draft, self._state
        with state.trial():
            for other in list(self._bystanders()):
                if draft.actions(other):
                    state.remove(other.uuid)
            return guest.uuid in self._linked or any(
                isinstance(verdict, Option)
                for verdict in draft.judge(guest, self._hosts).values()
            )

    def _lacks_room(self, staying: int) -> bool:
        """Whether the sums alone rule it out."""
        state = self._state
        wanted = collections.defaultdict[str, list[int]](list)
        legacy = any(
            not state.inventory(uuid, orc.PCPU) for uuid in self._hosts
        )
        for guest in self.leaving:
            held = guest.allocations.get(self._draft.host_of(guest).uuid, {})
            for name, amount in held.items():
                # A pinned guest's class of CPU depends on its host, and a
                # disk may be shared.
                if not (
                    (name == orc.VCPU and guests.is_pinned(guest))
                    or (name == orc.PCPU and legacy)
                    or (name == orc.DISK_GB and state.sharing)
                ):
                    wanted[name].append(amount)
        return any(
            sum(sorted(amounts, reverse=True)[staying:])
            > sum(
                max(0, state.free(uuid, name)) + self._given_back(uuid, name)
                for uuid in self._hosts
            )
            for name, amounts in wanted.items()
        )

    def _given_back(self, host: str, name: str) -> int:
        """What guests that may move hold there, and may not need elsewhere."""
        state = self._state
        return sum(
            guest.allocations.get(host, {}).get(name, 0)
            for guest in state.guests_on(state.nodes[host])
            if self._is_waiting(guest)
            or (name in (orc.VCPU, orc.PCPU) and guests.is_pinned(guest))
        )

    def _pack(self, waiting: list[model.Guest], staying: int) -> bool:
        """Move all but ``staying`` of them, and leave the moves made."""
        if len(waiting) <= staying:
            return True
        state = self._state
        key = state.version, staying, frozenset(g.uuid for g in waiting)
        if key in self._dead_ends:
            return False
        options = {
            guest.uuid: self.search.options(guest)
            for guest in state.distinct(waiting)
        }
        choices = [g for g in waiting if g.uuid in options]
        # The order matters only where it decides cells or frees a rack.
        ordered = [g for g in choices if self._minds_order(g)]
        first = min(choices, key=lambda guest: len(options[guest.uuid]))
        if not options[first.uuid] and first.uuid not in self._linked:
            ordered = []
        for guest in ordered or [first]:
            others = [other for other in waiting if other is not guest]
            for option in options[guest.uuid]:
                mark = state.mark()
                if self.search.take(option) and self._pack(others, staying):
                    return True
                state.undo(mark)
            if staying and self._pack(others, staying - 1):
                return True
        self._dead_ends.add(key)
        return False

    def _minds_order(self, guest: model.Guest) -> bool:
        return guest.uuid in self._linked or bool(
            guest.numa_cells and self._several_cells
        )
