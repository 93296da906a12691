"""Database rows with the objects parsed from them, shared by all threads."""

import copy
import functools
import operator
from typing import Any

from nova import objects
from nova.objects import base

from nova_sched_ext.scheduler.hook.cache import rows

_HEARTBEAT = {
    name: rows.SERVICE_COLUMNS.index(name)
    for name in ('report_count', 'updated_at', 'last_seen_up')
}
_without_heartbeat = operator.itemgetter(
    *(i for i, n in enumerate(rows.SERVICE_COLUMNS) if n not in _HEARTBEAT)
)


class Service:
    """:param before: the same service as it was last read."""

    __slots__ = ('row', 'fields')

    def __init__(
        self, context: Any, row: rows.Row, before: 'Service | None'
    ) -> None:
        self.row = row
        #: Nova's ``dict(service)``.
        self.fields: dict[str, Any]
        if before and _without_heartbeat(before.row) == _without_heartbeat(
            row
        ):
            self.fields = before.fields.copy()
            types = objects.Service.fields
            for name, column in _HEARTBEAT.items():
                self.fields[name] = types[name].coerce(None, name, row[column])
        else:
            columns = dict(zip(rows.SERVICE_COLUMNS, row, strict=True))
            self.fields = dict(
                objects.Service._from_db_object(
                    context, objects.Service(), columns
                )
            )


class Node:
    """:param before: the same node as it was last read."""

    __slots__ = ('row', 'compute', 'host', 'name', '_topology', '_pristine')

    def __init__(
        self, context: Any, row: rows.Row, before: 'Node | None'
    ) -> None:
        self.row = row
        columns = dict(zip(rows.NODE_COLUMNS, row, strict=True))
        self.compute = objects.ComputeNode._from_db_object(
            context, objects.ComputeNode(), columns
        )
        # The context holds a user's token, which must not stay in the cache.
        self.compute._context = None
        self.host: str = self.compute.host
        self.name: str = self.compute.hypervisor_hostname
        self._pristine: Any = None
        self._topology: Any = None
        # Most of a compute's reports change only its disk or load. The NUMA
        # topology is the slowest part to parse, so it is kept if it is
        # unchanged.
        text = self.compute.numa_topology
        if before and before.compute.numa_topology == text:
            self._topology = before._topology

    def pristine(self, host_manager: Any, cell_uuid: str) -> Any:
        """The HostState that requests copy. A filter must never edit it."""
        if self._pristine is None:
            self._pristine = self._build(host_manager, cell_uuid)
        return self._pristine

    def _build(self, host_manager: Any, cell_uuid: str) -> Any:
        compute, topology = self.compute, self._topology
        state = host_manager.host_state_cls(
            self.host, self.name, cell_uuid, compute=compute
        )
        if topology is None:
            state.update(compute)
            if state.numa_topology:
                _share_cpu_layout(state.numa_topology)
            self._topology = state.numa_topology
            return state
        without_numa = copy.copy(compute)
        without_numa.numa_topology = None
        state.update(without_numa)
        # Nova leaves a HostState empty until the node has reported its usage.
        if state.pci_stats is not None:
            state.numa_topology = state.pci_stats.numa_topology = topology
        return state


def _share_cpu_layout(topology: Any) -> None:
    """Save memory by sharing the sibling sets between equal hosts."""
    for cell in topology.cells:
        if cell.obj_attr_is_set('siblings'):
            shared = _cores(tuple(map(tuple, cell.siblings)))
            # Nova's own setter would copy them.
            setattr(cell, base.get_attrname('siblings'), shared)


@functools.lru_cache(maxsize=256)
def _cores(layout: tuple[tuple[int, ...], ...]) -> list[set[int]]:
    return list(map(set, layout))


def light_copy(pristine: Any) -> Any:
    """A copy for nova's and our own filters. It shares what they only read.

    Nova replaces the NUMA topology when it places a guest, so that is shared.
    It edits the limits, the candidates and the PCI pools in place.
    """
    state = _shallow(pristine)
    state.limits = {}
    state.allocation_candidates = []
    if state.pci_stats is not None:
        state.stats = state.stats.copy()
        pci = state.pci_stats = _shallow(state.pci_stats)
        pci.pools = [pool.copy() for pool in pci.pools]
    return state


def full_copy(pristine: Any) -> Any:
    """A full copy, for other packages' filters, which may edit anything."""
    state = light_copy(pristine)
    state.metrics = _deep(state.metrics)
    state.supported_instances = _deep(state.supported_instances)
    state.numa_topology = _deep(state.numa_topology)
    if state.pci_stats is not None:
        state.pci_stats.numa_topology = state.numa_topology
    return state


def _shallow(original: Any) -> Any:
    # This is several times faster than ``copy.copy``.
    copied = object.__new__(type(original))
    copied.__dict__ = original.__dict__.copy()
    return copied


def _deep(value: Any) -> Any:
    """A deep copy. Nova's ``obj_clone`` is as slow as parsing anew."""
    if isinstance(value, set):
        return set(value)
    if isinstance(value, list):
        return list(map(_deep, value))
    if isinstance(value, base.NovaObject):
        copied = object.__new__(type(value))
        copied.__dict__ = {k: _deep(v) for k, v in value.__dict__.items()}
        return copied
    return value
