"""The one search: large neighbourhoods, within one budget of work.

If one program can hold all the goal's hosts, the solver replaces the whole
plan. Otherwise, and while the goal is missed, each round takes some hosts at
fault, some roomy ones and a seeded sample, and keeps what the solver gains.
"""

import collections
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
import itertools
import math
import random
from typing import NamedTuple

from nova_sched_ext.cloud import model
from nova_sched_ext.planner import neighbourhood
from nova_sched_ext.planner import solver
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Made
from nova_sched_ext.planner.goal import Goal
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.goal import cost
from nova_sched_ext.planner.milp import Budget

#: A program's size is its kinds of guest times its hosts. This is the size of
#: a round's. One for all hosts may be larger, as far as the budget allows.
_PART = 600
_WORK_PER_SIZE = 12
#: A round has this many hosts even if only the guests of a few can move.
_LEAST_HOSTS = 12
#: The search ends after this many rounds in a row that gain nothing.
_MOST_FAILURES = 3


class _Part(NamedTuple):
    #: The UUIDs of the hosts that may take guests, and of the guests to move.
    hosts: Sequence[str]
    movers: Sequence[str]


def is_small(goal: Goal, budget: Budget) -> bool:
    """Whether one program holds all the goal's hosts and guests."""
    return _whole(goal, budget) is not None


def improve(goal: Goal, start: Start, budget: Budget | None = None) -> bool:
    """Replace or continue the moves since ``start``, if that does better.

    :returns: whether it is proven that no plan reaches the goal in fewer.
    """
    draft, budget = goal.draft, Budget() if budget is None else budget
    whole = _whole(goal, budget) if budget else None
    if whole:
        moved = [made.before.uuid for made in draft.moves[start.moves :]]
        whole = _Part(whole.hosts, [*moved, *whole.movers])
        # Some work is held back, to go on from a plan that falls short.
        held = 0 if goal.all_or_nothing else budget.left / 3
        budget.spend(held)
        is_proven = solver.solve(goal, start, *whole, budget)
        is_futile = bool(budget) and len(draft.moves) == start.moves
        budget.left = max(0, budget.left) + held
        if is_proven or is_futile or goal.all_or_nothing:
            return is_proven
    few = whole if len(goal.hosts) <= 2 * _LEAST_HOSTS else None
    rng, tried = random.Random(0), set[str]()
    failures = rounds = 0
    given = budget.left
    while budget and not draft.is_full:
        before = cost(goal, start)
        if not (before.shortfall or (before.stops and not whole)):
            break
        # A round needs a finite shortfall to aim below.
        if before.shortfall == math.inf:
            break
        draft.progress('Solving', int(given - budget.left), int(given))
        if failures >= (1 if few else _MOST_FAILURES):
            break
        if not (part := few or _part(goal, tried, rng)):
            break
        # The easy gains of many rounds take fewer moves than all that one
        # round can reach, so each is asked only for its share.
        coming = len(goal.hosts) / len(part.hosts)
        if rounds:
            coming = min(coming, rounds * budget.left / (given - budget.left))
        enough = math.floor(before.shortfall * (1 - 1 / max(1, coming)))
        here = Start.here(draft) if few else _release(draft, start, part)
        solver.solve(goal, here, *part, budget, enough)
        rounds += 1
        failures = 0 if cost(goal, start)[:2] < before[:2] else failures + 1
    if rounds > 1:
        reached = goal.shortfall()
        merge_second_moves(draft, start, lambda: goal.shortfall() <= reached)
    return False


def _whole(goal: Goal, budget: Budget) -> _Part | None:
    kinds, movers = set[Hashable](), []
    most = max(_PART, budget.left / _WORK_PER_SIZE)
    on_hosts = (g for uuid in goal.hosts for g in goal.movers_on(uuid))
    for guest in itertools.chain(goal.waiting(), on_hosts):
        if kind := neighbourhood.kind_of(goal.draft, guest):
            kinds.add(kind)
            movers.append(guest.uuid)
        if len(kinds) * len(goal.hosts) > most:
            return None
    return _Part(goal.hosts, movers)


