"""Improves a plan: HiGHS proposes moves, and the evaluator decides."""

from collections.abc import Sequence
import functools
import math

from nova_sched_ext.planner import draft as drafts
from nova_sched_ext.planner.formulation import Cut
from nova_sched_ext.planner.formulation import Program
from nova_sched_ext.planner.goal import Cost
from nova_sched_ext.planner.goal import Goal
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.goal import cost
from nova_sched_ext.planner.milp import Answer
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.planner.neighbourhood import Neighbourhood
from nova_sched_ext.planner.ordering import Ordering

#: With up to this many slots, a program can have many stages.
_FEW_SLOTS = 120
#: The numbers of stages to try in turn, with few slots and with more. Only in
#: the longest program may a guest move twice.
_STAGES, _FEW_STAGES = (1, 4, 6), (1, 2)
#: How often HiGHS is asked again for each number of stages.
_ROUNDS = 24
#: A plan may be longer than the shortest by this share of the guests in play.
_GAP = 0.005


def solve(
    goal: Goal,
    start: Start,
    hosts: Sequence[str],
    movers: Sequence[str],
    budget: Budget,
    enough: float = 0,
) -> bool:
    """Replace the moves since ``start`` if HiGHS finds better ones.

    :param hosts: the UUIDs of the hosts that may take guests.
    :param movers: the UUIDs of the guests that may move.
    :param enough: a shortfall below which it need not go.
    :returns: whether it is proven that these hosts allow no shorter plan.
    """
    draft, state = goal.draft, goal.draft.state
    best, moves = cost(goal, start), draft.moves[start.moves :]
    state.undo(start.mark)
    guests = [state.guests[uuid] for uuid in dict.fromkeys(movers)]
    around = Neighbourhood(draft, hosts, guests, goal.boot, goal.allows)
    search = _Search(around, goal, best, moves, budget, enough)
    search.run()
    budget.spend(len(around.kinds) * len(hosts))
    draft.replay(search.moves)
    return search.is_proven and around.is_exact


