"""Even out the load of each zone."""

from collections.abc import Hashable, Sequence
import dataclasses
import functools
import itertools

import numpy

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import ideal_load
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import by_load
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import plans
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import search
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.goals import cool_hosts
from nova_sched_ext.planner.goals import evenness
from nova_sched_ext.planner.goals import spread_groups
from nova_sched_ext.planner.goals.evenness import HAIR
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.scheduler import candidates

#: After this many exchanges in a row that fail, a pool is left as it is.
_MOST_FAILURES = 6
_SMALL_CLOUD = 64


def run(
    draft: Draft,
    zone: str | None = None,
    within: float | None = None,
    survive: str = 'host',
) -> plan.Plan:
    """The plan is complete unless the limit on moves cuts it short."""
    state, budget = draft.state, Budget()
    within = load.WITHIN if within is None else within

    def uneven_pools() -> list[_Pool]:
        found = (
            _Pool(draft, pool, within, budget)
            for pool in draft.by_load.pools
            if zone in (None, pool[0])
        )
        return [pool for pool in found if pool.too_full()]

    if not (draft.use or uneven_pools()):
        return plans.finish(draft, 'rebalance', fewest_possible=True)
    spare = SpareRoom(draft.during(0, 0.3), survive)
    cooling, draft = draft, draft.but(keeps_cool=True)
    cool_hosts.run(cooling.during(0.3, 0.5), zone, spare)
    start, pools = Start.here(draft), uneven_pools()
    # Room that the plan frees must not leave a group needlessly crowded.
    settled = [
        uuid
        for uuid in groups.members(state)
        if pools and not spread_groups.can_improve(draft, uuid)
    ]

    def spread_again() -> None:
        for uuid in settled:
            mark = state.mark()
            spread_groups.spread(draft, uuid)
            if state.mark() != mark and not spare.allows():
                state.undo(mark)

    live = draft.limits
    if live.stopping == 'any':
        live = dataclasses.replace(live, stopping='required')
    made, proven = None, []
    while made != len(draft.moves):
        # Running guests are stopped only where live moves were not enough.
        turns = list(itertools.product({live: 0, draft.limits: 0}, pools))
        for done, (limits, pool) in enumerate(turns):
            if pool.too_full():
                share = 0.5 + 0.5 * numpy.array([done, done + 1]) / len(turns)
                pool.draft = draft.but(limits=limits).during(*share)
                proven.append(pool.even_out(spare))
        if made := len(draft.moves):
            spare.keep(spread_again)
    spare.settle()
    search.merge_second_moves(draft, start, spare.holds)
    uneven = [pool for pool in pools if pool.too_full()]
    cut_short = draft.is_full and (
        cool_hosts.can_improve(cooling, zone, spare)
        or any(pool.could_go_on(spare) for pool in uneven)
    )
    cause = 'the limit on moves is reached' if cut_short else 'no move helps'
    notes, unknown = cool_hosts.notes(draft, zone), []
    for pool in uneven:
        unknown += (found := refusals.not_judged(draft, pool.too_full()))
        why = 'some guests there cannot be judged' if found else cause
        notes.append(f'{pool.extremes()}: {why}.')
    return plans.finish(
        draft,
        'rebalance',
        unknown,
        complete=not cut_short,
        fewest_possible=not start.moves
        and len(proven) == len(pools)
        and all(proven),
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
        is_small = len(cloud.hosts) <= _SMALL_CLOUD
        spare = SpareRoom(draft, 'host' if is_small else 'none')
        for pool in pools:
            with draft.state.trial():
                tried = _Pool(draft, pool, within, Budget())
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

    def __init__(
        self, draft: Draft, pool: load.Pool, within: float, budget: Budget
    ) -> None:
        self.draft, self._state, self._budget = draft, draft.state, budget
        self._zone, self._within = pool[0], within + HAIR
        #: The hosts that the plan may use.
        self._mask = draft.by_load.in_pools([pool]) & draft.is_open
        self._uuids = draft.evaluator.table.listed(self._mask)
        hosts = [self._state.nodes[uuid] for uuid in self._uuids]
        self._ceiling = ideal_load.of(self._state, hosts) + self._within
        mean = draft.by_load.loads()[self._mask].sum() / max(1, len(hosts))
        self._band = mean - within / 2, mean + within / 2
        self._moved: set[str] = set()
        self._failures = 0
        #: The arrivals that would have used up the spare room.
        self._reserved: set[Hashable] = set()

    def too_full(self) -> list[model.Host]:
        """The fullest first. There are none if the pool is even."""
        return self._above(min(self._lowest() + self._within, self._ceiling))

    def extremes(self) -> str:
        high, *_, low = self._above(-1)
        kept = load.is_kept_for_devices(self._state, low)
        why = ' (it keeps its room for its devices)' if kept else ''
        return (
            f'In zone {self._zone}, {high.name} stays {self._load(high):.0f}% '
            f'full and {low.name} {self._load(low):.0f}%{why}'
        )

    def even_out(self, spare: SpareRoom) -> bool:
        """Returns whether it is even, and proven to take no fewer moves."""
        draft, start = self.draft, Start.here(self.draft)
        spare.keep(functools.partial(self._greedily, spare))
        goal = evenness.Even(
            draft, self._uuids, self._ceiling, self._within, spare
        )
        return search.is_small(goal, self._budget) and search.improve(
            goal, start, self._budget
        )

    def could_go_on(self, spare: SpareRoom) -> bool:
        """Whether a further move would help, if the limit allowed one."""
        with self.draft.beyond_its_limit() as self.draft:
            return self.move_one(spare, set())

    def move_one(self, spare: SpareRoom, stuck: set[str]) -> bool:
        """:param stuck: the hosts that no single move helped. It adds more."""
        for source in self._above(self._lowest() + self._within):
            if source.uuid not in stuck:
                if self._relieve(source, spare):
                    return True
                stuck.add(source.uuid)
        self._failures = 0
        return any(
            self._exchange(source, spare)
            for source in self._above(self._ceiling)
            if self._failures < _MOST_FAILURES and self._budget
        )

    def _load(self, host: model.Host) -> float:
        return load.load(self._state, host)

    def _lowest(self) -> float:
        return float(self.draft.by_load.loads()[self._mask].min(initial=1e9))

    def _above(self, percent: float) -> list[model.Host]:
        loads = self.draft.by_load.loads()
        order = by_load.ordered(self._mask & (loads > percent), loads)
        return [self._state.hosts[number] for number in order[::-1].tolist()]

    def _greedily(self, spare: SpareRoom) -> None:
        draft, made, at_first = self.draft, None, len(self.too_full())
        # A host that was stuck may find room after the others have moved.
        while made != len(draft.moves):
            made, stuck = len(draft.moves), set[str]()
            while not draft.is_full and self.move_one(spare, stuck):
                draft.progress(
                    'Moving', len(self._moved), len(self._moved) + at_first
                )

    def _relieve(self, source: model.Host, spare: SpareRoom) -> bool:
        """Take from the fullest resource of a host, to a far emptier one."""
        state, draft, now = self._state, self.draft, self._load(source)
        emptier = self._mask & (draft.by_load.loads() < now - self._within)
        for guest in self._worth_moving(source, self._lowest()):
            wanted, needs = groups.Layout.is_no_worse, guests.needs(guest)
            amounts = draft.ask(guest, draft.actions(guest)[-1]).screen.needs
            loads = draft.by_load.loads_with(amounts)
            hosts = emptier & (loads < now - HAIR)
            hosts &= evenness.spares_devices(draft, guest, loads)
            for option in destinations.emptiest(draft, guest, wanted, hosts):
                host, mark = option.fit.host, state.mark()
                key = host, state.versions[host], needs
                if (
                    self._load_with(option) < now - HAIR
                    and key not in self._reserved
                    and draft.take(option)
                ):
                    if spare.allows():
                        self._moved.add(guest.uuid)
                        return True
                    self._reserved.add(key)
                    state.undo(mark)
        return False

    def _worth_moving(
        self, host: model.Host, lowest: float
    ) -> list[model.Guest]:
        """The guests that use the host's fullest resource, the best first."""
        state, draft = self._state, self.draft
        now = load.shares(state, host)
        fullest = [n for n, share in now.items() if share >= max(now.values())]
        ranked = []
        for guest in state.distinct(
            filter(draft.may_move, state.guests_on(host))
        ):
            held = guest.allocations.get(host.uuid, {})
            if held.keys() & fullest and draft.actions(guest):
                freed = {name: -amount for name, amount in held.items()}
                after = load.shares(state, host, freed)
                size = max(now[name] - after[name] for name in now)
                gain = self._gain(max(now.values()), max(after.values()))
                gain += self._gain(lowest, lowest + size)
                key = (
                    draft.must_stop(guest),
                    guest.uuid in self._moved,
                    -round(gain, 6),
                    draft.size_mb(guest),
                )
                ranked.append((key, guest))
        return [guest for _, guest in sorted(ranked, key=lambda pair: pair[0])]

    def _exchange(self, host: model.Host, spare: SpareRoom) -> bool:
        """Have the solver even a host out with the one that suits it best."""
        state, draft = self._state, self.draft
        shares = load.shares(state, host)
        name = max(shares, key=shares.__getitem__)
        others = (state.nodes[u] for u in self._uuids if u != host.uuid)
        partners = sorted(
            (other for other in others if state.inventory(other.uuid, name)),
            key=lambda other: load.shares(state, other).get(name, 100),
        )
        self._failures += 1
        for partner in partners[:2]:
            pair = [host.uuid, partner.uuid]
            best = ideal_load.of(state, [host, partner])
            highest = shares[name] - max(self._within / 2, 1)
            for ceiling in sorted(
                {max(best + self._within, self._ceiling), highest}
            ):
                if best <= ceiling <= highest:
                    start = Start.here(draft)
                    goal = evenness.Even(draft, pair, ceiling)
                    search.improve(goal, start, self._budget)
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
