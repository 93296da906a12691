"""Move busy guests off the hosts whose measured CPU use is too high."""

from collections.abc import Iterator, Sequence
import functools

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_use
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.draft import stops
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom

#: A move must lower the higher of its two hosts' peaks by this many points.
_LEAST_GAIN = 1.0
#: How many destinations are compared at a time, the coolest first.
_SHORTLIST = 32


def run(draft: Draft, zone: str | None, reserve: SpareRoom) -> None:
    """Cool each zone and cell that has a host above BUSY_PERCENT."""
    if use := cpu_use.CPUUse(draft.state):
        cooling = _Cooling(draft, use, zone, reserve)
        reserve.keep(functools.partial(cooling.down_to, cpu_use.COOL_PERCENT))


def can_improve(draft: Draft, zone: str | None, reserve: SpareRoom) -> bool:
    """Whether a further move would relieve a host that is too busy."""
    if not (use := cpu_use.CPUUse(draft.state)):
        return False
    with draft.beyond_its_limit() as unlimited:
        cooling = _Cooling(unlimited, use, zone, reserve)
        return any(cooling.moves(cpu_use.BUSY_PERCENT))


def notes(draft: Draft, zone: str | None) -> list[str]:
    state = draft.state
    if not (use := cpu_use.CPUUse(state)):
        return []
    given = cpu_use.CPUUse(index.Index(state.cloud))
    hosts = [h for h in state.hosts if zone in (None, state.zone_of(h.name))]
    before = [given.of_host(host).peak for host in hosts]
    after = sorted((use.of_host(host).peak, host.name) for host in hosts)
    limit = cpu_use.BUSY_PERCENT
    period = state.cloud.usage_period
    when = f' from {period[0]} to {period[1]}' if period else ''
    return [
        f'By the CPU use measured{when}, the number of hosts that peak above '
        f'{limit}% goes from {sum(peak > limit for peak in before)} to '
        f'{sum(peak > limit for peak, _ in after)}. The highest peak goes '
        f'from {max(before):.0f}% to {peak:.0f}%, on {name}.'
        for peak, name in after[-1:]
    ]


class _Cooling:
    """Each move lowers the higher of two hosts' peaks as far as one can."""

    def __init__(
        self,
        draft: Draft,
        use: cpu_use.CPUUse,
        zone: str | None,
        reserve: SpareRoom,
    ) -> None:
        self._draft, self._state = draft, draft.state
        self._use, self._reserve = use, reserve
        self._pools = {
            pool: [host.uuid for host in hosts]
            for pool, hosts in load.pools(draft.state).items()
            if zone in (None, pool[0])
            and any(use.of_host(h).peak > cpu_use.BUSY_PERCENT for h in hosts)
        }

    def down_to(self, percent: float) -> None:
        for _ in self.moves(percent):
            self._draft.progress('Cooling hosts', len(self._draft.moves), 0)

    def moves(self, percent: float) -> Iterator[bool]:
        """Relieve the busiest host again and again. Yields after each move."""
        draft, nodes = self._draft, self._state.nodes
        peaks = {
            uuid: self._use.of_host(nodes[uuid]).peak
            for hosts in self._pools.values()
            for uuid in hosts
        }
        sources = dict.fromkeys(u for u in peaks if peaks[u] > percent)
        while sources and not draft.is_full:
            source = nodes[max(sources, key=peaks.__getitem__)]
            pool = self._pools[load.pool_of(self._state, source)]
            cooler = [u for u in pool if peaks[u] < peaks[source.uuid]]
            cooler.sort(key=peaks.__getitem__)
            destination = self._relieve(source, cooler)
            if not destination:
                del sources[source.uuid]
                continue
            for uuid in source.uuid, destination:
                peaks[uuid] = self._use.of_host(nodes[uuid]).peak
                sources.pop(uuid, None)
                sources.update({uuid: None} if peaks[uuid] > percent else {})
            yield True

    def _relieve(self, source: model.Host, cooler: list[str]) -> str | None:
        """Move one guest. Returns the UUID of its destination."""
        for start in range(0, len(cooler), _SHORTLIST):
            hosts = cooler[start : start + _SHORTLIST]
            while option := self._best_move(source, hosts):
                mark = self._state.mark()
                if self._draft.take(option) and self._reserve.allows():
                    return option.fit.host
                self._state.undo(mark)
                hosts.remove(option.fit.host)
        return None

    def _best_move(
        self, source: model.Host, hosts: Sequence[str]
    ) -> Option | None:
        draft, use, nodes = self._draft, self._use, self._state.nodes
        now = use.of_host(source)
        moved = {made.before.uuid for made in draft.moves}
        relief = [
            (cpu_use.peak(now.measured - own * use.percent_per_cpu(source)), g)
            for g in self._state.guests_on(source)
            if g.uuid not in moved and (own := use.of_guest(g)) is not None
        ]
        ceiling = now.peak - _LEAST_GAIN
        best, best_cost = None, (True, ceiling)
        for left, guest in sorted(relief, key=lambda pair: float(pair[0])):
            if left >= ceiling or (False, left) >= best_cost:
                break
            peaks = {u: use.peak_with(guest, nodes[u]) for u in hosts}
            useful = [uuid for uuid in hosts if peaks[uuid] < ceiling]
            useful.sort(key=peaks.__getitem__)
            wanted = groups.Layout.is_no_worse
            option = next(
                destinations.options(draft, guest, useful, wanted), None
            )
            if option:
                # Any live move is better than one that stops the guest.
                peak = max(left, peaks[option.fit.host])
                cost = stops(guest, option.action), peak
                if cost < best_cost:
                    best, best_cost = option, cost
        return best
