"""The filters and weighers that exist, found without importing any."""

from collections.abc import Iterable
import dataclasses
import functools
import importlib.util
import pathlib
import re

from nova_sched_ext import plugins

NOVA_ALL_FILTERS = 'nova.scheduler.filters.all_filters'
NOVA_ALL_WEIGHERS = 'nova.scheduler.weights.all_weighers'
OUR_ALL_FILTERS = 'nova_sched_ext.filters.all_filters'
OUR_ALL_WEIGHERS = 'nova_sched_ext.weights.all_weighers'

# Nova 31 to 34 have the same classes. A test compares them with these.
NOVA_FILTERS = (
    'affinity_filter.DifferentHostFilter',
    'affinity_filter.SameHostFilter',
    'affinity_filter.ServerGroupAffinityFilter',
    'affinity_filter.ServerGroupAntiAffinityFilter',
    'affinity_filter.SimpleCIDRAffinityFilter',
    'aggregate_image_properties_isolation.AggregateImagePropertiesIsolation',
    'aggregate_instance_extra_specs.AggregateInstanceExtraSpecsFilter',
    'aggregate_multitenancy_isolation.AggregateMultiTenancyIsolation',
    'all_hosts_filter.AllHostsFilter',
    'compute_capabilities_filter.ComputeCapabilitiesFilter',
    'compute_filter.ComputeFilter',
    'image_props_filter.ImagePropertiesFilter',
    'io_ops_filter.AggregateIoOpsFilter',
    'io_ops_filter.IoOpsFilter',
    'isolated_hosts_filter.IsolatedHostsFilter',
    'json_filter.JsonFilter',
    'metrics_filter.MetricsFilter',
    'num_instances_filter.AggregateNumInstancesFilter',
    'num_instances_filter.NumInstancesFilter',
    'numa_topology_filter.NUMATopologyFilter',
    'pci_passthrough_filter.PciPassthroughFilter',
    'type_filter.AggregateTypeAffinityFilter',
)
NOVA_WEIGHERS = (
    'affinity.ServerGroupSoftAffinityWeigher',
    'affinity.ServerGroupSoftAntiAffinityWeigher',
    'compute.BuildFailureWeigher',
    'cpu.CPUWeigher',
    'cross_cell.CrossCellWeigher',
    'disk.DiskWeigher',
    'hypervisor_version.HypervisorVersionWeigher',
    'image_props.ImagePropertiesWeigher',
    'io_ops.IoOpsWeigher',
    'metrics.MetricsWeigher',
    'num_instances.NumInstancesWeigher',
    'pci.PCIWeigher',
    'ram.RAMWeigher',
)
DEFAULT_FILTERS = (
    'ComputeFilter',
    'ComputeCapabilitiesFilter',
    'ImagePropertiesFilter',
    'ServerGroupAntiAffinityFilter',
    'ServerGroupAffinityFilter',
)

#: Nova refuses a server group with one of these policies without its weigher.
SOFT_WEIGHERS = {
    'soft-affinity': 'ServerGroupSoftAffinityWeigher',
    'soft-anti-affinity': 'ServerGroupSoftAntiAffinityWeigher',
}

_IN_PLACEMENT = 'Placement does its work.'
_BY_AGGREGATE = 'OvercommitFilter enforces allocation ratios of aggregates.'
#: Filters that nova no longer has, and what stands in for each.
REMOVED_FILTERS = {
    'AggregateCoreFilter': _BY_AGGREGATE,
    'AggregateDiskFilter': _BY_AGGREGATE,
    'AggregateRamFilter': _BY_AGGREGATE,
    'AvailabilityZoneFilter': _IN_PLACEMENT,
    'CoreFilter': _IN_PLACEMENT,
    'DiskFilter': _IN_PLACEMENT,
    'ExactCoreFilter': _IN_PLACEMENT,
    'ExactDiskFilter': _IN_PLACEMENT,
    'ExactRamFilter': _IN_PLACEMENT,
    'RamFilter': _IN_PLACEMENT,
    'RetryFilter': 'The conductor retries on alternate hosts.',
}


@dataclasses.dataclass(frozen=True)
class Catalog:
    """The filters, or the weighers, of nova and of this plugin."""

    nova: frozenset[str]
    ours: frozenset[str]
    #: The class names that each dotted path stands for.
    paths: dict[str, frozenset[str]]

    def names(self, paths: Iterable[str]) -> set[str]:
        """Class names. Another package's function counts as one class."""
        found = (self.paths.get(path, [class_name(path)]) for path in paths)
        return set[str]().union(*found)


def is_path(text: str) -> bool:
    return '.' in text and all(map(str.isidentifier, text.split('.')))


def class_name(path: str) -> str:
    return path.rpartition('.')[2]


@functools.cache
def filters() -> Catalog:
    return _catalog(NOVA_ALL_FILTERS, NOVA_FILTERS, OUR_ALL_FILTERS, 'filters')


@functools.cache
def weighers() -> Catalog:
    return _catalog(
        NOVA_ALL_WEIGHERS, NOVA_WEIGHERS, OUR_ALL_WEIGHERS, 'weighers'
    )


def how_to_add(soft_weighers: Iterable[str], loaded: Iterable[str]) -> str:
    # Nova would count a weigher twice if all_weighers joined its own path.
    paths = [f'nova.scheduler.weights.affinity.{n}' for n in soft_weighers]
    if weighers().nova.isdisjoint(loaded):
        paths = [NOVA_ALL_WEIGHERS]
    return f'Add {",".join(paths)} to [filter_scheduler] weight_classes.'


def _catalog(
    nova_all: str, listed: tuple[str, ...], our_all: str, group: str
) -> Catalog:
    package = nova_all.rpartition('.')[0]
    nova = [f'{package}.{path}' for path in (*listed, *_installed(package))]
    ours = plugins.paths(f'nova_sched_ext.{group}')
    paths = {path: frozenset([class_name(path)]) for path in nova + ours}
    paths[nova_all] = frozenset(map(class_name, nova))
    paths[our_all] = frozenset(map(class_name, ours))
    return Catalog(paths[nova_all], paths[our_all], paths)


def _installed(package: str) -> list[str]:
    """The classes of the nova installed here: a vendor may have added some."""
    spec = importlib.util.find_spec('nova')
    if spec is None or spec.origin is None:
        return []
    folder = pathlib.Path(spec.origin).parents[1].joinpath(*package.split('.'))
    return [
        f'{module.stem}.{name.decode()}'
        for module in folder.glob('[!_]*.py')
        for name in re.findall(rb'(?m)^class ([A-Z]\w*)', module.read_bytes())
    ]
