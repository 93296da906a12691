"""Even out the load of each zone."""

from collections.abc import Iterator, Mapping, Sequence
import statistics

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.goals import spread_groups
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves import search
from nova_sched_ext.planner.moves.by_load import Entry
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Option
from nova_sched_ext.policy import load as policy
from nova_sched_ext.scheduler import candidates

_TRIES = 1500
# Keeps rounding from counting as a gap or a gain.
_HAIR = 1e-9


def run(
    destinations: Destinations,
    zone: str | None = None,
    within: float | None = None,
) -> plan.Plan:
    """It is complete unless the limit on moves cut it short."""
    draft, state = destinations.draft, destinations.draft.state
    within = load.WITHIN if within is None else within
    pools = [
        _Pool(destinations, pool, within)
        for pool in sorted(draft.by_load.racks)
        if zone in (None, pool[0])
    ]
    if all(pool.is_even() for pool in pools):
        return plans.finish(draft, 'rebalance', ())
    # Room that the plan frees must not leave a group needlessly crowded.
    settled = [
        uuid
        for uuid in groups.members(state)
        if not spread_groups.can_improve(destinations, uuid)
    ]
    made = None
    while made != len(draft.moves):
        for pool in pools:
            pool.even_out()
        made = len(draft.moves)
        for uuid in settled if made else ():
            spread_groups.spread(destinations, uuid)
    uneven = [pool for pool in pools if not pool.is_even()]
    cut_short = draft.is_full
    with draft.beyond_its_limit():
        cut_short = cut_short and any(p.move_one(set()) for p in uneven)
    cause = 'the limit on moves is reached' if cut_short else 'no move helps'
    draft.notes += [f'{pool.extremes()}: {cause}.' for pool in uneven]
    return plans.finish(draft, 'rebalance', (), complete=not cut_short)


def can_improve(
    cloud: model.Cloud, pools: Sequence[load.Pool], within: float
) -> list[load.Pool]:
    """Those of the pools in which a move would help."""
    helped = []
    with plans.drafting(cloud) as destinations:
        for pool in pools:
            with destinations.draft.state.trial():
                if _Pool(destinations, pool, within).move_one(set()):
                    helped.append(pool)
    return helped


class _Pool:
    """The hosts of one zone and cell.

    A move helps if it takes from a host's fullest resource, to a host that is
    emptier by more than ``within`` and ends below where the first one was.
    Each such move lowers a peak, so they cannot go on for ever.
    """

    def __init__(
        self, destinations: Destinations, pool: load.Pool, within: float
    ) -> None:
        self._destinations = destinations
        self._draft = destinations.draft
        self._state = self._draft.state
        self._pool = pool
        self._within = within + _HAIR
        mean = statistics.fmean(entry.load for entry in self._entries())
        self._band = mean - within / 2, mean + within / 2
        self._moved: set[str] = set()

    def is_even(self) -> bool:
        entries = self._entries()
        return entries[-1].load - entries[0].load <= self._within

    def extremes(self) -> str:
        low, *_, high = self._entries()
        kept = low.uuid in self._draft.by_load.kept_for_devices
        why = ' (it keeps its room for its devices)' if kept else ''
        return (
            f'In zone {self._pool[0]}, {high.name} stays at {high.load:.0f}% '
            f'and {low.name} at {low.load:.0f}%{why}'
        )

    def even_out(self) -> None:
        hosts = [entry.uuid for entry in self._entries()]
        search.shorten(
            self._destinations,
            sorted(hosts),
            self._greedily,
            self.is_even,
            _TRIES,
            lambda guest: list(self._options(guest)),
        )

    def move_one(self, stuck: set[str]) -> bool:
        """:param stuck: hosts that no move helped. It adds to them."""
        entries = list(self._entries())
        for source in reversed(entries):
            if source.load - entries[0].load <= self._within:
                break
            if source.uuid not in stuck:
                if self._relieve(source, entries[0].load):
                    return True
                stuck.add(source.uuid)
        return False

    def _entries(self) -> list[Entry]:
        return self._draft.by_load.of(self._pool)

    def _greedily(self) -> bool:
        moves, made = self._draft.moves, None
        # A host that was stuck may find room after the others have moved.
        while made != len(moves) and not self._draft.is_full:
            made, stuck = len(moves), set[str]()
            while not self._draft.is_full and self.move_one(stuck):
                self._draft.progress('Planning moves', len(moves), 0)
        return self.is_even()

    def _relieve(self, source: Entry, lowest: float) -> bool:
        state, draft = self._state, self._draft
        host = state.nodes[source.uuid]
        now = load.shares(state, host)
        fullest = [n for n, share in now.items() if share >= source.load]
        ranked = []
        for guest in state.distinct(state.guests_on(host)):
            held = guest.allocations.get(host.uuid, {})
            if held.keys() & fullest and (actions := draft.actions(guest)):
                after = load.shares(state, host, _negated(held))
                size = max(now[name] - after[name] for name in now)
                gain = self._gain(source.load, max(after.values()))
                gain += self._gain(lowest, lowest + size)
                stops_it = actions[0] != drafts.LIVE and (
                    guest.vm_state != 'stopped'
                )
                again = guest.uuid in self._moved
                key = stops_it, again, -round(gain, 6), guest.flavor.memory_mb
                ranked.append((key, guest))
        for _, guest in sorted(ranked, key=lambda pair: pair[0]):
            options = self._options(guest, source.load - self._within)
            if self._destinations.move(
                o for o in options if self._load_with(o) < source.load - _HAIR
            ):
                self._moved.add(guest.uuid)
                return True
        return False

    def _options(
        self, guest: model.Guest, below: float = float('inf')
    ) -> Iterator[Option]:
        """As in the scheduler, free devices keep most plain guests away."""
        options = self._destinations.emptiest(
            guest, groups.Layout.is_no_worse, below
        )
        state, source = self._state, self._draft.host_of(guest)
        kept = self._draft.by_load.kept_for_devices
        if guests.has_devices(guest) or source.uuid in kept:
            return options
        here = policy.key([load.load(state, source) / 100])
        return (
            option
            for option in options
            if option.fit.host not in kept
            or policy.key([self._load_with(option) / 100], scarce=1) < here
        )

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


def _negated(amounts: Mapping[str, int]) -> dict[str, int]:
    return {name: -amount for name, amount in amounts.items()}
