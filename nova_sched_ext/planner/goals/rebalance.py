"""Even out the load of each zone."""

from collections.abc import Hashable, Sequence
import dataclasses
import functools
import itertools
import statistics

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import ideal_load
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import plans
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import solver
from nova_sched_ext.planner.by_load import Entry
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom
from nova_sched_ext.planner.goals import evenness
from nova_sched_ext.planner.goals import spread_groups
from nova_sched_ext.planner.goals.evenness import HAIR
from nova_sched_ext.scheduler import candidates

#: After this many exchanges in a row that fail, a pool is left as it is.
_MOST_FAILURES = 6


def run(
    draft: Draft,
    zone: str | None = None,
    within: float | None = None,
    survive: str = 'host',
) -> plan.Plan:
    """The plan is complete unless the limit on moves cuts it short."""
    state, start = draft.state, solver.Start.here(draft)
    within = load.WITHIN if within is None else within
    pools = [
        _Pool(draft, pool, within)
        for pool in sorted(draft.by_load.racks)
        if zone in (None, pool[0])
    ]
    if not (pools := [pool for pool in pools if not pool.is_even()]):
        return plans.finish(draft, 'rebalance', fewest_possible=True)
    spare = SpareRoom(draft, survive)
    # Room that the plan frees must not leave a group needlessly crowded.
    settled = [
        uuid
        for uuid in groups.members(state)
        if not spread_groups.can_improve(draft, uuid)
    ]

    def spread_again() -> None:
        for uuid in settled:
            mark = state.mark()
            spread_groups.spread(draft, uuid)
            if state.mark() != mark and not spare.allows():
                state.undo(mark)

    is_small = sum(len(p.entries()) for p in pools) <= 2 * solver.MOST_HOSTS
    live = draft.limits
    if live.stopping == 'any':
        live = dataclasses.replace(live, stopping='required')
    made, proven = None, []
    while made != len(draft.moves):
        # Running guests are stopped only where live moves were not enough.
        for limits, pool in itertools.product(
            {live: 0, draft.limits: 0}, pools
        ):
            if not pool.is_even():
                with draft.using(limits=limits):
                    proven.append(pool.even_out(spare, is_small))
        if made := len(draft.moves):
            spare.keep(spread_again)
    solver.without_second_moves(draft, start, spare.holds)
    uneven = [pool for pool in pools if not pool.is_even()]
    cut_short = draft.is_full
    with draft.beyond_its_limit():
        cut_short = cut_short and any(p.move_one(spare, set()) for p in uneven)
    cause = 'the limit on moves is reached' if cut_short else 'no move helps'
    notes, unknown = [], []
    for pool in uneven:
        unknown += (found := refusals.not_judged(draft, pool.too_full()))
        why = 'some guests there cannot be judged' if found else cause
        notes.append(f'{pool.extremes()}: {why}.')
    return plans.finish(
        draft,
        'rebalance',
        unknown,
        complete=not cut_short,
        fewest_possible=len(proven) == len(pools) and all(proven),
        notes=notes + spare.notes(bool(uneven)),
    )


def can_improve(
    cloud: model.Cloud, pools: Sequence[load.Pool], within: float
) -> dict[load.Pool, tuple[str, str]]:
    """By pool, the two hosts that a move or an exchange would even out."""
    helped = {}
    with plans.drafting(cloud) as draft:
        # In a large cloud one move hardly matters to the loss of a host, and
        # judging every loss would take longer than the rest of an audit.
        is_small = len(cloud.hosts) <= solver.MOST_HOSTS
        spare = SpareRoom(draft, 'host' if is_small else 'none')
        for pool in pools:
            with draft.state.trial():
                tried = _Pool(draft, pool, within)
                spare.keep(functools.partial(tried.move_one, spare, set()))
                for made in draft.moves[:1]:
                    ends = made.before.host or '', made.after.host or ''
                    helped[pool] = ends
    return helped


