"""Guests and requests in short form."""

import collections
from collections.abc import Sequence
import dataclasses
import functools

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
_DEFAULT_ZONE = 'nova'


class Catalog:
    """Resolves what guests and requests name, and keeps the new names."""

    def __init__(
        self, cloud: model.Cloud, hosts: names.Index[model.Host]
    ) -> None:
        self._cloud = cloud
        self._hosts = hosts
        self._last_number = collections.Counter[str]()
        self.flavors = names.Index[model.Flavor]('flavor')
        for flavor in cloud.flavors:
            self.flavors.add(flavor, flavor.name)
        for flavor in cloud.flavors:
            if flavor.flavorid and flavor.flavorid not in self.flavors:
                self.flavors.add(flavor, flavor.flavorid)
        self._groups = names.Index[model.Group]('server group')
        for group in cloud.groups:
            self._groups.add(group, group.name, group.uuid)
        defaults = cloud.options.get('DEFAULT', {})
        zones = {a.metadata.get('availability_zone') for a in cloud.aggregates}
        zones.add(
            str(defaults.get('default_availability_zone', _DEFAULT_ZONE))
        )
        self._zones = names.Index[str]('zone')
        for zone in sorted(filter(None, zones)):
            self._zones.add(zone, zone)

    @functools.cached_property
    def guests(self) -> names.Index[str]:
        """Guests' UUIDs."""
        index = names.Index[str]('guest')
        for guest in self._cloud.guests:
            index.add(guest.uuid, guest.name, guest.uuid)
        return index

    def residents(
        self, entry: document.Guests, where: location.Place
    ) -> scenario.Residents:
        hosts = [
            host
            for host in self._hosts.all(entry.host, 'host')
            for _ in range(entry.count or 1)
        ]
        guests = self._new_guests(entry, entry.flavor, len(hosts), where)
        return scenario.Residents(
            where,
            tuple(
                dataclasses.replace(
                    guest,
                    host=host.name,
                    node=host.node,
                    vm_state=entry.state,
                    cpu=model.GuestCPU(entry.cpu_model)
                    if entry.cpu_model
                    else None,
                    has_volumes=entry.has_volumes,
                    has_shares=entry.has_shares,
                )
                for guest, host in zip(guests, hosts, strict=True)
            ),
        )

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
        hints = dict(entry.hints)
        for hint in _GUEST_HINTS:
            if hint in hints:
                hints[hint] = tuple(
                    uuid
                    for name in hints[hint]
                    for uuid in self._hinted_guests(name, hint)
                )
        group = self._group(entry)
        if group:
            hints['group'] = (group,)
        zone = self._zones.one(entry.zone, 'zone') if entry.zone else None
        wired = (
            None
            if entry.ports is None
            else tuple(map(self._port, entry.ports))
        )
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
            # The cloud's size keeps a copy of a result from reusing a UUID.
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
                ports=wired,
                pci_ports=any(
                    p.vnic_type in ports.PCI_TYPES for p in wired or ()
                ),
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
        segment = entry.segment and self._segments.one(entry.segment, 'ports')
        return model.Port(entry.vnic_type, entry.physnet, segment)

    @functools.cached_property
    def _segments(self) -> names.Index[str]:
        known = names.Index[str]('segment')
        for segment in set(Index(self._cloud).segments.values()):
            known.add(segment, segment)
        return known

    def _hinted_guests(self, name: str, hint: str) -> list[str]:
        # Nova accepts the UUID of a guest that does not exist.
        if uuidutils.is_uuid_like(name):
            return [name]
        return self.guests.all(name, 'hints', hint)

    def _group(self, entry: document.Servers) -> str | None:
        named: Sequence[str] = entry.hints.get('group', ())
        found = {self._groups.one(n, 'hints', 'group').uuid for n in named}
        if entry.group:
            found.add(self._groups.one(entry.group, 'group').uuid)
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
