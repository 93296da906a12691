"""Move guests so that some more of one flavor can boot."""

from collections.abc import Callable, Hashable, Iterable, Iterator

import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.evaluator.verdicts import Stop
from nova_sched_ext.planner.moves import bystanders
from nova_sched_ext.planner.moves import cautions
from nova_sched_ext.planner.moves import refusals
from nova_sched_ext.planner.moves import search
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Option
from nova_sched_ext.planner.room import boots
from nova_sched_ext.planner.room import counting
from nova_sched_ext.planner.room import departures
from nova_sched_ext.scheduler import candidates

_TRIES = 20_000
#: Of the guests that can boot, and of those that cannot.
_MOST_LISTED = 1000


def run(
    destinations: Destinations,
    flavor: model.Flavor,
    count: int = 1,
    zone: str | None = None,
    project: str | None = None,
) -> tuple[plan.Plan, list[model.Guest]]:
    """The plan, and the guests that can boot after it."""
    draft = destinations.draft
    zone = zone or boots.default_zone(draft.state)

    def wanted(first: int, last: int) -> list[model.Guest]:
        numbers = range(first, last + 1)[:_MOST_LISTED]
        return [boots.guest(flavor, zone, project, n) for n in numbers]

    (guest,) = wanted(1, 1)
    fits, code, counts = 0, cautions.NOT_JUDGED, dict[str, int]()
    if not cautions.cannot_judge(draft.state, guest):
        room = _Room(destinations, guest)
        least = room.least_moves(count)
        search.shorten(
            destinations,
            list(draft.state.nodes) if least else None,
            lambda: room.grow_to(count),
            lambda: room.total() >= count,
            _TRIES,
            least=least,
        ).note_if_unfinished()
        fits = min(count, room.total())
        code, counts = refusals.sum_up(room.stops())
    if fits < count:
        draft.notes.append(f'{fits} of the {count} can boot afterwards.')
        code = refusals.MAX_MOVES if draft.is_full else code
    unplaced = [
        plan.Unplaced(guest.uuid, guest.name, code, None, counts)
        for guest in wanted(fits + 1, count)
    ]
    return plans.finish(draft, 'make-room', unplaced), wanted(1, fits)


class _Room:
    def __init__(self, destinations: Destinations, guest: model.Guest) -> None:
        self._destinations = destinations
        self._state = state = destinations.draft.state
        self._question = destinations.draft.evaluator.ask(guest)
        self._hosts = boots.hosts(state, guest)
        self._known: dict[Hashable, counting.Room] = {}

    def total(self) -> int:
        return sum(room.guests for room in self._rooms(self._hosts).values())

    def stops(self) -> list[Stop]:
        return [room.stop for room in self._rooms(self._hosts).values()]

    def least_moves(self, count: int) -> Callable[[], int] | None:
        """None if the cloud is too large to search, or no moves could do."""
        state, draft = self._state, self._destinations.draft
        if len(state.nodes) > search.MOST_HOSTS:
            return None
        free = sum(max(0, state.free(u, orc.MEMORY_MB)) for u in state.nodes)
        with state.trial():
            for guest, _ in state.placed:
                if draft.actions(guest):
                    state.remove(guest.uuid)
            needs = {
                fit.host: candidates.held_on(fit.candidate, fit.host)
                for fit in self._question.fitting()
            }
            if self.total() < count:
                return None
        memory = min(need.get(orc.MEMORY_MB, 0) for need in needs.values())
        if free < count * memory:
            return None
        return departures.Bound(state, needs, count).least

    def grow_to(self, count: int) -> bool:
        draft, state = self._destinations.draft, self._state
        rooms = self._rooms(self._hosts)
        total = sum(room.guests for room in rooms.values())
        # A host on which no room could be made is not tried again.
        hopeless: set[str] = set()
        while total < count and not draft.is_full:
            draft.progress('Making room', total, count)
            mark, seen = state.mark(), len(state.changed_hosts)
            if not self._gain_one(rooms, hopeless):
                break
            changed = set(state.changed_hosts[seen:]) & rooms.keys()
            rooms |= self._rooms(self._hosts if self._coupled() else changed)
            before, total = total, sum(r.guests for r in rooms.values())
            if total <= before:
                state.undo(mark)
                return False
        return total >= count

    def _gain_one(
        self, rooms: dict[str, counting.Room], hopeless: set[str]
    ) -> bool:
        by_load = self._destinations.draft.by_load
        entries = sorted(e for pool in by_load.racks for e in by_load.of(pool))
        gained: set[str] = set()
        tried = []

        def hosts() -> Iterator[str]:
            for _, _, uuid in entries:
                room = rooms.get(uuid)
                if (
                    room
                    and uuid not in hopeless
                    and bystanders.may_pass(room.stop)
                ):
                    tried.append(uuid)
                    yield uuid

        def has_more(uuid: str) -> bool:
            if self._guests(uuid) > rooms[uuid].guests:
                gained.add(uuid)
                return True
            return False

        cleared = bystanders.clear_one(
            self._destinations, hosts(), has_more, self._harmless_options
        )
        hopeless.update(set(tried) - gained)
        return cleared is not None

    def _harmless_options(self, guest: model.Guest) -> Iterator[Option]:
        """Those that cost the destination none of its room for the flavor."""
        for option in self._destinations.emptiest(guest):
            host = option.fit.host
            if before := self._guests(host):
                with self._state.trial():
                    option.question.place(option.fit)
                    if self._guests(host) < before:
                        continue
            yield option

    def _guests(self, host: str) -> int:
        if host not in self._hosts:
            return 0
        return self._rooms([host])[host].guests

    def _coupled(self) -> bool:
        loaded = self._question.shape.loaded
        return bool(self._state.sharing) or loaded.spans_hosts

    def _rooms(self, hosts: Iterable[str]) -> dict[str, counting.Room]:
        if self._coupled():
            return counting.count(self._question, hosts)
        versions, known = self._state.versions, self._known
        keys = {uuid: (uuid, versions[uuid]) for uuid in hosts}
        new = [uuid for uuid, key in keys.items() if key not in known]
        for uuid, room in counting.count(self._question, new).items():
            known[keys[uuid]] = room
        return {uuid: known[key] for uuid, key in keys.items()}