class _Pool:
    """The hosts of one zone and cell.

    Each step of the greedy plan leaves two hosts less full than the fuller of
    them was, so the plan comes to an end.
    """

    def __init__(self, draft: Draft, pool: load.Pool, within: float) -> None:
        self._draft, self._state = draft, draft.state
        self._pool, self._within = pool, within + HAIR
        entries = self.entries()
        hosts = [self._state.nodes[entry.uuid] for entry in entries]
        self._ceiling = ideal_load.of(self._state, hosts) + self._within
        mean = statistics.fmean([entry.load for entry in entries] or [0])
        self._band = mean - within / 2, mean + within / 2
        self._moved: set[str] = set()
        self._failures = 0
        #: The arrivals that would have used up the spare room.
        self._reserved: set[Hashable] = set()

    def entries(self) -> list[Entry]:
        """The hosts that the plan may use, emptiest first."""
        entries, closed = (
            self._draft.by_load.of(self._pool),
            self._draft.closed,
        )
        return (
            [e for e in entries if e.uuid not in closed]
            if closed
            else entries[:]
        )

    def is_even(self) -> bool:
        return not self.too_full()

    def too_full(self) -> list[model.Host]:
        entries, nodes = self.entries(), self._state.nodes
        return [
            nodes[entry.uuid]
            for entry in entries
            if entry.load > min(entries[0].load + self._within, self._ceiling)
        ]

    def extremes(self) -> str:
        low, *_, high = self.entries()
        kept = low.uuid in self._draft.by_load.with_devices
        why = ' (it keeps its room for its devices)' if kept else ''
        return (
            f'In zone {self._pool[0]}, {high.name} stays at {high.load:.0f}% '
            f'and {low.name} at {low.load:.0f}%{why}'
        )

    def even_out(self, spare: SpareRoom, with_solver: bool) -> bool:
        """Returns whether it is even, and proven to take no fewer moves."""
        draft, start = self._draft, solver.Start.here(self._draft)
        spare.keep(functools.partial(self._greedily, spare))
        hosts = sorted(entry.uuid for entry in self.entries())
        if not with_solver or len(hosts) > solver.MOST_HOSTS:
            return False
        goal = evenness.Even(draft, hosts, self._ceiling, self._within, spare)
        is_proven = solver.improve(draft, goal, start, hosts, again=True)
        if goal.shortfall() and len(draft.moves) > start.moves:
            # The greedy plan may have come near enough for the solver.
            here = solver.Start.here(draft)
            solver.improve(draft, goal, here, hosts, again=True)
        return is_proven

    def move_one(self, spare: SpareRoom, stuck: set[str]) -> bool:
        """:param stuck: the hosts that no single move helped. It adds more."""
        entries = self.entries()
        for source in reversed(entries):
            if source.load - entries[0].load <= self._within:
                break
            if source.uuid not in stuck:
                if self._relieve(source, entries, spare):
                    return True
                stuck.add(source.uuid)
        self._failures = 0
        return any(
            self._exchange(source, entries, spare)
            for source in reversed(entries)
            if source.load > self._ceiling and self._failures < _MOST_FAILURES
        )

    def _greedily(self, spare: SpareRoom) -> None:
        draft, made = self._draft, None
        # A host that was stuck may find room after the others have moved.
        while made != len(draft.moves):
            made, stuck = len(draft.moves), set[str]()
            while not draft.is_full and self.move_one(spare, stuck):
                draft.progress('Planning moves', len(draft.moves), 0)

    def _relieve(
        self, source: Entry, entries: Sequence[Entry], spare: SpareRoom
    ) -> bool:
        """Take from the fullest resource of a host, to a far emptier one."""
        state, draft = self._state, self._draft
        limit, lowest = source.load - self._within, entries[0].load
        emptier = [entry.uuid for entry in entries if entry.load < limit]
        for guest in self._worth_moving(source, lowest):
            wanted, needs = groups.Layout.is_no_worse, guests.needs(guest)
            for option in destinations.emptiest(draft, guest, wanted, emptier):
                host, mark = option.fit.host, state.mark()
                key = host, state.versions[host], needs
                after = self._load_with(option)
                if (
                    after < source.load - HAIR
                    and key not in self._reserved
                    and evenness.spares_devices(draft, guest, host, after)
                    and draft.take(option)
                ):
                    if spare.allows():
                        self._moved.add(guest.uuid)
                        return True
                    self._reserved.add(key)
                    state.undo(mark)
        return False

    def _worth_moving(self, source: Entry, lowest: float) -> list[model.Guest]:
        """The guests that use the host's fullest resource, the best first."""
        state, draft = self._state, self._draft
        host = state.nodes[source.uuid]
        now = load.shares(state, host)
        fullest = [n for n, share in now.items() if share >= source.load]
        ranked = []
        for guest in state.distinct(
            filter(draft.may_move, state.guests_on(host))
        ):
            held = guest.allocations.get(host.uuid, {})
            if held.keys() & fullest and draft.actions(guest):
                freed = {name: -amount for name, amount in held.items()}
                after = load.shares(state, host, freed)
                size = max(now[name] - after[name] for name in now)
                gain = self._gain(source.load, max(after.values()))
                gain += self._gain(lowest, lowest + size)
                key = (
                    draft.must_stop(guest),
                    guest.uuid in self._moved,
                    -round(gain, 6),
                    draft.size_mb(guest),
                )
                ranked.append((key, guest))
        return [guest for _, guest in sorted(ranked, key=lambda pair: pair[0])]

    def _exchange(
        self, source: Entry, entries: Sequence[Entry], spare: SpareRoom
    ) -> bool:
        """Have the solver even a host out with the one that suits it best."""
        state, draft = self._state, self._draft
        host = state.nodes[source.uuid]
        shares = load.shares(state, host)
        name = max(shares, key=shares.__getitem__)
        others = (state.nodes[e.uuid] for e in entries if e != source)
        partners = sorted(
            (other for other in others if state.inventory(other.uuid, name)),
            key=lambda other: load.shares(state, other).get(name, 100),
        )
        self._failures += 1
        for partner in partners[:2]:
            pair = [host.uuid, partner.uuid]
            best = ideal_load.of(state, [host, partner])
            highest = source.load - max(self._within / 2, 1)
            for ceiling in sorted(
                {max(best + self._within, self._ceiling), highest}
            ):
                if best <= ceiling <= highest:
                    start = solver.Start.here(draft)
                    goal = evenness.Even(draft, pair, ceiling)
                    solver.improve(draft, goal, start, pair, again=True)
                    if len(draft.moves) > start.moves and spare.allows():
                        return True
                    state.undo(start.mark)
        return False

    def _gain(self, before: float, after: float) -> float:
        """How much nearer a host comes to the band around the mean."""
        low, high = self._band
        return max(low - before, before - high, 0) - max(
            low - after, after - high, 0
        )

    def _load_with(self, option: Option) -> float:
        host = self._state.nodes[option.fit.host]
        held = candidates.held_on(option.fit.candidate, host.uuid)
        pinned = guests.is_pinned(option.question.guest)
        return max(load.shares(self._state, host, held, pinned).values())
