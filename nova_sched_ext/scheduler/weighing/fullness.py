"""How full each host would be with the request's next guest."""

from collections.abc import Mapping
import operator
from typing import Any

import os_resource_classes as orc

from nova_sched_ext import reasons
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import load
from nova_sched_ext.policy import ownership
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.cpu import CPURule
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.scheduler.weighing.devices import Devices

_CONTESTED = operator.attrgetter('contested')


class Fullness:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._usage = request.usage
        self._pinned = request.once(demand.cpus).pinned
        self._devices = request.once(Devices)
        self._keys: dict[Host, load.Key | None] = {}
        self._corrected: set[str] = set()
        self._keep_empty = False

    def of(
        self, hosts: list[Host], multipliers: Mapping[Any, float]
    ) -> list[load.Key | None]:
        """None for a host whose resources are unknown, or not ours to weigh.

        :param multipliers: by HostState. A negative one packs.
        """
        keys, in_flight = self._keys, inflight.Load(self._request)
        if self._keep_empty != self._other_kind_needs_hosts(hosts):
            self._keep_empty = not self._keep_empty
            keys.clear()
        # From pass to pass only the picked hosts change, ours and others'.
        corrected = in_flight.providers
        changed = corrected | self._corrected
        changed.update(pick.host.uuid for pick in self._request.picks[-1:])
        self._corrected = corrected
        for host in hosts:
            if host not in keys or host.uuid in changed:
                keys[host] = self._key(
                    host,
                    in_flight if host.uuid in corrected else None,
                    pack=multipliers[host.state] < 0,
                )
        return list(map(keys.__getitem__, hosts))

    def _other_kind_needs_hosts(self, hosts: list[Host]) -> bool:
        """Whether opening an empty legacy host takes it from the other kind.

        Without a sign of that kind, legacy hosts are spread like any others.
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

    def _key(
        self, host: Host, in_flight: inflight.Load | None, pack: bool
    ) -> load.Key | None:
        offered, uuid = host.state.allocation_candidates, host.uuid
        if not offered:
            return None
        shares, scarce = [], 0
        # A shared pool, or a boot volume, takes nothing from the host itself.
        for name, amount in candidates.held_on(offered[0], uuid).items():
            reported = self._usage.of(uuid, name)
            if name not in ownership.HOST_CLASSES or reported is None:
                continue
            used, capacity = reported
            if in_flight:
                used = in_flight.used((uuid, name), used)
            if name == orc.VCPU and (self._pinned or self._keep_empty):
                if self._keep_empty and not used and host.legacy:
                    scarce += 1
                if self._pinned and host.legacy:
                    # Pinned guests gain nothing from the host's ratio.
                    capacity = min(capacity, cpu.pinnable_cpus(host.cells))
            if capacity:
                shares.append((used + amount) / capacity)
        if not shares:
            return None
        return load.key(
            shares,
            scarce=scarce + self._devices.would_waste(host),
            last_resort=host.contested or self._devices.would_fail(host),
            pack=pack,
        )
