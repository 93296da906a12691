"""A HostManager whose hosts are the evaluator's."""

from collections.abc import Collection, Sequence
import copy
from typing import Any

from nova import objects
from nova.scheduler.filters import numa_topology_filter

from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import offline_scheduler
from nova_sched_ext.filters.fast_numa import FastNUMATopologyFilter
from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler import noop_filters
from nova_sched_ext.scheduler import weighing_loop
from nova_sched_ext.scheduler.fields import field


class HostManager(offline_scheduler.OfflineHostManager):
    enabled_filters: list[Any]

    def __init__(self, cloud: offline_scheduler.OfflineScheduler) -> None:
        super().__init__()
        self._cloud = cloud
        self.update_aggregates(cloud.aggregates)
        self._cell_uuids = {
            host.cell: names.uuid_of('cell', host.cell)
            for host in cloud.state.hosts
        }

    def get_host_states_by_uuids(
        self, context: Any, compute_uuids: Collection[str] | None, spec: Any
    ) -> list[Any]:
        state = self._cloud.state
        if only := field(spec, 'requested_destination', 'cell'):
            cells = {n for n, u in self._cell_uuids.items() if u == only.uuid}
        else:
            cells = self._cell_uuids.keys() - state.cloud.disabled_cells
        offered = state.nodes if compute_uuids is None else set(compute_uuids)
        found = [
            self._cloud.host_states.of(host)
            for host in state.hosts
            if host.cell in cells and host.uuid in offered
        ]
        for host_state in found:
            if spec and spec.num_instances == 1:
                # Nova calls this to prepare the host for the request's next
                # guest. With one guest that work can be saved.
                host_state.consume_from_request = lambda spec: None
            elif host_state.pci_stats.pools:
                # Picking a host changes its pools in place.
                host_state.pci_stats = copy.deepcopy(host_state.pci_stats)
            # The scheduler adds a group's new member to this dict.
            reported = self._instance_info.get(host_state.host)
            host_state.instances = (
                reported['instances']
                if reported
                else dict(host_state.instances)
            )
        return found

    def get_compute_nodes_by_host_or_node(
        self,
        context: Any,
        host: str | None,
        node: str | None,
        cell: Any = None,
    ) -> Any:
        return objects.ComputeNodeList(
            objects=[
                objects.ComputeNode(
                    uuid=each.uuid,
                    host=each.name,
                    hypervisor_hostname=each.node,
                )
                for each in self._cloud.state.hosts
                if host in (None, each.name) and node in (None, each.node)
            ]
        )

    # The plugin's hook speeds up filtering and weighing without changing the
    # result. Stock nova has no hook, so these methods do the same for it.

    def get_filtered_hosts(self, hosts: Any, spec: Any, index: int = 0) -> Any:
        filters = self.enabled_filters
        if _needs_fast_paths():
            self.enabled_filters = [
                FastNUMATopologyFilter()
                if type(each) is numa_topology_filter.NUMATopologyFilter
                else each
                for each in noop_filters.shorten(filters, spec)
            ]
        try:
            return super().get_filtered_hosts(hosts, spec, index)
        finally:
            self.enabled_filters = filters

    def get_weighed_hosts(self, hosts: Sequence[Any], spec: Any) -> Any:
        if _needs_fast_paths():
            return weighing_loop.weigh(self.weighers, hosts, spec)
        return super().get_weighed_hosts(hosts, spec)


def _needs_fast_paths() -> bool:
    return not current.request() and weighing_loop.can_replace_novas()
