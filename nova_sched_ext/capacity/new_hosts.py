"""Empty copies of a host, added to the racks of its zone."""

from collections.abc import Iterator, Mapping
import dataclasses
import itertools

import os_traits

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import host_usage

#: Stands for the rack of a new host in a zone that has no racks.
NO_RACK = ''


def emptied(host: model.Host) -> model.Host:
    """The host in service and without guests.

    PCI devices that guests hold stay taken, because nova does not list them.
    """
    return dataclasses.replace(
        host,
        numa_cells=tuple(map(host_usage.emptied_node, host.numa_cells)),
        vcpus_used=0,
        memory_mb_used=0,
        disk_gb_used=0,
        disk_available_least_gb=None,
        disabled=False,
        up=True,
        failed_builds=0,
        io_workload=0,
    )


def emptied_tree(cloud: index.Index, host: model.Host) -> list[model.Provider]:
    """The providers of the host, as they would be for ``emptied(host)``."""
    tree = []
    for provider in cloud.trees.get(host.uuid, ()):
        inventories = provider.inventories
        # Ironic reserves the whole of a node that is in use or being cleaned.
        if host.is_bare_metal:
            inventories = {
                name: dataclasses.replace(inventory, reserved=0)
                for name, inventory in inventories.items()
            }
        traits = provider.traits - {os_traits.COMPUTE_STATUS_DISABLED}
        tree.append(
            dataclasses.replace(
                provider, traits=traits, inventories=inventories
            )
        )
    return tree


class NewHosts:
    """Adds hosts that have the hardware and the aggregates of ``like``."""

    def __init__(self, cloud: index.Index, like: model.Host) -> None:
        self._cloud, self._like = cloud, like
        self._empty, self._tree = emptied(like), emptied_tree(cloud, like)
        self._aggregates_of: dict[str, list[model.Aggregate]] = {}
        for aggregate in cloud.cloud.aggregates:
            for name in aggregate.hosts:
                self._aggregates_of.setdefault(name, []).append(aggregate)
        #: The hosts of each rack of the zone, by the rack's name.
        self.racks: dict[str, list[model.Host]] = {}
        zone = cloud.zone_of(like.name)
        for host in cloud.hosts:
            domains = cloud.domains_of(host.name)
            is_alike = host.is_bare_metal == like.is_bare_metal
            if domains and is_alike and cloud.zone_of(host.name) == zone:
                name = '+'.join(sorted(map(str, domains)))
                self.racks.setdefault(name, []).append(host)
        self.racks = dict(sorted(self.racks.items())) or {NO_RACK: [like]}

    def added(self, counts: Mapping[str, int]) -> model.Cloud:
        """The cloud with this many new hosts in each rack, listed last."""
        cloud = self._cloud.cloud
        hosts, providers = list(cloud.hosts), list(cloud.providers)
        members = {a.uuid: list(a.hosts) for a in cloud.aggregates}
        free_names = self._free_names()
        for rack, count in counts.items():
            joined = self._joined_in(rack)
            for name in itertools.islice(free_names, count):
                host, tree = self._copy(name, joined)
                hosts.append(host)
                providers += tree
                for uuid in joined:
                    members[uuid].append(name)
        return dataclasses.replace(
            cloud,
            hosts=tuple(hosts),
            providers=tuple(providers),
            aggregates=tuple(
                dataclasses.replace(a, hosts=tuple(members[a.uuid]))
                for a in cloud.aggregates
            ),
        )

    def _free_names(self) -> Iterator[str]:
        taken = {n for h in self._cloud.hosts for n in (h.name, h.node)}
        wanted = (f'new-{number}' for number in itertools.count(1))
        return (name for name in wanted if name not in taken)

    def _is_rack(self, aggregate: model.Aggregate) -> bool:
        key = self._cloud.settings.failure_domain_key
        return bool(aggregate.metadata.get(key, '').strip())

    def _joined_in(self, rack: str) -> frozenset[str]:
        """The UUIDs of the aggregates that a new host in this rack joins."""
        own = self._aggregates_of.get(self._like.name, [])
        if self._like in self.racks[rack]:
            return frozenset(aggregate.uuid for aggregate in own)
        # Copy the rack's aggregates from its plainest host, so that the new
        # host does not inherit those that serve a special purpose.
        neighbours = min(
            (self._aggregates_of[host.name] for host in self.racks[rack]),
            key=len,
        )
        joined = [a for a in own if not self._is_rack(a)]
        joined += filter(self._is_rack, neighbours)
        if not any(map(_is_zone, joined)):
            joined += filter(_is_zone, neighbours)
        return frozenset(aggregate.uuid for aggregate in joined)

    def _copy(
        self, name: str, joined: frozenset[str]
    ) -> tuple[model.Host, list[model.Provider]]:
        like = self._like
        own = {a.uuid for a in self._aggregates_of.get(like.name, ())}

        def new(uuid: str) -> str:
            return names.uuid_of(f'copy of {uuid}', name)

        tree = [
            dataclasses.replace(
                provider,
                uuid=new(provider.uuid),
                # A device's name begins with its node's, and shows its owner.
                name=name + provider.name.removeprefix(like.node),
                root=new(like.uuid),
                parent=provider.parent and new(provider.parent),
                # Nova mirrors its aggregates on the root provider.
                aggregates=provider.aggregates
                if provider.parent
                else provider.aggregates - own | joined,
            )
            for provider in self._tree
        ]
        host = dataclasses.replace(
            self._empty, uuid=new(like.uuid), name=name, node=name
        )
        return host, tree


def _is_zone(aggregate: model.Aggregate) -> bool:
    return bool(aggregate.metadata.get('availability_zone'))
