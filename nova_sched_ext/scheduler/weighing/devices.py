"""What a host's devices mean for its rank."""

from collections.abc import Sequence
from typing import Any

from nova_sched_ext import model
from nova_sched_ext.policy import load
from nova_sched_ext.policy import ownership
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request


def _takes_a_device(candidate: candidates.Candidate) -> bool:
    return any(
        load.is_scarce_class(c) for _, c, _ in candidates.amounts(candidate)
    )


class Devices:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._owners = request.once(demand.DeviceOwners)
        self._wants_pci = bool(field(request.spec, 'pci_requests', 'requests'))
        self._protected = aggregates.PerHost(self._is_protected)

    def would_waste(self, host: Host) -> bool:
        """Whether the host has free devices, and the guest needs none."""
        return (
            not self._wants_pci
            and self.has_free(host)
            and self._protected[host.state]
            and not _takes_a_device(host.state.allocation_candidates[0])
        )

    def would_fail(self, host: Host) -> bool:
        """Whether libvirt would take the guest's Cyborg device for nova's."""
        offered = host.state.allocation_candidates
        if not (self._owners.has_profile and offered):
            return False
        usage = self._request.usage
        shared = ownership.shared_mdev_classes(
            {uuid: usage.facts(uuid) for uuid in usage.children(host.uuid)}
        )
        return any(
            not shared.isdisjoint(candidates.held_on(offered[0], provider))
            for suffix, providers in offered[0]['mappings'].items()
            if self._owners.of(suffix) is model.Owner.CYBORG
            for provider in providers
        )

    def has_free(self, host: Host) -> bool:
        """Whether it has a free PCI device, vGPU or accelerator."""
        pci = host.state.pci_stats
        if pci and pci.pools and any(pool['count'] for pool in pci.pools):
            return True
        usage = self._request.usage
        for uuid in usage.children(host.uuid):
            if load.has_free_device(usage.facts(uuid), usage.free(uuid)):
                return True
        return False

    def _is_protected(self, of_host: Sequence[Any]) -> bool:
        metadata = aggregates.checked(
            of_host, load.PROTECT_KEY, load.parse_switch, 'true or false'
        )
        default = self._request.settings.protect_device_hosts
        return load.protects_devices(metadata, default)
