"""Builds the guests and the requests that a cloud file declares."""

import collections
from collections.abc import Sequence
import dataclasses
import functools
from typing import Any

import os_resource_classes as orc
from oslo_utils import uuidutils

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import ports
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import hardware
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import names
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cloud.index import Index

_GUEST_HINTS = ('same_host', 'different_host')


class Catalog:
    """Resolves what guests and requests name, and keeps the new names."""

    def __init__(
        self, cloud: model.Cloud, hosts: names.Index[model.Host]
    ) -> None:
        self._cloud = cloud
        self._hosts = hosts
        self._last_number = collections.Counter[str]()
        self.flavors = names.Index[model.Flavor](
            'flavor', ((flavor, flavor.name) for flavor in cloud.flavors)
        )
        # If one flavor's name is another's ID, the name wins.
        for flavor in cloud.flavors:
            if flavor.flavorid and flavor.flavorid not in self.flavors:
                self.flavors.add(flavor, flavor.flavorid)
        self._groups = names.Index[str](
            'server group', ((g.uuid, g.name, g.uuid) for g in cloud.groups)
        )

    @functools.cached_property
    def guests(self) -> names.Index[str]:
        """Guests' UUIDs."""
        keys = ((g.uuid, g.name, g.uuid) for g in self._cloud.guests)
        return names.Index('guest', keys)

    @functools.cached_property
    def _index(self) -> Index:
        return Index(self._cloud)

    def residents(
        self, entry: document.Guests, where: location.Place
    ) -> scenario.Residents:
        hosts = [
            host
            for host in self._hosts.all(entry.host, 'host')
            for _ in range(entry.count or 1)
        ]
        guests = self._new_guests(entry, entry.flavor, len(hosts), where)
        state: dict[str, Any] = {
            'vm_state': entry.state,
            'cpu': model.GuestCPU(entry.cpu_model)
            if entry.cpu_model
            else None,
            'has_volumes': entry.has_volumes,
            'has_shares': entry.has_shares,
        }
        placed = (
            dataclasses.replace(guest, host=host.name, node=host.node, **state)
            for guest, host in zip(guests, hosts, strict=True)
        )
        return scenario.Residents(where, tuple(placed))

    def request(
        self, entry: document.Request, where: location.Place
    ) -> scenario.Boot | scenario.Change:
        _check_keys(entry)
        if entry.action == 'boot':
            return self.boot(entry, where)
        guests = self.guests.all(entry.guest, 'guest') if entry.guest else []
        hosts = self._hosts.all(entry.host, 'host') if entry.host else []
        return scenario.Change(
            where,
            entry.action,
            tuple(guests),
            tuple(host.name for host in hosts),
            self.flavors.one(entry.flavor, 'flavor') if entry.flavor else None,
            self._destination(entry.to) if entry.to else None,
        )

    def _destination(self, name: str) -> model.Host:
        first, *others = self._hosts.all(name, 'to')
        if others:
            raise location.Invalid(
                f'{location.quote(name)} stands for {len(others) + 1} hosts; '
                f'name one, such as {location.quote(first.node)}',
                ('to',),
            )
        return first

    def boot(
        self, entry: document.Request, where: location.Place
    ) -> scenario.Boot:
        guests = self._new_guests(
            entry, entry.flavor or '', entry.count or 1, where
        )
        return scenario.Boot(where, tuple(guests), entry.mode)

    def _new_guests(
        self,
        entry: document.Servers,
        flavor_name: str,
        count: int,
        where: location.Place,
    ) -> list[model.Guest]:
        flavor = self.flavors.one(flavor_name, 'flavor')
        group, zone = self._group(entry), entry.zone
        zone = zone and names.choose('zone', zone, self._zones, 'zone')
        hints = {key: self._hint(key, v) for key, v in entry.hints.items()}
        if group:
            hints['group'] = (group,)
        wired = tuple(map(self._port, entry.ports or ()))
        pci_ports = any(port.vnic_type in ports.PCI_TYPES for port in wired)
        port_requests = tuple(
            model.PortRequest(
                ((orc.NET_BW_EGR_KILOBIT_PER_SEC, port.bandwidth),),
                frozenset({hardware.physnet_trait(port.physnet or '')}),
                number,
            )
            for number, port in enumerate(entry.ports or ())
            if port.bandwidth
        )
        stem = entry.name or flavor.name
        single = entry.name and entry.count is None and count == 1
        guests = []
        first = self._last_number[stem] + 1
        for name in names.numbered(stem, None if single else count, first):
            # With the number of guests in the key, a file that adds to an
            # earlier simulation's result gets no UUID twice.
            key = f'{len(self._cloud.guests)}:{where}:{name}'
            guest = model.Guest(
                uuid=names.uuid_of('guest', key),
                name=name,
                flavor=flavor,
                project_id=entry.project,
                vm_state='building',
                zone=zone,
                group=group,
                hints=hints,
                image_properties=entry.image_properties,
                volume_backed=entry.volume_backed,
                image=entry.image,
                ports=None if entry.ports is None else wired,
                pci_ports=pci_ports,
                port_requests=port_requests,
            )
            self.guests.add(guest.uuid, name, entry.name)
            guests.append(guest)
        if not single:
            self._last_number[stem] += count
        return guests

    def _port(self, entry: document.Port) -> model.Port:
        if not entry.physnet and (
            entry.bandwidth or entry.vnic_type != 'normal'
        ):
            raise location.Invalid("such a port needs a 'physnet'", ('ports',))
        segment = entry.segment and names.choose(
            'segment', entry.segment, self._index.segments.values(), 'ports'
        )
        return model.Port(entry.vnic_type, entry.physnet, segment)

    @functools.cached_property
    def _zones(self) -> set[str]:
        aggregates = self._cloud.aggregates
        zones = {each.metadata.get('availability_zone') for each in aggregates}
        return {self._index.default_zone, *filter(None, zones)}

    def _hint(self, hint: str, values: tuple[str, ...]) -> tuple[str, ...]:
        """The values, with UUIDs in place of guests' names."""
        found: list[str] = []
        for value in values:
            # Nova accepts the UUID of a guest that does not exist.
            if hint in _GUEST_HINTS and not uuidutils.is_uuid_like(value):
                found += self.guests.all(value, 'hints', hint)
            else:
                found.append(value)
        return tuple(found)

    def _group(self, entry: document.Servers) -> str | None:
        named: Sequence[str] = entry.hints.get('group', ())
        found = {self._groups.one(n, 'hints', 'group') for n in named}
        if entry.group:
            found.add(self._groups.one(entry.group, 'group'))
        if len(found) > 1:
            raise location.Invalid('a guest has one server group', ('hints',))
        return next(iter(found), None)


def _check_keys(entry: document.Request) -> None:
    given = set(codec.changed_fields(entry)) - {'action'}
    if entry.action == 'boot':
        stray = given & {'guest', 'host', 'to'}
    else:
        stray = given - {'guest', 'host'}
        if entry.action == 'resize':
            stray.discard('flavor')
        elif entry.action != 'delete':
            stray.discard('to')
        if bool(entry.guest) == bool(entry.host):
            raise location.Invalid(f"{entry.action} needs 'guest' or 'host'")
    if stray:
        raise location.Invalid(
            f'the action {entry.action} does not take this key', (min(stray),)
        )
    if entry.action in ('boot', 'resize') and not entry.flavor:
        raise location.Invalid("the key 'flavor' is missing")
