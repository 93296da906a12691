"""Improves a plan: HiGHS proposes moves, and the evaluator decides."""

import abc
import collections
from collections.abc import Callable, Sequence
import math
from typing import NamedTuple

from nova_sched_ext.cloud import model
from nova_sched_ext.planner import draft as drafts
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.milp import Answer
from nova_sched_ext.planner.milp import Cut
from nova_sched_ext.planner.milp import Program
from nova_sched_ext.planner.milp import Terms
from nova_sched_ext.planner.neighbourhood import Neighbourhood
from nova_sched_ext.planner.ordering import Ordering

#: The most hosts in a neighbourhood whose own guests may move.
MOST_HOSTS = 64
#: With up to this many slots, a neighbourhood gets the most effort.
_FEW_SLOTS = 120
#: Only in a program with this many stages may a guest move twice.
_TWICE_FROM = 6
_MOST_MERGED_ALONE = 12


class _Effort(NamedTuple):
    """Counted in steps and not in seconds, so that results repeat."""

    #: The numbers of stages of the programs to try, in this order.
    stages: Sequence[int]
    #: How often HiGHS is asked for each of those, and its limit on nodes.
    rounds: int
    nodes: int


#: The effort for the fewest moves, and then that for the fewest bytes.
_SMALL = _Effort((1, 4, 6), 24, 200), _Effort((1, 4, 6), 24, 200)
_LARGE = _Effort((1, 2), 24, 200), _Effort((1,), 4, 1)
_QUICK = _Effort((1,), 1, 1), _Effort((), 0, 0)


class Goal(abc.ABC):
    """What a plan is for, said once to the evaluator and once to HiGHS."""

    #: A new guest, if the goal is to make room for some like it.
    boot: model.Guest | None = None

    @abc.abstractmethod
    def shortfall(self) -> float:
        """How far the State is from the goal. It is 0 once that is reached."""

    @abc.abstractmethod
    def shortfall_in(self, program: Program) -> tuple[Terms, int]:
        """The same as terms and a constant. It may add to the program."""

    def allows(self, guest: model.Guest, host: str) -> bool:
        return True


class Start(NamedTuple):
    """The point in a draft from which a plan may be replaced."""

    mark: int
    moves: int

    @classmethod
    def here(cls, draft: Draft) -> 'Start':
        return cls(draft.state.mark(), len(draft.moves))


class Cost(NamedTuple):
    """Of two plans, the one with the lower tuple is the better."""

    shortfall: float
    stops: int
    moves: int
    second_moves: int
    copied_mb: int


def cost(draft: Draft, goal: Goal, start: Start) -> Cost:
    moves = draft.moves[start.moves :]
    return Cost(
        goal.shortfall(),
        sum(drafts.stops(made.before, made.action) for made in moves),
        len(moves),
        len(moves) - len({made.before.uuid for made in moves}),
        sum(draft.size_mb(made.before) for made in moves),
    )


def improve(
    draft: Draft,
    goal: Goal,
    start: Start,
    hosts: Sequence[str],
    movers: Sequence[model.Guest] = (),
    *,
    bystanders: bool = True,
    again: bool = False,
    quickly: bool = False,
) -> bool:
    """Replace the moves since ``start`` if the solver finds better ones.

    :param hosts: the UUIDs of the hosts that may take guests.
    :param movers: the guests of other hosts that may move, as at the start.
    :param bystanders: whether the guests of ``hosts`` may move.
    :param again: whether that includes those that moved before the start.
    :param quickly: spend little on a goal that is known to be out of reach.
    :returns: whether it is proven that these hosts allow no shorter plan.
    """
    state = draft.state
    best, moves = cost(draft, goal, start), draft.moves[start.moves :]
    state.undo(start.mark)
    moved = {made.before.uuid for made in draft.moves if not again}
    others = [
        guest
        for uuid in (hosts if bystanders else ())
        for guest in state.guests_on(state.nodes[uuid])
        if guest.uuid not in moved
    ]
    movers = list({g.uuid: g for g in (*movers, *others)}.values())
    around = Neighbourhood(draft, hosts, movers, goal.boot, goal.allows)
    search = _Search(around, goal, best, moves)
    search.run(quickly)
    draft.replay(search.moves)
    if search.was_refused and 0 < goal.shortfall() < best.shortfall:
        # No proposal could be followed to its end. Go on from the best.
        rest = [g for g in movers if state.guests[g.uuid] is g]
        improve(
            draft,
            goal,
            Start.here(draft),
            hosts,
            rest,
            bystanders=bystanders,
            quickly=quickly,
        )
        return False
    return search.is_proven and around.is_exact


def without_second_moves(
    draft: Draft, start: Start, is_as_good: Callable[[], bool]
) -> None:
    """Send each guest straight to its last host, wherever that works."""
    moves = draft.moves[start.moves :]
    counts = collections.Counter(made.before.uuid for made in moves)
    if not (twice := [uuid for uuid, count in counts.items() if count > 1]):
        return
    draft.state.undo(start.mark)
    homes = {uuid: draft.state.guests[uuid].host for uuid in counts}
    for merged in [
        set(twice),
        *({uuid} for uuid in twice[:_MOST_MERGED_ALONE]),
    ]:
        last = {m.before.uuid: m for m in moves if m.before.uuid in merged}
        waiting = [
            made
            for made in moves
            if (uuid := made.before.uuid) not in last
            or (made is last[uuid] and made.after.host != homes[uuid])
        ]
        with draft.state.trial():
            # Each pass makes the moves for which there is room by now.
            before = None
            while len(waiting) != before:
                before = len(waiting)
                waiting = [made for made in waiting if not draft.repeat(made)]
            if not waiting and is_as_good():
                moves = draft.moves[start.moves :]
        if len(moves) == len({made.before.uuid for made in moves}):
            break
    draft.replay(moves)


