"""Where a guest could be migrated to, as far as a report can tell."""

import collections
from collections.abc import Hashable, Iterator, Mapping

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import charges
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import threads
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import smt
from nova_sched_ext.policy import spread

#: Hosts by name, by the failure domains that they are in.
Shelves = dict[spread.Domains, dict[str, model.Host]]

_SPEC_SCOPE = 'aggregate_instance_extra_specs:'
_TENANT_KEY = 'filter_tenant_id'


class Room:
    """The hosts' free room, less what proposed moves have taken.

    Room that a move frees is not reused, so each move stands alone. Guests
    that ask for the same share one list of hosts, which keeps the search
    from growing with the square of the cloud.
    """

    def __init__(self, cloud: index.Index) -> None:
        self._cloud = cloud
        self._usage = collections.Counter(cloud.usage)
        self._shelves: dict[Hashable, Shelves] = {}
        self._arrived: dict[str, list[model.Guest]] = {}

    def destinations(self, guest: model.Guest, source: model.Host) -> Shelves:
        """Hosts of the right kind. Ask ``admits`` before choosing one."""
        wanted = self._wanted(guest, source)
        matched = self._matched_metadata(guest, source)
        key = (
            source.cell,
            source.hypervisor_type,
            guest.zone,
            guests.thread_policy(guest),
            guests.is_pinned(guest),
            tuple(sorted(guests.traits(guest).items())),
            tuple(sorted((wanted or {}).items())),
            matched,
        )
        if key not in self._shelves:
            shelves: Shelves = {}
            for host in self._cloud.hosts if wanted else ():
                if (
                    self._suits(guest, source, host)
                    and self._matched_metadata(guest, host) == matched
                    and self.has_room(guest, source, host)
                ):
                    domains = self._cloud.domains_of(host.name)
                    shelves.setdefault(domains, {})[host.name] = host
            self._shelves[key] = shelves
        return self._shelves[key]

    def admits(self, guest: model.Guest, host: model.Host) -> bool:
        projects = self._values(host, _TENANT_KEY, prefix=True)
        return not projects or guest.project_id in projects

    def has_room(
        self, guest: model.Guest, source: model.Host, host: model.Host
    ) -> bool:
        amounts = self._amounts(guest, source, host)
        ratios = self._cloud.ratios_of(host)
        for name, wanted in amounts.items():
            inventory = self._cloud.inventory(host.uuid, name)
            if not inventory or wanted > inventory.max_unit:
                return False
            if overcommit.judge_ratio(
                name,
                used=self._usage[host.uuid, name],
                wanted=wanted,
                usable=inventory.total - inventory.reserved,
                ratio=min(
                    inventory.allocation_ratio,
                    ratios.get(name, inventory.allocation_ratio),
                ),
            ):
                return False
        if not cpu.is_legacy(host.numa_cells):
            return True
        pinned = guests.is_pinned(guest)
        present = [
            guests.is_pinned(other)
            for other in (
                *self._cloud.guests_on(host),
                *self._arrived.get(host.uuid, ()),
            )
        ]
        if cpu.judge_sharing(
            pinned, has_pinned=any(present), has_floating=not all(present)
        ):
            return False
        return not pinned or not cpu.judge_pinnable(
            used=self._usage[host.uuid, 'VCPU'],
            wanted=amounts['VCPU'],
            pinnable=cpu.pinnable_cpus(host.numa_cells),
        )

    def take(
        self, guest: model.Guest, source: model.Host, host: model.Host
    ) -> None:
        for name, amount in self._amounts(guest, source, host).items():
            self._usage[host.uuid, name] += amount
        self._arrived.setdefault(host.uuid, []).append(guest)

    def zone_of(self, host: model.Host) -> str:
        zones = self._values(host, 'availability_zone')
        return min(zones, default=self._cloud.default_zone)

    def _wanted(
        self, guest: model.Guest, source: model.Host
    ) -> Mapping[str, int] | None:
        """None for a guest with a device, which few drivers can migrate."""
        if 'pci_passthrough:alias' in guest.flavor.extra_specs or any(
            self._cloud.providers[uuid].root != uuid
            for uuid in guest.allocations.keys() & self._cloud.providers.keys()
        ):
            return None
        return guest.allocations.get(source.uuid)

    def _amounts(
        self, guest: model.Guest, source: model.Host, host: model.Host
    ) -> dict[str, int]:
        amounts = dict(self._wanted(guest, source) or {})
        if guests.is_pinned(guest):
            for name in charges.CPU_CLASSES:
                amounts.pop(name, None)
            pinned = sum(
                len(cell.pinning) + len(cell.reserved_cpus)
                for cell in guest.numa_cells
            )
            amounts['VCPU'] = guests.floating_vcpus(guest)
            pool = 'VCPU' if cpu.is_legacy(host.numa_cells) else 'PCPU'
            amounts[pool] = amounts.get(pool, 0) + pinned
        return {name: amount for name, amount in amounts.items() if amount}

    def _suits(
        self, guest: model.Guest, source: model.Host, host: model.Host
    ) -> bool:
        if (
            host.disabled
            or not host.up
            or host.cell != source.cell
            or host.hypervisor_type != source.hypervisor_type
            or host.hypervisor_type == 'ironic'
            or guest.zone not in (None, self.zone_of(host))
            or threads.judge_guest(self._cloud, guest, host)
        ):
            return False
        asked, traits = guests.traits(guest), self._cloud.traits_of(host)
        return all(
            (name in traits) == (value == 'required')
            for name, value in asked.items()
            if name != smt.ALIAS
        ) and all(asked.get(t) == 'required' for t in self._isolating(host))

    def _isolating(self, host: model.Host) -> Iterator[str]:
        """The traits that a guest must ask for to be let onto a host."""
        enabled = 'enable_isolated_aggregate_filtering'
        if self._cloud.enabled('scheduler', enabled):
            for metadata in self._cloud.metadata_of(host.name):
                for name, value in guests.requested(metadata, 'trait'):
                    if value == 'required':
                        yield name

    def _matched_metadata(
        self, guest: model.Guest, host: model.Host
    ) -> frozenset[tuple[str, str]]:
        """What the flavor's extra specs are compared with on a host."""
        keys = {k.removeprefix(_SPEC_SCOPE) for k in guest.flavor.extra_specs}
        return frozenset(
            (key, metadata[key])
            for metadata in self._cloud.metadata_of(host.name)
            for key in metadata.keys() & keys
            if ':' not in key
        )

    def _values(
        self, host: model.Host, key: str, *, prefix: bool = False
    ) -> set[str]:
        return {
            part.strip()
            for metadata in self._cloud.metadata_of(host.name)
            for name, value in metadata.items()
            if name == key or (prefix and name.startswith(key))
            for part in value.split(',')
        }
