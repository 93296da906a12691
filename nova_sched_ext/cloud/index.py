"""Look-ups over a cloud, each built once."""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
import functools
from typing import Any, TypeVar
import weakref

import os_resource_classes as orc
import os_traits
from oslo_config import types

from nova_sched_ext import conf
from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.model import ProviderFacts
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import smt
from nova_sched_ext.policy import spread

T = TypeVar('T')

#: The aggregate metadata that says that its hosts' disks are one pool.
DISK_POOL_KEY = 'shared_disk_pool'
#: Neutron names a segment's aggregate and provider with this and its ID.
SEGMENT_PREFIX = 'Neutron segment id '
_IMAGE_TYPE = 'COMPUTE_IMAGE_TYPE_'
_OFF_HOST_STATES = ('shelved_offloaded', 'deleted')


class Index:
    def __init__(self, cloud: model.Cloud) -> None:
        self.cloud = cloud
        self.providers = {p.uuid: p for p in cloud.providers}
        self.hosts = sorted(cloud.hosts, key=lambda h: (h.name, h.node))

    @property
    def hypervisors(self) -> list[model.Host]:
        """The hosts, without Ironic's nodes."""
        return [host for host in self.hosts if not host.is_bare_metal]

    def option(
        self, section: str, name: str, default: T, parse: Callable[[Any], T]
    ) -> T:
        """A nova.conf option. In a cloud file its value may be anything."""
        value = self.cloud.options.get(section, {}).get(name)
        try:
            return default if value in (None, '') else parse(value)
        except (TypeError, ValueError) as error:
            raise errors.Error(f'[{section}] {name}: {error}') from None

    def listed(self, section: str, name: str) -> list[str]:
        empty: list[str] = []
        return self.option(section, name, empty, types.List())

    def enabled(self, section: str, name: str) -> bool:
        return self.option(section, name, False, types.Boolean())

    @functools.cached_property
    def settings(self) -> conf.Settings:
        values: dict[str, Any] = {
            o.dest: self.option(conf.GROUP, o.dest, o.default, o.type)
            for o in conf.OPTIONS
        }
        return conf.Settings(**values)

    @property
    def smt_trait(self) -> str:
        return smt.placement_trait(self.settings.smt_trait)

    def lacks(self, *kinds: model.GapKind) -> bool:
        """Whether a part of one of these kinds could not be read."""
        return any(gap.kind in kinds for gap in self.cloud.gaps)

    @property
    def is_written_by_hand(self) -> bool:
        return not (self.cloud.read_at or self.cloud.nova_version)

    @functools.cached_property
    def _nodes(self) -> dict[tuple[str | None, str | None], model.Host]:
        return {(host.name, host.node): host for host in self.hosts}

    @functools.cached_property
    def _only_nodes(self) -> dict[str | None, model.Host]:
        by_name = _grouped((host.name, host) for host in self.hosts)
        return {name: hs[0] for name, hs in by_name.items() if len(hs) == 1}

    def host_of(self, guest: model.Guest) -> model.Host | None:
        if guest.vm_state in _OFF_HOST_STATES:
            return None
        exact = self._nodes.get((guest.host, guest.node))
        # A guest keeps the old name of a node that was renamed.
        return exact or self._only_nodes.get(guest.host)

    @functools.cached_property
    def host_names(self) -> dict[str, str]:
        """Each host's name, by the UUID of its compute node."""
        return {host.uuid: host.name for host in self.hosts}

    @functools.cached_property
    def placed(self) -> list[tuple[model.Guest, model.Host]]:
        """The guests that are on a host, by UUID."""
        return [
            (guest, host)
            for guest in sorted(self.cloud.guests, key=lambda g: g.uuid)
            if (host := self.host_of(guest))
        ]

    @functools.cached_property
    def _guests(self) -> dict[str, list[model.Guest]]:
        return _grouped((host.uuid, guest) for guest, host in self.placed)

    def guests_on(self, host: model.Host) -> Sequence[model.Guest]:
        return self._guests.get(host.uuid, ())

    @functools.cached_property
    def groups(self) -> dict[str, model.Group]:
        return {group.uuid: group for group in self.cloud.groups}

    @functools.cached_property
    def trees(self) -> dict[str, list[model.Provider]]:
        """Providers by name, by their root's UUID."""
        by_name = sorted(self.cloud.providers, key=lambda p: p.name)
        return _grouped((provider.root, provider) for provider in by_name)

    @functools.cached_property
    def sharing(self) -> list[model.Provider]:
        """The providers that serve other trees, such as a shared disk."""
        trait = os_traits.MISC_SHARES_VIA_AGGREGATE
        return [p for p in self.providers.values() if trait in p.traits]

    def serving(self, root: str) -> list[model.Provider]:
        """A host's own providers, and those that share with it."""
        tree = self.trees.get(root, [])
        return tree + [
            pool
            for pool in self.sharing
            if pool.root != root
            and any(pool.aggregates & own.aggregates for own in tree)
        ]

    def free(self, provider: str, name: str) -> int:
        """What Placement would still grant; below 0 if it is overdrawn."""
        inventory = self.inventory(provider, name)
        granted = capacity(inventory) if inventory else 0
        return granted - self.usage[provider, name]

    def traits_of(self, host: model.Host) -> frozenset[str]:
        root = self.providers.get(host.uuid)
        return root.traits if root else frozenset()

    def image_formats(self, host: model.Host) -> frozenset[str]:
        return frozenset(
            trait.removeprefix(_IMAGE_TYPE).lower()
            for trait in self.traits_of(host)
            if trait.startswith(_IMAGE_TYPE)
        )

    def inventory(self, provider: str, name: str) -> model.Inventory | None:
        found = self.providers.get(provider)
        return found.inventories.get(name) if found else None

    @functools.cached_property
    def usage(self) -> collections.Counter[tuple[str, str]]:
        """What all consumers hold, by provider UUID and resource class."""
        cloud = self.cloud
        usage = collections.Counter[tuple[str, str]]()
        for allocations in (
            *(guest.allocations for guest in cloud.guests),
            *(g.migration.allocations for g in cloud.guests if g.migration),
            *cloud.other_allocations.values(),
        ):
            for provider, amounts in allocations.items():
                for name, amount in amounts.items():
                    usage[provider, name] += amount
        return usage

    @functools.cached_property
    def _metadata(self) -> dict[str, list[Mapping[str, str]]]:
        return _grouped(
            (host, aggregate.metadata)
            for aggregate in self.cloud.aggregates
            for host in aggregate.hosts
        )

    def metadata_of(self, host_name: str) -> Sequence[Mapping[str, str]]:
        """The metadata of each aggregate that a host is in."""
        return self._metadata.get(host_name, ())

    @functools.cached_property
    def disk_pools(self) -> dict[str, list[model.Host]]:
        """The hosts of each declared ``shared_disk_pool``, by its name."""
        return _grouped(
            (name, host)
            for host in self.hypervisors
            if (name := self.disk_pool_of(host.name))
        )

    def disk_pool_of(self, host_name: str) -> str | None:
        names = (
            metadata.get(DISK_POOL_KEY, '').strip()
            for metadata in self.metadata_of(host_name)
        )
        return min(filter(None, names), default=None)

    @functools.cached_property
    def segments(self) -> dict[str, str]:
        """The segments of routed networks, by their aggregates' UUIDs."""
        found = {
            aggregate: provider.uuid
            for provider in self.cloud.providers
            if not (provider.parent or provider.traits)
            and provider.inventories.keys() <= {orc.IPV4_ADDRESS}
            and provider.uuid not in self.host_names
            for aggregate in provider.aggregates
        }
        for each in self.cloud.aggregates:
            if each.name.startswith(SEGMENT_PREFIX):
                found[each.uuid] = each.name.removeprefix(SEGMENT_PREFIX)
        return found

    def segments_of(self, host: model.Host) -> set[str]:
        """The host's segments in Placement, where the scheduler looks."""
        root = self.providers.get(host.uuid)
        joined = self.segments.keys() & (root.aggregates if root else ())
        return {self.segments[aggregate] for aggregate in joined}

    def ratios_of(self, host: model.Host) -> dict[str, float]:
        return overcommit.strictest(
            overcommit.read_ratios(metadata)[0]
            for metadata in self.metadata_of(host.name)
        )

    @functools.cached_property
    def default_zone(self) -> str:
        return self.option('DEFAULT', 'default_availability_zone', 'nova', str)

    def zone_of(self, host_name: str) -> str:
        zones = (
            m.get('availability_zone') for m in self.metadata_of(host_name)
        )
        return min(filter(None, zones), default=self.default_zone)

    @functools.cached_property
    def _zones(self) -> set[str | None]:
        return {
            a.metadata.get('availability_zone') for a in self.cloud.aggregates
        }

    def home_zone(self, guest: model.Guest) -> str:
        """The zone that binds a guest, or else that of its host.

        Nova ignores a guest's zone if no aggregate has it.
        """
        if guest.zone and guest.zone in self._zones:
            return guest.zone
        return self.zone_of(guest.host or '')

    @functools.cached_property
    def _domains(self) -> dict[str, spread.Domains]:
        key = self.settings.failure_domain_key
        return {
            host: spread.domains_of(metadata, key, self.default_zone)
            for host, metadata in self._metadata.items()
        }

    def domains_of(self, host_name: str) -> spread.Domains:
        return self._domains.get(host_name, frozenset())


def cached(find: Callable[[Index], T]) -> Callable[[Index], T]:
    """Caches a function of an Index for as long as that Index lives."""
    found = weakref.WeakKeyDictionary[Index, T]()

    def look_up(cloud: Index) -> T:
        if cloud not in found:
            found[cloud] = find(cloud)
        return found[cloud]

    return look_up


def capacity(inventory: model.Inventory) -> int:
    usable = inventory.total - inventory.reserved
    return int(usable * inventory.allocation_ratio)


def facts_of(provider: model.Provider) -> ProviderFacts:
    return ProviderFacts(
        is_root=provider.uuid == provider.root,
        traits=provider.traits,
        resource_classes=provider.inventories.keys(),
    )


def _grouped(pairs: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
