"""Move busy guests off the hosts whose measured CPU use is too high."""

from collections.abc import Iterator
import functools

import numpy

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_use
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.evaluator.host_table import Column
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner.by_load import Numbers
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.draft import stops
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom

#: A move must lower the higher of its two hosts' peaks by this many points.
_LEAST_GAIN = 1.0
#: A host stays as it is once this many moves off it have been refused.
_MOST_REFUSALS = 32


def run(draft: Draft, zone: str | None, reserve: SpareRoom) -> None:
    """Cool each zone and cell that has a host above BUSY_PERCENT."""
    if draft.use:
        moves = _Cooling(draft, zone, reserve).moves(cpu_use.COOL_PERCENT)
        reserve.keep(functools.partial(list, moves))


def can_improve(draft: Draft, zone: str | None, reserve: SpareRoom) -> bool:
    """Whether a further move would relieve a host that is too busy."""
    with draft.beyond_its_limit() as unlimited:
        return bool(draft.use) and any(
            _Cooling(unlimited, zone, reserve).moves(cpu_use.BUSY_PERCENT)
        )


def notes(draft: Draft, zone: str | None) -> list[str]:
    state = draft.state
    if not (use := draft.use):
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
        self, draft: Draft, zone: str | None, reserve: SpareRoom
    ) -> None:
        self._draft, self._state, self._reserve = draft, draft.state, reserve
        state, use = draft.state, draft.use
        self._peaks = Column(state, lambda host: use.of_host(host).peak, float)
        is_busy = self._peaks() > cpu_use.BUSY_PERCENT
        self._hosts = draft.by_load.in_pools(
            pool
            for pool, hosts in draft.by_load.pools.items()
            if zone in (None, pool[0]) and (hosts & is_busy).any()
        )
        self._measured = Column(
            state, lambda h: use.of_host(h).measured, numpy.float32
        )
        self._unknown = Column(state, lambda h: use.of_host(h).unknown, float)
        self._scales = numpy.array(list(map(use.percent_per_cpu, state.hosts)))

    def moves(self, percent: float) -> Iterator[bool]:
        """Relieve the busiest host again and again. Yields after each move."""
        draft, hopeful = self._draft, self._hosts.copy()
        total = int((hopeful & (self._peaks() > percent)).sum())
        while (
            hot := hopeful & (self._peaks() > percent)
        ).any() and not draft.is_full:
            draft.progress('Cooling hosts', total - int(hot.sum()), total)
            row = (self._peaks() * hot).argmax()
            if self._relieve(self._state.hosts[row]):
                yield True
            else:
                hopeful[row] = False

    def _relieve(self, source: model.Host) -> bool:
        """Move one guest, if that helps and the failover reserve allows it."""
        hosts = self._hosts.copy()
        for _ in range(_MOST_REFUSALS):
            if not (option := self._best_move(source, hosts)):
                break
            mark = self._state.mark()
            if self._draft.take(option) and self._reserve.allows():
                return True
            self._state.undo(mark)
            hosts[self._state.positions[option.fit.host]] = False
        return False

    def _best_move(self, source: model.Host, hosts: Mask) -> Option | None:
        draft, use = self._draft, self._draft.use
        now, scale = use.of_host(source), use.percent_per_cpu(source)
        moved = {made.before.uuid for made in draft.moves}
        relief = [
            (float(cpu_use.peak(now.measured - own * scale)), guest, own)
            for guest in self._state.guests_on(source)
            if guest.uuid not in moved
            and (own := use.of_guest(guest)) is not None
        ]
        ceiling = now.peak - _LEAST_GAIN
        best, best_cost = None, (True, ceiling)
        for left, guest, own in sorted(relief, key=lambda each: each[0]):
            if left >= ceiling or (False, left) >= best_cost:
                break
            cooler = hosts & destinations.open_to(draft, guest)
            peaks = self._peaks_with(own, cooler & (self._peaks() < ceiling))
            options = destinations.by_key(
                draft, guest, peaks, groups.Layout.is_no_worse, peaks < ceiling
            )
            if option := next(options, None):
                peak = max(left, peaks[self._state.positions[option.fit.host]])
                # Any live move is better than one that stops the guest.
                cost = stops(guest, option.action), peak
                if cost < best_cost:
                    best, best_cost = option, cost
        return best

    def _peaks_with(self, own: cpu_use.Series, hosts: Mask) -> Numbers:
        """``CPUUse.peak_with`` for these hosts. The others get infinity."""
        peaks = numpy.full(len(hosts), numpy.inf)
        series = self._measured()[hosts] + numpy.outer(
            self._scales[hosts], own
        )
        peaks[hosts] = cpu_use.peak(series) + self._unknown()[hosts]
        return peaks
