"""Which filter each flavor, server, aggregate and option relies on."""

from collections.abc import Callable, Collection, Iterator
import contextlib

from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.to_nova import flavors
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import spread

#: A filter's name, and what relies on it.
Required = Iterator[tuple[str, str]]

_NUMA = 'NUMATopologyFilter', 'pinning, pages or NUMA nodes'
_BY_METADATA = 'AggregateInstanceExtraSpecsFilter'
_METADATA_SCOPE = 'aggregate_instance_extra_specs'
#: The filter that reads an extra spec, by the spec's key or by its scope.
_SPECS = {
    f'{_METADATA_SCOPE}:': _BY_METADATA,
    'capabilities:': 'ComputeCapabilitiesFilter',
    'hw:maxphysaddr_bits': 'ComputeCapabilitiesFilter',
    'pci_passthrough:': 'PciPassthroughFilter',
    spread.CAP_SPEC: 'SpreadConstraintFilter',
}
_HINTS = {
    'build_near_host_ip': 'SimpleCIDRAffinityFilter',
    'different_host': 'DifferentHostFilter',
    'query': 'JsonFilter',
    'same_host': 'SameHostFilter',
    spread.CAP_HINT: 'SpreadConstraintFilter',
    spread.DIFFERENT_HINT: 'SpreadConstraintFilter',
}
_BY_PLATFORM = 'ImagePropertiesFilter'
_PLATFORM = {
    'hw_architecture',
    'hw_vm_mode',
    'img_hv_requested_version',
    'img_hv_type',
}
_AGGREGATE_KEYS = {
    'instance_type': 'AggregateTypeAffinityFilter',
    'max_instances_per_host': 'AggregateNumInstancesFilter',
    'max_io_ops_per_host': 'AggregateIoOpsFilter',
}
_OPTIONS = {
    'isolated_hosts': 'IsolatedHostsFilter',
    'isolated_images': 'IsolatedHostsFilter',
    'max_instances_per_host': 'NumInstancesFilter',
    'max_io_ops_per_host': 'IoOpsFilter',
}


def of_flavor(
    flavor: model.Flavor, metadata_keys: Collection[str]
) -> Required:
    try:
        if flavors.numa_topology(flavor):
            yield _NUMA
    except flavors.Invalid:
        # The flavors check reports it.
        return
    yield from _of_specs(flavor, metadata_keys)


def of_hardware(
    guest: model.Guest,
    metadata_keys: Collection[str],
    is_off: Callable[[str], bool],
) -> Required:
    """The filters that a guest's image and its copy of the flavor rely on.

    :param is_off: whether a filter is disabled. Nova's slow parsers are run
        only for a filter that is.
    """
    image = guest.image_properties
    with contextlib.suppress(flavors.Invalid):
        if is_off(_NUMA[0]) and (
            guest.numa_cells or flavors.numa_topology(guest.flavor, image)
        ):
            yield _NUMA
        if is_off(_BY_PLATFORM):
            for name in sorted(_PLATFORM & flavors.image_fields(image)):
                yield _BY_PLATFORM, f'the image property {name}'
    yield from _of_specs(guest.flavor, metadata_keys)


def of_hints(guest: model.Guest) -> Required:
    for key, values in guest.hints.items():
        if key in _HINTS and any(values):
            yield _HINTS[key], f'the hint {key}'


def _of_specs(
    flavor: model.Flavor, metadata_keys: Collection[str]
) -> Required:
    for key in flavor.extra_specs:
        scope, colon, _ = key.partition(':')
        if name := _SPECS.get(key) or _SPECS.get(scope + colon):
            yield name, key
        elif not colon and key in metadata_keys:
            yield _BY_METADATA, key


def metadata_asked_for(cloud: index.Index) -> set[str]:
    """The keys that some flavor may match with an aggregate's."""
    return {
        key.removeprefix(f'{_METADATA_SCOPE}:')
        for flavor in cloud.cloud.flavors
        for key in flavor.extra_specs
    }


def of_aggregate(
    cloud: index.Index, aggregate: model.Aggregate, asked: Collection[str]
) -> Required:
    by_placement = cloud.enabled(
        'scheduler', 'limit_tenants_to_placement_aggregate'
    )
    for key, value in aggregate.metadata.items():
        if key in _AGGREGATE_KEYS:
            yield _AGGREGATE_KEYS[key], key
        elif key.startswith('filter_tenant_id') and not by_placement:
            yield 'AggregateMultiTenancyIsolation', key
        elif overcommit.read_ratios({key: value})[0]:
            yield 'OvercommitFilter', key
        elif key not in asked and flavors.is_image_field(key):
            yield 'AggregateImagePropertiesIsolation', key


def of_options(cloud: index.Index) -> Required:
    """A snapshot lists every option, so those at their default are skipped."""
    section = 'filter_scheduler'
    for key, name in _OPTIONS.items():
        known = nova_adapter.options().get((section, key))
        if known and known.default != cloud.option(
            section, key, known.default, known.type
        ):
            yield name, key
