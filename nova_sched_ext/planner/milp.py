"""An integer program, which HiGHS solves within a budget of work."""

import collections
from collections.abc import Sequence
import math
from typing import Any, NamedTuple

import highspy
import numpy

#: The usual work of a whole command. A unit is about one verdict on a host.
_WORK = 40_000
#: A rough solution is taken after this much work, if it is within this share
#: of the bound.
_PATIENCE, _ROUGH_GAP = 2000, 0.2
_MOST_NODES = 200

#: A linear expression, as pairs of a variable's number and its factor.
Terms = list[tuple[int, float]]
#: An expression, and its lower and upper bound.
Constraint = tuple[Terms, float, float]


class Budget:
    """The work that a search may still do. It is false once that is spent.

    Work is counted and not timed, so that the same input gives the same plan.

    :param share: the search's work, as a multiple of a command's usual work.
    """

    def __init__(self, share: float = 1) -> None:
        self.left: float = _WORK * share

    def __bool__(self) -> bool:
        return self.left > 0

    def spend(self, work: float) -> None:
        self.left -= work


class Answer(NamedTuple):
    #: Empty if no solution was found.
    values: Sequence[float]
    #: No solution has a lower objective. It is infinite if there is none.
    bound: float

    def of(self, terms: Terms) -> float:
        return sum(self.values[number] * factor for number, factor in terms)


class Model:
    """Variables from 0 up, and linear constraints on them."""

    def __init__(self) -> None:
        self.upper: list[float] = []
        self._whole: list[bool] = []
        self._rows: list[Constraint] = []

    def variable(self, upper: float, whole: bool = True) -> int:
        self.upper.append(upper)
        self._whole.append(whole)
        return len(self.upper) - 1

    def at_most(self, terms: Terms, bound: float) -> None:
        self._rows.append((terms, -math.inf, bound))

    def at_least(self, terms: Terms, bound: float) -> None:
        self._rows.append((terms, bound, math.inf))

    def exactly(self, terms: Terms, value: float) -> None:
        self._rows.append((terms, value, value))

    def minimise(
        self,
        objective: Terms,
        given: Sequence[tuple[Terms, float]],
        budget: Budget,
        gap: float = 1e-6,
        *,
        roughly: bool = False,
        dive_by: Terms | None = None,
    ) -> Answer:
        """An answer whose objective is within ``gap`` of the least, if it can.

        :param given: upper bounds that hold for this one solution.
        :param dive_by: start from a dive, with this added to the objective.
        """
        rows = [*self._rows, *((t, -math.inf, bound) for t, bound in given)]
        if not self.upper:
            possible = all(low <= 0 <= high for _, low, high in rows)
            return Answer([0] * possible, 0 if possible else math.inf)
        lp, start = self._relaxation(rows), None
        size = lp.a_matrix_.start_[-1]
        budget.spend(10 + size / 50)
        if dive_by is not None:
            lp.col_cost_ = self._costs(objective + dive_by)
            start = _dive(lp, numpy.array(self._whole), budget)
        enough = budget.left - _PATIENCE if roughly else -math.inf
        lp.col_cost_ = self._costs(objective)
        lp.integrality_ = [highspy.HighsVarType(int(w)) for w in self._whole]
        highs = _loaded(lp)
        highs.setOptionValue('mip_abs_gap', gap)
        if start:
            highs.setSolution(len(start), list(start), list(start.values()))

        def pay(event: Any) -> None:
            """HiGHS calls this after each round at the root, and each node."""
            so_far = event.data_out
            budget.spend(size / (500 if so_far.mip_node_count else 50))
            is_near = so_far.mip_gap < _ROUGH_GAP
            if not budget or (is_near and budget.left < enough):
                event.interrupt()

        highs.cbMipInterrupt.subscribe(pay)
        highs.run()
        if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
            return Answer((), math.inf)
        info = highs.getInfo()
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        values = highs.getSolution().col_value if found else []
        return Answer(list(map(round, values)), info.mip_dual_bound)

    def _costs(self, terms: Terms) -> list[float]:
        summed = _summed(terms)
        return [summed.get(number, 0) for number in range(len(self.upper))]

    def _relaxation(self, rows: Sequence[Constraint]) -> Any:
        starts, columns, factors = [0], list[int](), list[float]()
        for terms, _, _ in rows:
            summed = _summed(terms)
            columns += summed.keys()
            factors += summed.values()
            starts.append(len(columns))
        lp = highspy.HighsLp()
        lp.num_col_, lp.num_row_ = len(self.upper), len(rows)
        lp.col_lower_, lp.col_upper_ = [0] * len(self.upper), self.upper
        lp.row_lower_ = [low for _, low, _ in rows]
        lp.row_upper_ = [high for _, _, high in rows]
        matrix = lp.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_, matrix.index_, matrix.value_ = starts, columns, factors
        return lp


def _loaded(lp: Any) -> Any:
    highs = highspy.Highs()
    highs.setOptionValue('output_flag', False)
    # With one thread and a limit on nodes instead of seconds, the same input
    # gives the same answer.
    highs.setOptionValue('threads', 1)
    highs.setOptionValue('mip_max_nodes', _MOST_NODES)
    highs.setOptionValue('mip_rel_gap', 0)
    # Strong branching takes most of the time, and finds no better plans.
    highs.setOptionValue('mip_pscost_minreliable', 0)
    highs.passModel(lp)
    return highs


def _dive(lp: Any, whole: Any, budget: Budget) -> dict[int, float]:
    """Values to start from: the relaxation, rounded one variable at a time.

    Large guests are rounded first, while small ones can still fill the gaps.
    HiGHS does not know of that order, and fails to pack full hosts without it.
    At a dead end only the larger guests get values, and HiGHS does the rest.
    """
    highs, factors = _loaded(lp), numpy.abs(lp.a_matrix_.value_)
    sizes = numpy.zeros(lp.num_col_)
    numpy.maximum.at(sizes, lp.a_matrix_.index_, factors)
    bounds = list(zip(lp.col_lower_, lp.col_upper_, strict=True))

    def solved(number: int, low: float, high: float) -> float:
        budget.spend(1 + len(factors) / 5000)
        highs.changeColBounds(number, low, high)
        highs.run()
        is_optimal = (
            highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        )
        return highs.getObjectiveValue() if is_optimal else math.inf

    objective, settled = solved(0, *bounds[0]), {}
    while objective < math.inf:
        values = numpy.array(highs.getSolution().col_value)
        error = abs(values - values.round()) * whole
        size = sizes[error > 1e-6].max(initial=-1)
        larger = numpy.flatnonzero(whole & (sizes > 2 * size))
        settled = dict(zip(larger, values[larger].round(), strict=True))
        if size < 0 or not budget:
            break
        number = int((error * (sizes == size)).argmax())
        (low, high), down = bounds[number], math.floor(values[number])
        near, far = (low, down), (down + 1, high)
        if values[number] - down > 0.5:
            near, far = far, near
        before, objective = objective, solved(number, *near)
        bounds[number] = near
        if objective > before + 0.01:
            if (other := solved(number, *far)) < objective:
                objective, bounds[number] = other, far
            else:
                solved(number, *near)
    return settled


def _summed(terms: Terms) -> dict[int, float]:
    summed = collections.defaultdict[int, float](float)
    for number, factor in terms:
        summed[number] += factor
    return {number: factor for number, factor in summed.items() if factor}
