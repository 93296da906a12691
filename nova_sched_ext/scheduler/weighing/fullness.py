"""The order of hosts for a request's next guest, by room and by load."""

from collections.abc import Mapping, Sequence
import datetime
import operator
from typing import Any, NamedTuple

import os_resource_classes as orc
from oslo_utils import timeutils

from nova_sched_ext import reasons
from nova_sched_ext.policy import load
from nova_sched_ext.policy import ownership
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.cpu import CPURule
from nova_sched_ext.scheduler.sizes import Size
from nova_sched_ext.scheduler.weighing import fragmentation
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.scheduler.weighing.devices import Devices

_CONTESTED = operator.attrgetter('contested')
# A compute renews its metrics every minute, unless it is configured otherwise.
_OLDEST_METRIC = datetime.timedelta(minutes=5)


class _Rank(NamedTuple):
    """A host's key is ``before``, then its loss of room, then ``after``."""

    before: load.Key
    after: load.Key
    effects: fragmentation.Effects
    #: Whether it is kept for guests with devices, or as an empty legacy host.
    scarce: bool
    #: Whether it is to be filled further before any scarce host is used.
    precedes_scarce: bool


def last_room_taken(request: Request, host: Host) -> Sequence[Size]:
    """The larger guests whose last room on the host this guest would take."""
    rank = request.once(_ranks).get(host)
    lost = request.once(_lost_room)
    return lost.get(rank.effects, ()) if rank else ()


def _ranks(request: Request) -> dict[Host, _Rank | None]:
    return {}


def _lost_room(request: Request) -> dict[fragmentation.Effects, list[Size]]:
    return {}


