"""Solves a cloud that is too large for one program, a part at a time."""

import abc
from collections.abc import Callable, Collection, Sequence
import math

from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import solver
from nova_sched_ext.planner.draft import Draft

#: After this many parts in a row that bring nothing, a pool is left alone.
_MOST_FAILURES = 3
#: If one part can hold the hosts with this share of the room, it comes first.
_NEARLY_ALL = 0.9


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
    pools: Collection[Sequence[str]],
    size: int = solver.MOST_HOSTS,
    *,
    most_parts: float = math.inf,
    quickly: bool = False,
    accept: Callable[[], bool] = lambda: True,
) -> None:
    """Ask each part for an equal share of what the goal still lacks.

    The hosts are dealt out like cards, so that each part has full and empty
    ones. That would keep apart a few hosts that have nearly all the room, so
    those are first asked for everything.

    :param pools: the UUIDs of each pool's hosts, the most promising first.
    :param size: the most hosts in a part.
    :param accept: whether to keep the moves of the last part.
    """

    def gains(hosts: Sequence[str]) -> bool:
        before, start = goal.reached(), solver.Start.here(draft)
        solver.improve(draft, goal, start, hosts, quickly=quickly)
        if goal.reached() > before and accept():
            return True
        draft.state.undo(start.mark)
        return False

    for hosts in pools:
        if goal.shortfall() and (roomy := _with_the_room(draft, hosts, size)):
            gains(roomy)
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
        if failures[pool] < _MOST_FAILURES:
            share = math.ceil((wanted - before) / (len(parts) - done))
            goal.count = before + share
            failures[pool] = 0 if gains(hosts) else failures[pool] + 1
    goal.count = wanted


def _with_the_room(draft: Draft, hosts: Sequence[str], size: int) -> list[str]:
    """One part with nearly all the free room of a large pool, if there is one.

    The most promising of the other hosts fill it up.
    """
    state = draft.state
    room = {u: max(0, 100 - load.load(state, state.nodes[u])) for u in hosts}
    roomy = sorted(filter(room.get, hosts), key=lambda uuid: -room[uuid])[
        :size
    ]
    if len(hosts) <= size or (
        sum(room[uuid] for uuid in roomy) <= _NEARLY_ALL * sum(room.values())
    ):
        return []
    return list(dict.fromkeys([*roomy, *hosts]))[:size]
