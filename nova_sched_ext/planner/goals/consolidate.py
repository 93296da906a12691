"""Empty as many hosts as possible, so that they can be powered off."""

import collections
from collections.abc import Hashable, Iterator, Sequence
import math

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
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

#: Once the greedy plan has failed to empty this share of the hosts of one kind
#: in a row, and at least a few, it leaves that kind alone.
_FAILING_SHARE = 0.05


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
    spare.keep(lambda: goal.greedily(draft.during(0.2, 0.8), possible))
    is_proven = goal.improve(start, possible)
    goal.count = len(goal.emptied()[: goal.count])
    spare.settle()
    search.merge_second_moves(draft, start, lambda: not goal.shortfall())
    off = [state.nodes[uuid] for uuid in goal.emptied()[: goal.count]]
    spare.switch_off(draft.evaluator.table.mask(host.uuid for host in off))
    complete = len(off) >= count if count else True
    if not count and draft.limits.most_moves < math.inf:
        with draft.beyond_its_limit() as unlimited:
            goal.greedily(unlimited.during(1, 1), len(off) + 1)
            complete = int(spare.off.sum()) == len(off)
    notes += spare.notes(len(off) < (count or possible))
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
        self._table = draft.evaluator.table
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
        for uuid in self._candidates:
            host = self._state.nodes[uuid]
            if left[self._pool_of[uuid]] > 1 and emptying.is_empty(
                self._state, host
            ):
                left[self._pool_of[uuid]] -= 1
                found.append(uuid)
        return found

    def staying(self) -> list[model.Host]:
        return [self._state.nodes[u] for u in self._pool_of if self._guests(u)]

    def at_fault(self) -> list[str]:
        return sorted(filter(self._guests, self._candidates), key=self._price)

    def near(self, host: str) -> list[str]:
        """The hosts in use, and an empty one on which guests can wait."""
        hosts = list(super().near(host))
        empty = [uuid for uuid in hosts if not self._guests(uuid)]
        return [*filter(self._guests, hosts), *empty[:1]]

    def shortfall(self) -> float:
        """It is infinite if a loss would no longer be survived."""
        with self._state.trial():
            emptied = self.emptied()[: self.count]
            self._spare.switch_off(self._table.mask(emptied))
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

    def greedily(self, draft: Draft, most: int) -> None:
        """Empty the cheapest hosts, onto the fullest."""
        state, spare = self._state, self._spare
        rows = [self._table.position[uuid] for uuid in self._candidates]
        off = self._table.listed(spare.off)
        left = self._sizes - collections.Counter(self._pool_of[u] for u in off)
        kinds = list(map(self._kind, self._candidates))
        sizes, failures = collections.Counter(kinds), dict.fromkeys(kinds, 0)
        for done, uuid in enumerate(self._candidates):
            draft.progress('Emptying hosts', len(off), most)
            pool, kind = self._pool_of[uuid], kinds[done]
            if len(off) >= most:
                return
            usable = draft.within(~(spare.off | spare.vital))
            if (
                usable.is_closed(uuid)
                or left[pool] < 2
                or failures[kind] > max(4, _FAILING_SHARE * sizes[kind])
                or not all(
                    emptying.has_hope(usable, guest)
                    for guest in self._guests(uuid)
                )
            ):
                continue
            mark = state.mark()
            spare.switch_off(spare.off | self._table.mask([uuid]))
            upcoming = rows[done : done + most - len(off)]
            is_empty = self._empty(usable.without([uuid]), uuid, upcoming)
            if is_empty and spare.allows():
                failures[kind] = 0
                left[pool] -= 1
                off.append(uuid)
            else:
                self._is_held_back |= is_empty
                failures[kind] += 1
                state.undo(mark)

    def improve(self, start: Start, most: int) -> bool:
        """Returns whether no plan empties as many hosts in fewer moves."""
        off = self._table.listed(self._spare.off)
        # An empty host that the greedy plan left on may be one that a loss
        # needs. To count it would make that plan look unsafe.
        needed = {u for u in self._candidates if not self._guests(u)} - {*off}
        self._candidates = [u for u in self._candidates if u not in needed]
        # This program has every guest in it, unlike those of other goals, and
        # a search that is cut short empties far fewer hosts.
        budget, self.count = Budget(2), most
        is_small = search.is_small(self, budget)
        # A round on a few hosts cannot see what the losses need elsewhere.
        if self._is_held_back and not is_small:
            return not self.draft.moves
        # A plan for too many hosts leaves no spare room, and is refused.
        least = len(off) if is_small else most
        for self.count in range(most, least - 1, -1):
            is_proven = search.improve(self, start, budget)
            if not self.shortfall():
                is_proven &= not (needed and self._is_held_back)
                return is_proven or not self.draft.moves
        return not self.draft.moves

    def _empty(self, draft: Draft, uuid: str, upcoming: list[int]) -> bool:
        """:param upcoming: the rows of the next hosts to empty."""
        # These hosts, and then those that the losses rely on, are filled last.
        later = 2e6 * self._spare.relied_on
        later[upcoming] += 1e6

        def fullest(guest: model.Guest) -> Iterator[Option]:
            key = later - draft.by_load.loads()
            return destinations.by_key(draft, guest, key)

        leaving = self._guests(uuid)
        return not emptying.greedily(
            draft.during(0, 0), leaving, fullest, True
        )

    def _kind(self, uuid: str) -> Hashable:
        """The guests of hosts of one kind mostly compete for the same room."""
        return self._pool_of[uuid], frozenset(
            name
            for provider in self._state.serving(uuid)
            for name in (*provider.traits, *provider.inventories)
        )

    def _guests(self, uuid: str) -> Sequence[model.Guest]:
        return self._state.guests_on(self._state.nodes[uuid])

    def _price(self, uuid: str) -> tuple[int, int]:
        sizes = list(map(self.draft.size_mb, self._guests(uuid)))
        return len(sizes), sum(sizes)

    def _can_be_emptied(self, uuid: str) -> bool:
        coming = emptying.in_transit(self._state, self._state.nodes[uuid])
        return not coming and all(map(self.draft.actions, self._guests(uuid)))
