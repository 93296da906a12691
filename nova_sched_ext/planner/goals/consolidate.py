"""Empty as many hosts as possible, so that they can be powered off."""

import collections
from collections.abc import Callable, Iterator, Sequence
import functools
import math

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import plans
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import search
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom
from nova_sched_ext.planner.formulation import Program
from nova_sched_ext.planner.formulation import negated
from nova_sched_ext.planner.goal import Goal
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.planner.milp import Terms

#: After this many hosts in a row that it cannot empty, the greedy plan leaves
#: their pool alone.
_MOST_FAILURES = 16
#: Fewer hosts than this are emptied and proven safe one at a time.
_MANY = 32
#: How many are added one at a time, after many have been emptied at once.
_LAST_FEW = 4
#: How often emptying many at once starts again, with more hosts left alone.
_MOST_RESTARTS = 8


def run(
    draft: Draft,
    zone: str | None = None,
    count: int | None = None,
    survive: str = 'host',
) -> plan.Plan:
    """:param count: how many hosts to empty; None for as many as possible."""
    draft = draft.but(keeps_cool=True)
    state, start = draft.state, Start.here(draft)
    spare = SpareRoom(draft.during(0, 0.2), survive)
    goal = _Consolidate(draft.during(0.8, 1), zone, spare)
    possible, notes = goal.most_by_sums(count)
    spare.keep(
        lambda: goal.greedily(draft.during(0.2, 0.8), possible, bool(count))
    )
    is_proven = goal.improve(start, possible)
    goal.count = len(goal.emptied()[: goal.count])
    search.merge_second_moves(draft, start, lambda: not goal.shortfall())
    off = [state.nodes[uuid] for uuid in goal.emptied()[: goal.count]]
    goal.switch_off([host.uuid for host in off])
    complete = len(off) >= count if count else True
    if not count and draft.limits.most_moves < math.inf:
        with draft.beyond_its_limit() as unlimited:
            goal.greedily(unlimited.during(1, 1), len(off) + 1)
            complete = len(spare.off) == len(off)
    notes += spare.notes(len(off) < (count or possible))
    if goal.cut_off <= len(off) < possible:
        notes.append(
            'Plan again after applying this: it may empty more hosts.'
        )
    staying = goal.staying() if not count or len(off) < count else []
    asked = f' of the {count}' if count else ''
    notes.append(f'Hosts to power off afterwards: {len(off)}{asked}.')
    return plans.finish(
        draft,
        'consolidate',
        refusals.not_judged(draft, staying),
        complete=complete,
        fewest_possible=is_proven,
        disable=off,
        notes=notes,
    )