def _part(goal: Goal, tried: set[str], rng: random.Random) -> _Part | None:
    """Hosts at fault, roomy hosts and a sample, by turns, as far as they fit.

    :param tried: the hosts at fault whose guests were movers. It adds more.
    """
    draft = goal.draft
    faulty = (uuid for uuid in goal.at_fault() if uuid not in tried)
    if not (first := next(faulty, None)):
        return None
    pool = draft.evaluator.table.mask(goal.near(first))
    roomy = draft.by_load.emptiest(pool)
    others = filter(set(roomy).__contains__, faulty)
    order = _by_turns([first], roomy, others, rng.sample(roomy, len(roomy)))
    kinds, movers = set[Hashable](), list[str]()

    def admit(some: Iterable[model.Guest], hosts: int, size: float) -> bool:
        found = {g.uuid: neighbourhood.kind_of(draft, g) for g in some}
        more = kinds.union(filter(None, found.values()))
        if len(more) * max(hosts, _LEAST_HOSTS) > size:
            return False
        kinds.update(more)
        movers.extend(filter(found.get, found))
        return True

    for guest in goal.waiting():
        admit([guest], 0, _PART // 4)
    admit(goal.movers_on(first), 0, math.inf)
    tried.add(first)
    hosts = [next(order)]
    for uuid in itertools.islice(order, max(_LEAST_HOSTS, len(roomy) // 3)):
        if not admit(goal.movers_on(uuid), len(hosts) + 1, _PART) and (
            len(hosts) >= _LEAST_HOSTS
        ):
            break
        hosts.append(uuid)
    return _Part(hosts, movers)


def _by_turns(*sources: Iterable[str]) -> Iterator[str]:
    seen: set[str] = set()
    for turn in itertools.zip_longest(*sources):
        for uuid in turn:
            if uuid and uuid not in seen:
                seen.add(uuid)
                yield uuid


def _release(draft: Draft, start: Start, part: _Part) -> Start:
    """Put the moves of the part's required guests last, to be replaced."""
    moves = draft.moves[start.moves :]
    free = {uuid for uuid in part.movers if uuid in draft.required}
    if not (last := [made for made in moves if made.before.uuid in free]):
        return Start.here(draft)
    draft.state.undo(start.mark)
    if all(draft.repeat(m) for m in moves if m.before.uuid not in free):
        here = Start.here(draft)
        if all(map(draft.repeat, last)):
            return here
    draft.state.undo(start.mark)
    draft.replay(moves)
    return Start.here(draft)


def merge_second_moves(
    draft: Draft, start: Start, is_as_good: Callable[[], bool]
) -> None:
    """Send each guest straight to its last host, wherever that works."""
    moves = draft.moves[start.moves :]
    counts = collections.Counter(made.before.uuid for made in moves)
    if not (twice := {uuid for uuid, count in counts.items() if count > 1}):
        return
    draft.state.undo(start.mark)
    homes = {uuid: draft.state.guests[uuid].host for uuid in counts}
    while twice:
        last = {m.before.uuid: m for m in moves if m.before.uuid in twice}
        waiting = _repeated(
            draft,
            [
                made
                for made in moves
                if (uuid := made.before.uuid) not in last
                or (made is last[uuid] and made.after.host != homes[uuid])
            ],
        )
        if not waiting and is_as_good():
            return
        draft.state.undo(start.mark)
        # Keep the detours of those that waited, or whose room others need.
        needed = {made.after.host for made in waiting}
        blamed = {made.before.uuid for made in waiting} & twice
        twice -= blamed or {u for u in twice if homes[u] in needed} or twice
    draft.replay(moves)


def _repeated(draft: Draft, waiting: Sequence[Made]) -> Sequence[Made]:
    """Make each move as soon as there is room. Returns those that are left."""
    before = None
    while len(waiting) != before:
        before = len(waiting)
        waiting = [made for made in waiting if not draft.repeat(made)]
    return waiting
