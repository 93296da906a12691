"""Nova's HostState for a host of a State."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nova import objects
from nova.pci import stats as pci_stats
from nova.scheduler import host_manager
from oslo_utils import timeutils

from nova_sched_ext.cloud import host_columns
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.to_nova import convert


class _Built(NamedTuple):
    host: model.Host
    version: int
    host_state: Any


def _copy(host_state: Any) -> Any:
    made = object.__new__(type(host_state))
    vars(made).update(vars(host_state), limits={})
    return made


class HostStates:
    """Sets each field directly, as nova's own parsing takes 2 ms a host."""

    def __init__(self, state: State, aggregates: Sequence[Any]) -> None:
        self._state = state
        self.aggregates = collections.defaultdict[str, list[Any]](list)
        for aggregate in aggregates:
            for name in aggregate.hosts:
                self.aggregates[name].append(aggregate)
        self._no_metrics = objects.MonitorMetricList(objects=[])
        # The first and the latest HostState of each host, by UUID. An undo
        # often returns a host to its first state, and a change starts from the
        # latest.
        self._first: dict[str, _Built] = {}
        self._last: dict[str, _Built] = {}

    def of(self, host: model.Host) -> Any:
        """A copy for one request, with shared NUMA topology and PCI pools."""
        uuid, version = host.uuid, self._state.versions[host.uuid]
        old = self._first.get(uuid)
        if old and old.version != version:
            old = self._last[uuid]
        if not old or old.version != version:
            built = _copy(old.host_state) if old else self._blank(host)
            self._update(built, host, old.host if old else None)
            old = _Built(host, version, built)
            self._first.setdefault(uuid, old)
        self._last[uuid] = old
        return _copy(old.host_state)

    def _blank(self, host: model.Host) -> Any:
        cell = names.uuid_of('cell', host.cell)
        built = host_manager.HostState(host.name, host.node, cell)
        built.uuid = host.uuid
        built.supported_instances = list(map(list, host.supported_instances))
        built.instances = _Instances(self._state, host)
        built.metrics = (
            convert.metrics(host) if host.metrics else self._no_metrics
        )
        built.aggregates = self.aggregates[host.name]
        built.updated = timeutils.utcnow()
        return built

    def _update(
        self, built: Any, host: model.Host, old: model.Host | None
    ) -> None:
        for field, column in host_columns.COLUMNS.items():
            if column.attribute:
                setattr(built, column.attribute, getattr(host, field))
        free_gb = host.disk_gb - host.disk_gb_used
        if host.disk_available_least_gb is not None:
            free_gb = min(free_gb, host.disk_available_least_gb)
        built.free_disk_mb = free_gb * 1024
        built.disk_mb_used = host.disk_gb_used * 1024
        built.free_ram_mb = host.memory_mb - host.memory_mb_used
        built.num_instances = sum(self._state.head_count(host).values())
        built.num_io_ops = host.io_workload
        built.failed_builds = host.failed_builds
        built.stats = convert.stats(host, built.num_instances)
        built.service = {
            'host': host.name,
            'binary': 'nova-compute',
            'disabled': host.disabled,
            'disabled_reason': None,
            'forced_down': not host.up,
            'last_seen_up': built.updated,
            'version': host.service_version,
        }
        if not old or (old.numa_cells, old.pci_pools) != (
            host.numa_cells,
            host.pci_pools,
        ):
            built.numa_topology = convert.host_topology(host.numa_cells)
            built.pci_stats = pci_stats.PciDeviceStats(
                built.numa_topology,
                stats=host.pci_pools and convert.pci_pools(host.pci_pools),
            )


class _Instances(Mapping[str, Any]):
    """A host's guests, read from the State at each use.

    A copy could go stale, because equal guests can swap hosts without changing
    a host's version. Filters mostly need only the UUIDs, so an Instance is
    made only on demand.
    """

    def __init__(self, state: State, host: model.Host) -> None:
        self._state = state
        self._host = host

    def __contains__(self, uuid: object) -> bool:
        return uuid in self._state.head_count(self._host)

    def __getitem__(self, uuid: str) -> Any:
        if uuid not in iter(self):
            raise KeyError(uuid)
        return objects.Instance(uuid=uuid, host=self._host.name)

    def __iter__(self) -> Iterator[str]:
        for uuid, copies in self._state.head_count(self._host).items():
            yield uuid
            for number in range(1, copies):
                yield names.uuid_of('copy', f'{uuid}{number}')

    def __len__(self) -> int:
        return sum(self._state.head_count(self._host).values())