class _Search:
    def __init__(
        self,
        around: Neighbourhood,
        goal: Goal,
        best: Cost,
        moves: Sequence[drafts.Made],
        budget: Budget,
        enough: float,
    ) -> None:
        self._budget, self._enough = budget, enough
        self._around, self._draft, self._goal = around, around.draft, goal
        self._start = Start.here(self._draft)
        self._best, self.moves = best, moves
        self._cuts: list[Cut] = []
        self._slots = [s for s in around.slots if not s.kind.boots]
        movers = [u for s in self._slots for u in s.guests]
        self._is_small = len(around.slots) <= _FEW_SLOTS
        #: One stop weighs more than all the moves that a plan could have.
        self._stop = 1 + 3 * len(movers)
        self._gap = _GAP * len(movers)
        #: No plan that reaches the goal has a lower ``_price``.
        self._bound = 0.0
        self._is_proposed = False

    @property
    def is_proven(self) -> bool:
        return (
            not (self._best.shortfall or self._enough)
            and self._price() < self._bound + 0.999
        )

    def run(self) -> None:
        stages: Sequence[int] = _STAGES if self._is_small else _FEW_STAGES
        any(self._rounds(n, False) for n in stages)
        required = self._draft.required
        # Nothing is to gain if the weighers placed only guests that must move.
        if not self._draft.evacuating and (
            self._is_proposed
            or any(made.before.uuid not in required for made in self.moves)
        ):
            if self._is_small:
                any(self._rounds(n, True) for n in stages)
            elif self.is_proven and self._gap < 1:
                self._rounds(1, True)

    def _price(self) -> int:
        return self._best.stops * self._stop + self._best.moves

    def _rounds(self, stages: int, by_size: bool) -> bool:
        """Returns False if a program with more stages might do better."""
        guesses: list[Cut] = []
        for _ in range(_ROUNDS):
            if not self._budget:
                return True
            program = Program(self._around, stages, stages == _STAGES[-1])
            for cut in self._cuts + guesses:
                program.add_cut(cut)
            is_relaxed = stages == 1 and not (self._cuts or guesses)
            if not is_relaxed:
                program.at_most(program.detours, 0)
            answer, shortfall = self._propose(program, by_size, is_relaxed)
            if not answer.values:
                return stages == 1 and not guesses
            with self._draft.state.trial():
                ordering = Ordering(self._around)
                ordering.follow(program.stages(answer))
                if self._keep_if_better(shortfall):
                    return stages == 1 or not self._is_small or by_size
                cuts, stuck = ordering.cuts(), ordering.stuck()
                if not self._is_small and (detours := ordering.take_detours()):
                    is_reached = self._keep_if_better(shortfall)
                    if is_reached and (self._enough or detours < self._gap):
                        return True
                self._cuts += cuts
                if not cuts:
                    if not stuck:
                        return True
                    if self._is_small and stages == 1:
                        return False
                    guesses += stuck
        return False

    def _keep_if_better(self, promised: float) -> bool:
        """Returns whether the draft has come as near as the proposal did."""
        found = cost(self._goal, self._start)
        if found.shortfall == math.inf:
            return False
        # A plan that falls short is of use only for what it gains.
        is_gain = found.shortfall < self._best.shortfall
        if found <= self._best and (is_gain or found.shortfall <= promised):
            self._is_proposed, self._best = True, found
            self.moves = self._draft.moves[self._start.moves :]
        return found.shortfall <= promised

    def _propose(
        self, program: Program, by_size: bool, is_relaxed: bool
    ) -> tuple[Answer, float]:
        """A solution that beats the best plan so far, and its shortfall."""
        draft, best, budget = self._draft, self._best, self._budget
        short, constant = self._goal.shortfall_in(program)
        moves = program.arrivals(self._slots) + program.detours
        stops = program.arrivals(s for s in self._slots if s.stops)
        price = moves + [(number, self._stop) for number, _ in stops]
        allowed = [(moves, draft.limits.most_moves - self._start.moves)]
        size = program.arrivals(
            self._slots,
            lambda s: draft.size_mb(s.kind.guests[0]) / 1024 + s.dislike / 64,
        )
        if by_size:
            if best.shortfall and not short:
                return Answer((), math.inf), best.shortfall
            allowed += [
                (short, best.shortfall - constant),
                (price, self._price()),
            ]
            return program.minimise(size, allowed, budget), best.shortfall

        # A dive pays off only until the first proposal has been of use.
        tie_break, dives = None, not (self._is_small or self._is_proposed)
        if dives:
            # For any one guest, it weighs much less than a move.
            most = 100 * max((factor for _, factor in size), default=1)
            tie_break = [(number, factor / most) for number, factor in size]
        minimise = functools.partial(
            program.minimise, budget=budget, roughly=not self._is_small
        )

        def cheapest(shortfall: float) -> Answer:
            given = [*allowed, (short, shortfall - constant)]
            if shortfall >= best.shortfall:
                given.append((price, self._price() - 1))
            return minimise(price, given, gap=self._gap, dive_by=tie_break)

        answer = cheapest(self._enough)
        if is_relaxed:
            reached = math.inf if best.shortfall else self._price()
            self._bound = min(answer.bound, reached)
        is_whole = len(self._around.hosts) == len(self._goal.hosts)
        if self._goal.all_or_nothing and is_whole:
            return answer, self._enough
        if answer.values or not (best.shortfall and short):
            return answer, self._enough
        nearest = minimise(short, allowed, dive_by=[] if dives else None)
        if not nearest.values:
            return nearest, math.inf
        shortfall = min(best.shortfall, nearest.of(short) + constant)
        answer = cheapest(shortfall)
        if not answer.values and shortfall < best.shortfall:
            answer = nearest
        return answer, shortfall