class _Search:
    def __init__(
        self,
        around: Neighbourhood,
        goal: Goal,
        best: Cost,
        moves: Sequence[drafts.Made],
    ) -> None:
        self._around, self._draft, self._goal = around, around.draft, goal
        self._start = Start.here(self._draft)
        self._best, self.moves = best, moves
        self._cuts: list[Cut] = []
        self._slots = [s for s in around.slots if not s.kind.boots]
        self._is_small = len(around.slots) <= _FEW_SLOTS
        #: One stop weighs more than all the moves that a plan could have.
        self._stop = 1 + 3 * sum(len(slot.guests) for slot in self._slots)
        #: No plan that reaches the goal has a lower ``_price``.
        self._bound = 0.0
        self._is_proposed = False
        #: Whether some proposal could not be followed.
        self.was_refused = False

    @property
    def is_proven(self) -> bool:
        return not self._best.shortfall and self._price() < self._bound + 0.999

    def run(self, quickly: bool) -> None:
        large = _QUICK if quickly else _LARGE
        for_moves, for_bytes = _SMALL if self._is_small else large
        any(self._rounds(for_moves, n, False) for n in for_moves.stages)
        moved = {made.before.uuid for made in self.moves}
        # Nothing is to gain if the weighers placed only guests that must move.
        if self._is_proposed or any(
            u not in self._draft.required for u in moved
        ):
            any(self._rounds(for_bytes, n, True) for n in for_bytes.stages)

    def _price(self) -> int:
        return self._best.stops * self._stop + self._best.moves

    def _rounds(self, effort: _Effort, stages: int, by_size: bool) -> bool:
        """Returns False if a program with more stages might do better."""
        guesses: list[Cut] = []
        for done in range(effort.rounds):
            self._draft.progress('Solving', done, 0)
            program = Program(self._around, stages, stages >= _TWICE_FROM)
            for cut in self._cuts + guesses:
                program.add_cut(cut)
            is_relaxed = stages == 1 and not (self._cuts or guesses)
            if not is_relaxed:
                program.at_most(program.detours, 0)
            answer, shortfall = self._propose(
                program, effort.nodes, by_size, is_relaxed
            )
            if not answer.values:
                return stages == 1 and not guesses
            with self._draft.state.trial():
                ordering = Ordering(self._around)
                ordering.follow(program.stages(answer))
                found = cost(self._draft, self._goal, self._start)
                # A plan that falls short is of use only for what it gains.
                is_gain = found.shortfall < self._best.shortfall
                if found <= self._best and (
                    is_gain or found.shortfall <= shortfall
                ):
                    self._is_proposed = True
                    self._best = found
                    self.moves = self._draft.moves[self._start.moves :]
                if found.shortfall <= shortfall:
                    return stages == 1 or not self._is_small or by_size
                self.was_refused = True
                cuts = ordering.cuts()
                self._cuts += cuts
                if not cuts:
                    if not (stuck := ordering.stuck()):
                        return True
                    if self._is_small and stages == 1:
                        return False
                    guesses += stuck
        return False

    def _propose(
        self, program: Program, nodes: int, by_size: bool, is_relaxed: bool
    ) -> tuple[Answer, float]:
        """A solution that beats the best plan so far, and its shortfall."""
        draft, best = self._draft, self._best
        short, constant = self._goal.shortfall_in(program)
        moves = program.arrivals(self._slots) + program.detours
        stops = program.arrivals(s for s in self._slots if s.stops)
        price = moves + [(number, self._stop) for number, _ in stops]
        allowed = [(moves, draft.limits.most_moves - self._start.moves)]
        if by_size:
            size = program.arrivals(
                self._slots,
                lambda s: (
                    draft.size_mb(s.kind.guests[0]) / 1024 + s.dislike / 64
                ),
            )
            if best.shortfall and not short:
                return Answer((), math.inf), best.shortfall
            allowed += [
                (short, best.shortfall - constant),
                (price, self._price()),
            ]
            return program.minimise(size, nodes, allowed), best.shortfall

        def cheapest(shortfall: float) -> Answer:
            given = [*allowed, (short, shortfall - constant)]
            if shortfall >= best.shortfall:
                given.append((price, self._price() - 1))
            return program.minimise(price, nodes, given)

        answer = cheapest(0)
        if is_relaxed:
            reached = math.inf if best.shortfall else self._price()
            self._bound = min(answer.bound, reached)
        if answer.values or not (best.shortfall and short):
            return answer, 0
        nearest = program.minimise(short, nodes, allowed)
        if not nearest.values:
            return nearest, math.inf
        shortfall = min(best.shortfall, nearest.of(short) + constant)
        answer = cheapest(shortfall)
        if not answer.values and shortfall < best.shortfall:
            answer = nearest
        return answer, shortfall
