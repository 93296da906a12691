"""Plays every nova-compute: claims, and keeps nova's records up to date."""

import collections
import dataclasses
from typing import Any

from nova import objects
import nova.conf

from nova_sched_ext.cloud import model
from nova_sched_ext.planner import tracker
from nova_sched_ext.simulator.embedded import services

CONF = nova.conf.CONF


class Computes:
    def __init__(self, nova: services.Embedded, host_manager: Any) -> None:
        self._nova = nova
        self._host_manager = host_manager
        self._groups = {group.uuid: group for group in nova.cloud.groups}
        #: By compute node UUID.
        self.hosts = {host.uuid: host for host in nova.cloud.hosts}
        self._nodes = {(h.name, h.node): h.uuid for h in nova.cloud.hosts}
        self.guests = {guest.uuid: guest for guest in nova.cloud.guests}
        # Dictionaries keep their order, and sets do not.
        self._on_host = collections.defaultdict[Any, dict[str, None]](dict)
        for guest in nova.cloud.guests:
            self._on_host[guest.host][guest.uuid] = None
        self.report_instances({host.name for host in nova.cloud.hosts})

    def cloud(self) -> model.Cloud:
        return dataclasses.replace(
            self._nova.cloud,
            hosts=tuple(self.hosts.values()),
            guests=tuple(self.guests.values()),
        )

    def host_of(self, guest: model.Guest) -> model.Host | None:
        uuid = self._nodes.get((guest.host or '', guest.node or ''))
        return self.hosts[uuid] if uuid else None

    def guests_on(self, host_name: str) -> list[model.Guest]:
        return [self.guests[uuid] for uuid in self._on_host[host_name]]

    def save(self, guest: model.Guest) -> None:
        self.forget(guest.uuid)
        self._nova.databases.add_guests([guest])
        self.guests[guest.uuid] = guest
        self._on_host[guest.host][guest.uuid] = None

    def forget(self, uuid: str) -> None:
        if guest := self.guests.pop(uuid, None):
            self._nova.databases.remove_guest(guest)
            del self._on_host[guest.host][uuid]

    def change_host(self, host: model.Host, **changes: Any) -> None:
        self.hosts[host.uuid] = dataclasses.replace(host, **changes)
        self._report_host(host.uuid)

    def _report_host(self, uuid: str) -> None:
        host = self.hosts[uuid]
        present = [
            guest
            for guest in self.guests_on(host.name)
            if guest.node == host.node
            and guest.vm_state != 'shelved_offloaded'
        ]
        self._nova.databases.update_host(host, len(present))

    def claim(
        self, guest: model.Guest, spec: Any, selection: Any
    ) -> model.Guest:
        """The guest on the selected host. Raises ``tracker.Refused``."""
        host = self.hosts[selection.compute_node_uuid]
        building = guest.vm_state == 'building'
        limits = selection.limits if 'limits' in selection else None
        # Nova does not hold a broken group policy against the host.
        self._check_group_policy(guest, host)
        try:
            host, placed = tracker.claim(
                host, guest, spec, limits.numa_topology if limits else None
            )
        except tracker.Refused:
            if building:
                self.change_host(host, failed_builds=host.failed_builds + 1)
            raise
        failed_builds = 0 if building else host.failed_builds
        # A guest that was stopped or paused is so afterwards.
        if guest.vm_state in ('stopped', 'paused'):
            placed = dataclasses.replace(placed, vm_state=guest.vm_state)
        self.save(placed)
        self.change_host(host, failed_builds=failed_builds)
        return placed

    def release(self, guest: model.Guest) -> None:
        """Free what a guest, as it was, took from its host."""
        if host := self.host_of(guest):
            staying = [
                other
                for other in self.guests_on(host.name)
                if other.node == host.node and other is not guest
            ]
            self.change_host(tracker.release(host, guest, staying))

    def report_instances(self, host_names: set[str]) -> None:
        """The computes' periodic message to the scheduler.

        Without it the scheduler asks the database once per host and request.
        """
        if not CONF.filter_scheduler.track_instance_changes:
            return
        for name in host_names:
            instances = {
                uuid: objects.Instance(uuid=uuid, host=name)
                for uuid in self._on_host[name]
            }
            self._host_manager._instance_info[name] = {
                'instances': instances,
                'updated': True,
            }

    def _check_group_policy(
        self, guest: model.Guest, host: model.Host
    ) -> None:
        """The late check that catches what a burst hid from the scheduler."""
        group = self._groups.get(guest.group or '')
        if not group or CONF.workarounds.disable_group_policy_check_upcall:
            return
        hosts = [
            other.host
            for other in self.guests.values()
            if other.group == group.uuid and other.uuid != guest.uuid
        ]
        here = hosts.count(host.name)
        if group.policy == 'anti-affinity':
            broken = here >= (group.max_server_per_host or 1)
        else:
            broken = group.policy == 'affinity' and any(hosts) and not here
        if broken:
            raise tracker.Refused(f"it breaks its group's {group.policy}")