class _Consolidate(Goal):
    """The goal that ``count`` of the hosts are empty."""

    def __init__(
        self, draft: Draft, zone: str | None, spare: SpareRoom
    ) -> None:
        self.draft, self._state, self._spare = draft, draft.state, spare
        self.count = 0
        #: Whether a host had to stay only because a loss needs its room.
        self._is_held_back = False
        #: The number of hosts at which the greedy plan stops to save time.
        self.cut_off = math.inf
        self._pool_of = {
            uuid: pool
            for pool, hosts in draft.by_load.pools.items()
            if zone in (None, pool[0])
            for uuid in draft.by_load.emptiest(hosts & draft.is_open)
        }
        self.hosts = list(self._pool_of)
        self._sizes = collections.Counter(self._pool_of.values())
        #: The hosts that might be emptied, the cheapest first.
        self._candidates = sorted(
            filter(self._can_be_emptied, self._pool_of), key=self._price
        )

    def emptied(self) -> list[str]:
        """Each pool keeps a host in service, even if it has no guests."""
        left, found = self._sizes.copy(), []
        off = self._spare.off
        for uuid in sorted(self._candidates, key=lambda u: u not in off):
            host = self._state.nodes[uuid]
            if left[self._pool_of[uuid]] > 1 and emptying.is_empty(
                self._state, host
            ):
                left[self._pool_of[uuid]] -= 1
                found.append(uuid)
        return found

    def staying(self) -> list[model.Host]:
        return [self._state.nodes[u] for u in self._pool_of if self._guests(u)]

    def switch_off(self, hosts: Sequence[str]) -> None:
        """An undo of the State switches them on again."""
        off, before = self._spare.off, set(self._spare.off)

        def become(wanted: set[str]) -> None:
            off.clear()
            off.update(wanted)

        become(set(hosts))
        self._state.on_undo(functools.partial(become, before))

    def at_fault(self) -> list[str]:
        return sorted(filter(self._guests, self._candidates), key=self._price)

    def near(self, host: str) -> list[str]:
        return list(filter(self._guests, super().near(host)))

    def shortfall(self) -> float:
        """It is infinite if a loss would no longer be survived."""
        with self._state.trial():
            self.switch_off(emptied := self.emptied()[: self.count])
            is_safe = self._spare.holds()
        return self.count - len(emptied) if is_safe else math.inf

    def shortfall_in(self, program: Program) -> tuple[Terms, int]:
        inside, chosen = set(program.around.hosts), dict[str, int]()
        movers = {u for slot in program.around.slots for u in slot.guests}
        for uuid in self._candidates:
            if uuid in inside and all(
                guest.uuid in movers for guest in self._guests(uuid)
            ):
                chosen[uuid] = program.emptied(uuid)
        outside = [uuid for uuid in self.emptied() if uuid not in inside]
        wanted = self.count - len(outside)
        terms: Terms = [(number, 1) for number in chosen.values()]
        program.at_most(terms, wanted)
        return negated(terms), wanted

    def most_by_sums(self, count: int | None) -> tuple[int, list[str]]:
        """How many hosts to aim for, and why not as many as were asked."""
        most, notes = min(count or math.inf, len(self._candidates)), []
        if count and most < count:
            notes.append(f'Only {most} hosts have guests that may all move.')
        state, hosts = self._state, list(self._pool_of)
        for name in capacity_constraints.sure_classes(state, hosts):
            free = sum(max(0, state.free(uuid, name)) for uuid in hosts)
            size = {
                uuid: state.usage[uuid, name] + max(0, state.free(uuid, name))
                for uuid in self._candidates
            }
            smallest = sorted(size, key=size.__getitem__)[: int(most)]
            if (short := sum(map(size.__getitem__, smallest)) - free) > 0:
                used = sum(state.usage[uuid, name] for uuid in smallest)
                if count and not notes:
                    notes.append(
                        capacity_constraints.shortage(
                            name,
                            used,
                            used - short,
                            capacity_constraints.zones_of(state, hosts),
                        )
                    )
                while short > 0:
                    short -= size[smallest.pop()]
                most = len(smallest)
        return int(most), notes

    def greedily(
        self, draft: Draft, most: int, is_asked: bool = False
    ) -> None:
        """Empty the cheapest hosts, onto the fullest.

        :param is_asked: whether the operator wants just so many.
        """
        spare = self._spare
        if most - len(spare.off) >= _MANY:
            for restarts in range(_MOST_RESTARTS + 1):
                is_last = restarts == _MOST_RESTARTS
                fitting, kept = self._many(draft, most, not is_last)
                if kept is not None:
                    break
                draft = draft.but(closed=draft.closed | spare.scarce_hosts())
            # Near the limit, each further host takes a long proof.
            if not is_asked and (restarts or fitting > (kept or 0) > _MANY):
                self.cut_off = len(spare.off) + _LAST_FEW
                most = min(most, self.cut_off)
        list(self._emptying(draft, most, spare.allows))

    def _many(
        self, draft: Draft, most: int, may_give_up: bool
    ) -> tuple[int, int | None]:
        """Empty all that fit, and take hosts back until losses are survived.

        To prove the losses takes long, and to refute one does not.

        :param may_give_up: undo it all if half the hosts are not enough to
            take back. A few scarce hosts are then the cause, not the total.
        :returns: how many hosts fit, and how many stay empty or None.
        """
        marks = list(self._emptying(draft, most, lambda: True))
        fitting = len(marks)
        while marks and not self._spare.allows():
            kept = len(marks) - 1 - len(marks) // _MANY
            if may_give_up and _MANY <= kept <= fitting // 2:
                self._state.undo(marks[0])
                return fitting, None
            self._state.undo(marks[kept])
            del marks[kept:]
        return fitting, len(marks)

    def _emptying(
        self, draft: Draft, most: int, is_safe: Callable[[], bool]
    ) -> Iterator[int]:
        """Yields, for each host that it empties, the State's mark before."""
        state, off = self._state, self._spare.off
        failures = collections.Counter[load.Pool]()
        left = self._sizes - collections.Counter(
            map(self._pool_of.__getitem__, off)
        )
        for done, uuid in enumerate(self._candidates):
            draft.progress('Emptying hosts', len(off), most)
            pool, mark = self._pool_of[uuid], state.mark()
            if len(off) >= most:
                return
            if uuid in off:
                failures[pool] = 0
            elif uuid in draft.closed:
                continue
            elif left[pool] > 1 and failures[pool] <= _MOST_FAILURES:
                self.switch_off([*off, uuid])
                upcoming = self._candidates[done : done + most - len(off) + 1]
                closed = draft.but(closed=draft.closed | off)
                is_empty = self._empty(closed, uuid, upcoming)
                if is_empty and is_safe():
                    failures[pool] = 0
                    left[pool] -= 1
                    yield mark
                else:
                    self._is_held_back |= is_empty
                    failures[pool] += 1
                    state.undo(mark)

    def improve(self, start: Start, most: int) -> bool:
        """Returns whether no plan empties as many hosts in fewer moves."""
        budget, self.count = Budget(), most
        is_small = search.is_small(self, budget)
        # A round on a few hosts cannot see what the losses need elsewhere.
        if (self._is_held_back or self.cut_off < most) and not is_small:
            return not self.draft.moves
        # A plan for too many hosts leaves no spare room, and is refused.
        least = len(self._spare.off) if is_small else most
        for self.count in range(most, least - 1, -1):
            is_proven = search.improve(self, start, budget)
            if not self.shortfall():
                return is_proven or not self.draft.moves
        return not self.draft.moves

    def _empty(self, draft: Draft, uuid: str, upcoming: Sequence[str]) -> bool:
        """:param upcoming: the next hosts to empty, which are tried last."""
        later = 1e6 * draft.evaluator.table.mask(upcoming)

        def fullest(guest: model.Guest) -> Iterator[Option]:
            key = later - draft.by_load.loads()
            return destinations.by_key(draft, guest, key)

        leaving = self._guests(uuid)
        return all(emptying.has_hope(draft, g) for g in leaving) and not (
            emptying.greedily(
                draft.during(0, 0), leaving, fullest, give_up=True
            )
        )

    def _guests(self, uuid: str) -> Sequence[model.Guest]:
        return self._state.guests_on(self._state.nodes[uuid])

    def _price(self, uuid: str) -> tuple[int, int]:
        sizes = list(map(self.draft.size_mb, self._guests(uuid)))
        return len(sizes), sum(sizes)

    def _can_be_emptied(self, uuid: str) -> bool:
        coming = emptying.in_transit(self._state, self._state.nodes[uuid])
        return not coming and all(map(self.draft.actions, self._guests(uuid)))