class Fullness:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._usage = request.usage
        self._pinned = request.once(demand.cpus).pinned
        self._devices = request.once(Devices)
        self._room = (
            fragmentation.Estimator(request)
            if request.settings.keep_room
            else None
        )
        self._ranks = request.once(_ranks)
        self._lost = request.once(_lost_room)
        self._corrected: set[str] = set()
        self._keep_empty = False
        self._oldest = timeutils.utcnow(with_timezone=True) - _OLDEST_METRIC

    def of(
        self, hosts: list[Host], multipliers: Mapping[Any, float]
    ) -> list[load.Key | None]:
        """The lowest key is the best. A host of unknown resources has None.

        :param multipliers: by HostState. A negative one packs.
        """
        ranks, in_flight = self._ranks, inflight.Load(self._request)
        if self._keep_empty != self._other_kind_needs_hosts(hosts):
            self._keep_empty = not self._keep_empty
            ranks.clear()
        # Between the passes of a multi-create, a host changes only if this
        # request or a parallel one has picked it.
        corrected = in_flight.providers
        changed = corrected | self._corrected
        changed.update(pick.host.uuid for pick in self._request.picks[-1:])
        self._corrected = corrected
        for host in hosts:
            if host not in ranks or host.uuid in changed:
                ranks[host] = self._rank(
                    host,
                    in_flight if host.uuid in corrected else None,
                    pack=multipliers[host.state] < 0,
                )
        return self._keys(list(map(ranks.__getitem__, hosts)))

    def _keys(self, ranks: list[_Rank | None]) -> list[load.Key | None]:
        """Adds each host's loss of room, which depends on the other hosts."""
        if not (self._room and self._room.larger.sizes):
            return [s and (*s.before, *s.after) for s in ranks]
        larger, known = self._room.larger, list(filter(None, ranks))
        self._lost.update(larger.lost([each.effects for each in known]))
        losses = {key: larger.loss(lost) for key, lost in self._lost.items()}
        # A scarce host must not win just because it loses less room. So it is
        # given at least the loss of the best ordinary host, counting only the
        # sizes that some scarce host could hold.
        least = 0.0
        if scarce := {s.effects for s in known if s.scarce}:
            possible = larger.possible_on(scarce)
            least = min(
                (
                    larger.loss(filter(possible.__contains__, self._lost[key]))
                    for key in {s.effects for s in known if s.precedes_scarce}
                ),
                default=0.0,
            )
        return [
            s
            and (
                *s.before,
                max(least, losses[s.effects])
                if s.scarce
                else losses[s.effects],
                *s.after,
            )
            for s in ranks
        ]

    def _other_kind_needs_hosts(self, hosts: list[Host]) -> bool:
        """Whether empty legacy hosts must be kept for the other kind of guest.

        A legacy host serves either pinned or floating guests. While nothing
        shows that the other kind exists, legacy hosts are spread like others.
        """
        if not self._request.is_enabled(CPURule.filter_name):
            return False
        refusals = self._request.refusals
        codes = {refusal.code for refusal in refusals.values()}
        if reasons.PINNED_FLOATING_CONFLICT in codes:
            return True
        if any(map(_CONTESTED, hosts)):
            return True
        if not (self._pinned and any(host.legacy for host in hosts)):
            return False
        # Floating guests on the newer hosts will spill over to these.
        newer = [host.uuid for host in hosts if not host.legacy] + [
            uuid
            for uuid, refusal in refusals.items()
            if refusal.code == reasons.PINNED_HOLDS_VCPU
        ]
        return any(
            (self._usage.of(uuid, orc.VCPU) or (0, 0))[0] for uuid in newer
        )

    def _rank(
        self, host: Host, in_flight: inflight.Load | None, pack: bool
    ) -> _Rank | None:
        if not (offered := host.state.allocation_candidates):
            return None
        pools = self._pools(host, in_flight)
        # A shared pool, or a boot volume, takes nothing from the host itself.
        with_guest = {
            name: (pools[name][0] + amount, pools[name][1])
            for name, amount in candidates.held_on(
                offered[0], host.uuid
            ).items()
            if name in pools
        }
        cells_to_pin = host.cells if self._pinned else ()
        if not (shares := load.shares(with_guest, cells_to_pin).values()):
            return None
        scarce = self._devices.would_waste(host) + (
            self._keep_empty
            and orc.VCPU in with_guest
            and not pools[orc.VCPU][0]
            and host.legacy
        )
        # A host on which the guest may fail comes even after a busy one.
        may_fail = host.contested or self._devices.would_fail(host)
        last_resort = 2 if may_fail else int(self._is_busy(host))
        key = load.key(
            shares, scarce=scarce, last_resort=last_resort, pack=pack
        )
        if not self._room:
            return _Rank(key, (), (), False, False)
        effects = self._room.effects(host, pools, orc.DISK_GB in with_guest)
        if pack:
            # A cloud that packs opens an empty host last, whatever the loss.
            is_empty = not any(used for used, _ in pools.values())
            before = last_resort, scarce, is_empty
            after = self._room.unused_share(host, shares), *key
            return _Rank(before, after, effects, False, False)
        precedes = not (scarce or last_resort) and (
            max(shares) <= load.NEARLY_FULL
        )
        return _Rank((last_resort,), key, effects, bool(scarce), precedes)

    def _is_busy(self, host: Host) -> bool:
        """Whether a floating guest would be short of CPU time there."""
        limit = self._request.settings.busy_host_percent
        if self._pinned or not limit or host.state.metrics is None:
            return False
        for metric in host.state.metrics.objects:
            if metric.name == 'cpu.percent' and metric.value > limit:
                taken = field(metric, 'timestamp')
                is_fresh = bool(taken and taken >= self._oldest)
                return is_fresh and _unpinned_percent(host, metric) > limit
        return False

    def _pools(
        self, host: Host, in_flight: inflight.Load | None
    ) -> dict[str, tuple[int, int]]:
        """The used amount and the capacity of the host's own resources."""
        uuid, pools = host.uuid, {}
        for name in ownership.HOST_CLASSES:
            if pool := self._usage.of(uuid, name):
                if in_flight:
                    pool = in_flight.used((uuid, name), pool[0]), pool[1]
                pools[name] = pool
        return pools


def _unpinned_percent(host: Host, metric: Any) -> float:
    """How busy a host's other CPUs are, if its pinned ones are never idle."""
    percent: float = metric.value
    pinned = sum(len(node.pinned_cpus) for node in host.cells)
    if not pinned:
        return percent
    cpus = sum(len(node.cpuset | node.pcpuset) for node in host.cells)
    return (percent * cpus - 100 * pinned) / max(cpus - pinned, 1)
