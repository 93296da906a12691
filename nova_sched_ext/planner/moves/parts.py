"""Solves a cloud that is too large for one program, a part at a time."""

import abc
from collections.abc import Callable, Iterable, Sequence
import math

from nova_sched_ext.planner.moves import solver
from nova_sched_ext.planner.moves.draft import Draft

#: After this many parts in a row that bring nothing, a pool is left alone.
_MOST_FAILURES = 3


class Counted(solver.Goal):
    """A goal that is a number, to which each part of a cloud can add."""

    count: int

    @abc.abstractmethod
    def reached(self) -> int:
        """How many there are now."""

    def shortfall(self) -> float:
        return max(0, self.count - self.reached())


def improve(
    draft: Draft,
    goal: Counted,
    pools: Iterable[Sequence[str]],
    size: int = solver.MOST_HOSTS,
    *,
    most_parts: float = math.inf,
    quickly: bool = False,
    accept: Callable[[], bool] = lambda: True,
) -> None:
    """Ask each part for an equal share of what the goal still lacks.

    The hosts are dealt out like cards, so that each part has full and empty
    ones.

    :param pools: the UUIDs of each pool's hosts, the most promising first.
    :param size: the most hosts in a part.
    :param accept: whether to keep the moves of the last part.
    """
    parts = [
        (number, hosts[first::step])
        for number, hosts in enumerate(pools)
        for step in [math.ceil(len(hosts) / size)]
        for first in range(step)
    ]
    wanted, failures = goal.count, dict.fromkeys((n for n, _ in parts), 0)
    for done, (pool, hosts) in enumerate(parts):
        before = goal.reached()
        if before >= wanted or done >= most_parts or draft.is_full:
            break
        if failures[pool] >= _MOST_FAILURES:
            continue
        share = math.ceil((wanted - before) / (len(parts) - done))
        goal.count, start = before + share, solver.Start.here(draft)
        solver.improve(draft, goal, start, hosts, quickly=quickly)
        if goal.reached() > before and accept():
            failures[pool] = 0
        else:
            failures[pool] += 1
            draft.state.undo(start.mark)
    goal.count = wanted
