"""A neighbourhood as an integer program.

The variables count the guests that leave and reach each slot. A program with
one *stage* only checks the sums at the end, so its moves may wait for each
other in a circle. In a program with more stages, a guest may use only the room
that earlier stages freed.
"""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
import math
from typing import NamedTuple

from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner.milp import Answer
from nova_sched_ext.planner.milp import Model
from nova_sched_ext.planner.milp import Terms
from nova_sched_ext.planner.neighbourhood import Neighbourhood
from nova_sched_ext.planner.neighbourhood import Slot

#: For one stage: how many guests leave each slot, and how many reach it.
Stage = tuple[collections.Counter[Slot], collections.Counter[Slot]]


class Cut(NamedTuple):
    """What a move that the evaluator refused has taught.

    Without ``blockers``, at most ``most`` guests may reach the ``slots``.
    With them, a guest may do so only if at most ``most`` guests are then in
    the slots of the blockers.
    """

    slots: Sequence[Slot]
    most: int
    blockers: Sequence[Slot] = ()


class Program(Model):
    """:param twice: whether a guest may move in more than one stage."""

    def __init__(
        self, around: Neighbourhood, stages: int = 1, twice: bool = False
    ) -> None:
        super().__init__()
        self.around, self._stages = around, range(stages)
        # A member may move within a rack that is over its group's cap.
        self._free = {
            row: max(0, free)
            if row.resource == capacity_constraints.MEMBERS_IN_RACK
            else free
            for row, free in around.free.items()
        }
        self.on_host = collections.defaultdict[str, list[Slot]](list)
        self.using = collections.defaultdict[
            capacity_constraints.Row, list[Slot]
        ](list)
        for slot in around.slots:
            self.on_host[slot.host].append(slot)
            for row in slot.takes.keys() & around.free.keys():
                self.using[row].append(slot)
        #: What is free once all the movers have left.
        self._room = {
            row: self._free[row]
            + sum(slot.takes[row] * len(slot.guests) for slot in slots)
            for row, slots in self.using.items()
        }
        self._most = {slot: self._most_arrivals(slot) for slot in around.slots}
        #: For each slot, a variable for each stage.
        self._in: dict[Slot, dict[int, int]] = {}
        self._out: dict[Slot, dict[int, int]] = {}
        for slot, most in self._most.items():
            when = self._stages[-1:] if slot.kind.boots else self._stages
            self._in[slot] = {t: self.variable(most) for t in when if most}
            self._out[slot] = {
                t: self.variable(leaving)
                for t in when
                if (leaving := len(slot.guests) + most * (twice and t > 0))
                and not slot.kind.boots
            }
        #: Moves to another cell of the same host, which take two moves.
        self.detours: Terms = []
        self._keep_guests(twice)
        self._keep_sums()
        self._keep_followers()

    def arrivals(
        self,
        slots: Iterable[Slot],
        factor: Callable[[Slot], float] | float = 1,
    ) -> Terms:
        return _terms(self._in, slots, factor, self._stages)

    def departures(
        self,
        slots: Iterable[Slot],
        factor: Callable[[Slot], float] | float = 1,
    ) -> Terms:
        return _terms(self._out, slots, factor, self._stages)

    def change(
        self,
        slots: Sequence[Slot],
        factor: Callable[[Slot], float] | float = 1,
    ) -> Terms:
        """Arrivals less departures."""
        leaving = self.departures(slots, factor)
        return self.arrivals(slots, factor) + negated(leaving)

    def change_in(self, row: capacity_constraints.Row) -> Terms:
        return self.change(self.using[row], _taking(row))

    def most_in(self, slots: Iterable[Slot]) -> int:
        return sum(self._most[slot] for slot in slots)

    def emptied(self, host: str) -> int:
        """A new variable that can be 1 only if every slot there ends empty."""
        empty = self.variable(1)
        rows = collections.Counter[capacity_constraints.Row]()
        for slot in self.on_host[host]:
            present, most = len(slot.guests), self._most[slot]
            self.at_most([*self.arrivals([slot]), (empty, most)], most)
            self.at_least([*self.departures([slot]), (empty, -present)], 0)
            rows.update({row: n * present for row, n in slot.takes.items()})
        # These follow from the above, and let HiGHS see a shortage at once.
        for row, held in rows.items():
            if (
                row.place == host
                and (free := self.around.free.get(row, -1)) >= 0
            ):
                self.at_most(
                    [*self.change_in(row), (empty, free + held)], free
                )
        return empty

    def add_cut(self, cut: Cut) -> None:
        if not cut.blockers:
            self.at_most(self.arrivals(cut.slots), cut.most)
            return
        at_once = len(self._stages) == 1 or cut.slots[0].kind.boots
        slack = self.most_in(cut.blockers)
        excess = sum(len(slot.guests) for slot in cut.blockers) - cut.most
        for t in self._stages:
            entered = self._any(_terms(self._in, cut.slots, 1, [t]))
            come = _terms(self._in, cut.blockers, 1, range(t + 1))
            gone = _terms(self._out, cut.blockers, -1, range(t + at_once))
            self.at_most([*come, *gone, (entered, slack + excess)], slack)

    def stages(self, answer: Answer) -> list[Stage]:
        def counts(
            variables: Mapping[Slot, Mapping[int, int]], stage: int
        ) -> collections.Counter[Slot]:
            return +collections.Counter(
                {
                    slot: int(answer.values[numbers[stage]])
                    for slot, numbers in variables.items()
                    if stage in numbers
                }
            )

        return [
            (counts(self._out, t), counts(self._in, t)) for t in self._stages
        ]

    def _any(self, terms: Terms) -> int:
        """A new variable that must be 1 if any of these is above 0."""
        flag, most = self.variable(1), sum(self.upper[n] for n, _ in terms)
        self.at_most([*terms, (flag, -most)], 0)
        return flag

    def _most_arrivals(self, slot: Slot) -> int:
        if not slot.is_open:
            return 0
        most = math.inf if slot.kind.boots else len(slot.kind.guests)
        for row, amount in slot.takes.items():
            if row in self._room:
                most = min(most, self._room[row] // amount)
        return max(0, int(most))

    def _keep_guests(self, twice: bool) -> None:
        """Each guest that leaves a slot reaches one on another host."""
        for kind in (k for k in self.around.kinds if not k.boots):
            by_host = collections.defaultdict[str, list[Slot]](list)
            for slot in kind.slots:
                by_host[slot.host].append(slot)
            for t in self._stages:
                total = self.variable(len(kind.guests))
                for variables in self._in, self._out:
                    moved = _terms(variables, kind.slots, 1, [t])
                    self.exactly([*moved, (total, -1)], 0)
                for slots in by_host.values():
                    coming = _terms(self._in, slots, 1, [t])
                    going = _terms(self._out, slots, 1, [t])
                    if coming and going and len(slots) > 1:
                        self.detours.append(
                            (self.variable(len(kind.guests)), 1)
                        )
                        others = [(total, -1), *negated(self.detours[-1:])]
                        self.at_most(coming + going + others, 0)
            for slot in kind.slots:
                for t in self._stages[1:] if twice else self._stages[1:][-1:]:
                    gone = _terms(self._out, [slot], 1, range(t + 1))
                    come = _terms(self._in, [slot], -1, range(t * twice))
                    self.at_most(gone + come, len(slot.guests))

    def _keep_sums(self) -> None:
        for row, slots in sorted(self.using.items(), key=lambda p: repr(p[0])):
            free, amount = self._free[row], _taking(row)
            staying = [slot for slot in slots if not slot.kind.boots]
            # A member that moves within its rack does not count twice there.
            at_once = (
                len(self._stages) == 1
                or row.resource == capacity_constraints.MEMBERS_IN_RACK
            )
            checks = [(slots, self._stages[-1], True)]
            if len(self._stages) > 1:
                checks += [(staying, t, at_once) for t in self._stages]
            for among, t, freed_at_once in checks:
                if not (coming := _terms(self._in, among, 1, [t])) and t == 0:
                    continue
                terms = _terms(self._in, among, amount, range(t + 1))
                gone = _terms(
                    self._out, among, amount, range(t + freed_at_once)
                )
                terms += negated(gone)
                if free < 0:
                    # A host may stay over a limit if no guest arrives.
                    terms.append((self._any(coming), -free))
                self.at_most(terms, max(free, 0))

    def _keep_followers(self) -> None:
        """A guest with a ``same_host`` hint must join one that it names."""
        kinds = {kind.guests[0].uuid: kind for kind in self.around.kinds}
        for kind in self.around.kinds:
            named = kind.guests[0].hints.get('same_host', ())
            leaders = [s for u in named if u in kinds for s in kinds[u].slots]
            for slot in kind.slots if leaders else ():
                there = [s for s in leaders if s.host == slot.host]
                most = len(kind.guests)
                self.at_most(
                    self.arrivals([slot]) + self.change(there, -most),
                    most * sum(len(s.guests) for s in there),
                )


def negated(terms: Terms) -> Terms:
    return [(number, -factor) for number, factor in terms]


def _taking(row: capacity_constraints.Row) -> Callable[[Slot], float]:
    return lambda slot: slot.takes[row]


def _terms(
    variables: Mapping[Slot, Mapping[int, int]],
    slots: Iterable[Slot],
    factor: Callable[[Slot], float] | float,
    stages: Sequence[int],
) -> Terms:
    return [
        (number, factor(slot) if callable(factor) else factor)
        for slot in slots
        for stage, number in variables[slot].items()
        if stage in stages
    ]
