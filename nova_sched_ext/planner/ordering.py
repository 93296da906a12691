"""Makes the moves that the solver proposes, in an order that works.

The evaluator judges each real guest at its turn, and nova picks its NUMA
cells. What they refuse goes back to the solver as cuts.
"""

import collections
from collections.abc import Iterator, Sequence
import contextlib
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator.screen import Screen
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.formulation import Cut
from nova_sched_ext.planner.formulation import Stage
from nova_sched_ext.planner.neighbourhood import Kind
from nova_sched_ext.planner.neighbourhood import Neighbourhood
from nova_sched_ext.planner.neighbourhood import Slot


class Ordering:
    def __init__(self, around: Neighbourhood) -> None:
        self._around, self._draft = around, around.draft
        self._state = around.draft.state
        self._guests = {slot: list(slot.guests) for slot in around.slots}
        self._arrived = collections.Counter[Slot]()
        self._leaving = collections.Counter[Slot]()
        self._coming = collections.Counter[Slot]()
        #: The slots for which nova picked other cells, with the number of
        #: guests that had arrived as proposed.
        self._astray: dict[Slot, int] = {}
        self._screens: dict[Kind, Screen] = {}
        self._ready: dict[tuple[Slot, int], bool] = {}

    def follow(self, stages: Sequence[Stage]) -> None:
        """Make as many of the moves as possible."""
        for leaving, coming in stages:
            self._leaving += leaving
            self._coming += coming
            self._go_on()

    def take_detours(self) -> int:
        """Break each circle of waiting moves, by parking a guest elsewhere.

        Returns how many guests were parked.
        """
        parked: list[Slot] = []
        while slot := self._park(parked):
            parked.append(slot)
            self._go_on()
        return len(parked)

    def _go_on(self) -> None:
        while self._move(as_proposed=True) or self._move(as_proposed=False):
            pass

    def _park(self, parked: Sequence[Slot]) -> Slot | None:
        """Move the largest guest that is in the way to any host with room."""
        awaited = {s.host for s in +self._coming if not s.kind.boots}
        sources = [s for s in +self._leaving if s not in parked]
        for source in sorted(sources, key=_size, reverse=True):
            if source.host not in awaited or not self._guests[source]:
                continue
            for slot in source.kind.slots:
                if (
                    slot.is_open
                    and not slot.stops
                    and self._may_fit(slot)
                    and self._take(slot, source, True)
                ):
                    # It is to leave again, and was not one of those awaited.
                    self._coming[slot] += 1
                    self._leaving[slot] += 1
                    return slot
        return None

    def cuts(self) -> list[Cut]:
        """What went wrong, for an ordering that fell short."""
        cuts = [Cut([slot], count) for slot, count in self._astray.items()]
        astray = {slot.host for slot in self._astray}
        with self._state.trial():
            for slot, count in self._coming.items():
                if slot.kind.boots and slot.host not in astray:
                    self._boot(slot, count)
            for slot in +self._coming:
                if slot.host not in astray and not self._lacks_room(slot):
                    cuts += self._refusal(slot)
        return cuts

    def stuck(self) -> list[Cut]:
        """Cuts that forbid one of the moves that wait for each other."""
        waiting = [s for s in +self._coming if not s.kind.boots]
        waiting.sort(key=lambda slot: slot.kind.required)
        return [Cut([slot], self._arrived[slot]) for slot in waiting[:1]]

    def _move(self, as_proposed: bool) -> bool:
        waiting = [s for s in +self._coming if not s.kind.boots]
        is_ready = self._is_ready if as_proposed else self._may_fit
        ready = [s for s in waiting if is_ready(s)]
        blocked = {slot.host for slot in set(waiting).difference(ready)}
        # A departure changes the cell that nova picks, so a host first takes
        # the guests that are ready to come.
        urgency = collections.Counter(slot.host for slot in ready)
        urgency.subtract(blocked)
        pairs = [
            (slot, each) for slot in ready for each in self._sources(slot)
        ]
        pairs.sort(key=lambda pair: (urgency[pair[1].host], -_size(pair[0])))
        return any(self._take(*pair, as_proposed) for pair in pairs)

    def _sources(self, slot: Slot) -> list[Slot]:
        """Those whose choice leaves the kind's other moves possible."""
        busy = collections.Counter[str]()
        sources = []
        for each in slot.kind.slots:
            leaving = self._leaving.get(each, 0)
            if moves := leaving + self._coming.get(each, 0):
                busy[each.host] += moves
            if leaving and self._guests[each] and each.host != slot.host:
                sources.append(each)
        # A host that is in every remaining move must be in this one.
        total = busy.total()
        forced = {host for host, n in busy.items() if 2 * n >= total}
        return [s for s in sources if forced <= {s.host, slot.host}] or sources

    def _options(self, slot: Slot, source: Slot) -> Iterator[Option]:
        # Only another package's rule tells the guests of one slot apart.
        most = 1 if self._around.is_exact else None
        for uuid in self._guests[source][:most]:
            guest = self._state.guests[uuid]
            if option := self._draft.option(guest, slot.host):
                yield option

    def _may_fit(self, slot: Slot) -> bool:
        """False if the host's sums rule it out, which is quick to see."""
        if slot.kind not in self._screens:
            question = self._draft.question(slot.kind.guests[0])
            assert question
            self._screens[slot.kind] = question.screen
        row = self._state.positions[slot.host]
        return bool(self._screens[slot.kind].hopeful()[row])

    def _is_ready(self, slot: Slot) -> bool:
        key = slot, self._state.versions[slot.host]
        if key not in self._ready:
            self._ready[key] = self._may_fit(slot) and any(
                _is_as_proposed(option, slot)
                for source in self._sources(slot)[:1]
                for option in self._options(slot, source)
            )
        return self._ready[key]

    def _take(self, slot: Slot, source: Slot, as_proposed: bool) -> bool:
        for option in self._options(slot, source):
            if self._draft.take(option):
                if not as_proposed and not _is_as_proposed(option, slot):
                    self._astray.setdefault(slot, self._arrived[slot])
                self._guests[source].remove(option.question.guest.uuid)
                self._guests[slot].append(option.question.guest.uuid)
                self._leaving[source] -= 1
                self._coming[slot] -= 1
                self._arrived[slot] += 1
                return True
        return False

    def _boot(self, slot: Slot, count: int) -> None:
        for _ in range(count):
            uuid = f'{self._state.mark():032x}'
            guest = dataclasses.replace(slot.kind.guests[0], uuid=uuid)
            question = self._draft.evaluator.ask(guest)
            fit = question.verdicts([slot.host])[slot.host]
            if not isinstance(fit, Fit) or not isinstance(
                question.place(fit), model.Guest
            ):
                return
            self._guests[slot].append(uuid)
            self._coming[slot] -= 1
            self._arrived[slot] += 1

    def _lacks_room(self, slot: Slot) -> bool:
        """Whether the guest merely waits for another that could not leave."""
        rows = {
            row
            for each in +self._leaving
            for row in each.takes.keys() & slot.takes.keys()
            if each.host == slot.host
            or row.resource == capacity_constraints.MEMBERS_IN_RACK
        }
        return bool(rows)

    def _refusal(self, slot: Slot) -> list[Cut]:
        """Find the guests without which the host would take this one."""
        state, guest = self._state, slot.kind.guests[0]
        if not slot.kind.boots:
            if not (sources := self._sources(slot)):
                return []
            guest = state.guests[self._guests[sources[0]][0]]

        def fits() -> bool:
            if not slot.kind.boots:
                return bool(self._draft.option(guest, slot.host))
            found = self._draft.evaluator.ask(guest).verdicts([slot.host])
            return isinstance(found[slot.host], Fit)

        here = [s for s in self._around.slots if s.host == slot.host]
        present = [(s, uuid) for s in here for uuid in self._guests[s]]
        same = [each for each in here if each.kind is slot.kind]
        arrived = sum(self._arrived[each] for each in same)
        blockers = []
        with state.trial():
            for each, uuid in present:
                mark = state.mark()
                state.remove(uuid)
                if fits():
                    state.undo(mark)
                    blockers.append(each)
        if not blockers:
            return [Cut(same, arrived)]
        # If every guest is in the way, the limit is probably on their number.
        among = here if len(blockers) == len(present) > 1 else blockers
        among = list(dict.fromkeys(among))
        return [Cut(same, len(blockers) - (slot not in among), among)]


def _is_as_proposed(option: Option, slot: Slot) -> bool:
    with contextlib.suppress(resource_claim.Refused):
        cells, _ = option.question.shape.claim(option.fit)
        return not slot.cells or slot.cells == {cell.id for cell in cells}
    return False


def _size(slot: Slot) -> int:
    flavor = slot.kind.guests[0].flavor
    return flavor.vcpus * flavor.memory_mb
