"""Plays every nova-compute: claims, and keeps nova's records up to date."""

import collections
from collections.abc import Iterable, Sequence
import dataclasses
from typing import Any

from nova import objects
import nova.conf

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.policy import spread

CONF = nova.conf.CONF


class Computes:
    """:param databases: nova's databases. With ``--fast`` there are none."""

    def __init__(
        self, state: State, databases: Any, host_manager: Any
    ) -> None:
        self.state = state
        self._databases = databases
        self._host_manager = host_manager
        self._nodes_of = collections.defaultdict[str, list[str]](list)
        for host in state.hosts:
            self._nodes_of[host.name].append(host.uuid)
        self._report_instances(self._nodes_of)

    def create(self, guests: Sequence[model.Guest]) -> None:
        """Record the guests of a new request, which have no host yet."""
        for guest in guests:
            self.forget(guest.uuid)
            self.state.place(guest)
        if self._databases:
            self._databases.add_guests(guests)

    def save(
        self,
        guest: model.Guest,
        pci_pools: tuple[model.PCIPool, ...] | None = None,
    ) -> None:
        """Record a guest, and free what it took from a host that it left."""
        left = self._remove(guest.uuid)
        if self._databases:
            self._databases.add_guests([guest])
        self.state.place(guest, pci_pools)
        host = self.state.host_of(guest)
        self._report(host)
        if left and not (host and host.uuid == left.uuid):
            self._report(left)

    def forget(self, uuid: str) -> None:
        self._report(self._remove(uuid))

    def change_host(self, uuid: str, **changes: Any) -> None:
        self.state.change_host(self.state.nodes[uuid], **changes)
        self._report(self.state.nodes[uuid])

    def claim(
        self, guest: model.Guest, spec: Any, selection: Any
    ) -> model.Guest:
        """Put the guest on the selected host. Raises ``Refused``."""
        host = self.state.nodes[selection.compute_node_uuid]
        building = guest.vm_state == 'building'
        limits = selection.limits if 'limits' in selection else None
        # This comes first, because nova does not count it as a failed build.
        self._check_group_policy(guest, host)
        try:
            cells, pci_pools = resource_claim.fit(
                host,
                spec,
                spec.get_request_group_mapping(),
                limits.numa_topology if limits else None,
            )
        except resource_claim.Refused:
            if building:
                failures = host.failed_builds + 1
                self.change_host(host.uuid, failed_builds=failures)
            raise
        live = guest.migration and guest.migration.kind == 'live-migration'
        if live and mobility.changes_page_size(guest, cells):
            raise resource_claim.Refused('it would get pages of another size')
        if building and host.failed_builds:
            self.change_host(host.uuid, failed_builds=0)
        at_rest = guest.vm_state in ('stopped', 'paused')
        placed = dataclasses.replace(
            guest,
            host=host.name,
            node=host.node,
            vm_state=guest.vm_state if at_rest else 'active',
            task_state=None,
            migration=None,
            numa_cells=cells,
        )
        self.save(placed, pci_pools)
        return placed

    def _remove(self, uuid: str) -> model.Host | None:
        """Returns the host that the guest was on."""
        if uuid not in self.state.guests:
            return None
        guest = self.state.remove(uuid)
        if self._databases:
            self._databases.remove_guest(guest)
        return self.state.host_of(guest)

    def _report(self, host: model.Host | None) -> None:
        if host and self._databases:
            self._databases.update_host(host, len(self.state.guests_on(host)))
        if host:
            self._report_instances([host.name])

    def _report_instances(self, host_names: Iterable[str]) -> None:
        """Tell the scheduler each host's guests, as the computes do.

        Otherwise it would ask the database once for each host and request.
        """
        if not CONF.filter_scheduler.track_instance_changes:
            return
        for name in host_names:
            # Nova's objects are slow to make, so the last ones are reused.
            last = self._host_manager._instance_info.get(name, {})
            known = last.get('instances', {})
            instances = {
                guest.uuid: known.get(guest.uuid)
                or objects.Instance(uuid=guest.uuid, host=name)
                for node in self._nodes_of[name]
                for guest in self.state.guests_on(self.state.nodes[node])
            }
            self._host_manager._instance_info[name] = {
                'instances': instances,
                'updated': True,
            }

    def _check_group_policy(
        self, guest: model.Guest, host: model.Host
    ) -> None:
        """The compute's own check, which catches a group's parallel boots."""
        group = self.state.groups.get(guest.group or '')
        if not group or CONF.workarounds.disable_group_policy_check_upcall:
            return
        hosts = [
            other.host
            for other in self.state.members_of(group.uuid)
            if other.uuid != guest.uuid
        ]
        here = hosts.count(host.name)
        if spread.breaks_policy(
            group.policy,
            group.max_server_per_host,
            here=here,
            elsewhere=sum(map(bool, hosts)) - here,
        ):
            raise resource_claim.Refused(
                f"it breaks its group's {group.policy}"
            )
