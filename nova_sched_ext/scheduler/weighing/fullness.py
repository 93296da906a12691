"""How full each host's CPU pool would be with the request's next guest."""

import os_resource_classes as orc

from nova_sched_ext.policy import cpu
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import inflight


class Fullness:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._usage = request.usage
        self._pinned = request.once(demand.cpus).pinned
        self._shares: dict[Host, float | None] = {}
        self._corrected: set[str] = set()

    def of(self, hosts: list[Host]) -> list[float | None]:
        """From 0 up; None for a host whose pool is missing or unknown."""
        load, shares = inflight.Load(self._request), self._shares
        # From pass to pass only the picked hosts change, ours and others'.
        changed = load.providers | self._corrected
        changed.update(pick.host.uuid for pick in self._request.picks[-1:])
        self._corrected = load.providers
        for host in hosts:
            if host.uuid in changed or host not in shares:
                shares[host] = self._share(host, load)
        return list(map(shares.__getitem__, hosts))

    def _share(self, host: Host, load: inflight.Load) -> float | None:
        offered = host.state.allocation_candidates
        drawn = candidates.cpu_pool(offered[0], host.uuid) if offered else None
        if drawn is None:
            return None
        resource_class, amount = drawn
        reported = self._usage.of(host.uuid, resource_class)
        if reported is None:
            return None
        used, capacity = reported
        if self._pinned and resource_class == orc.VCPU:
            # On a legacy host; pinned guests gain nothing from its ratio.
            capacity = min(capacity, cpu.pinnable_cpus(host.cells) or capacity)
        used = load.used((host.uuid, resource_class), used)
        return (used + amount) / capacity if capacity else None
