"""What nova's filters, request filters and weighers do not say of themselves.

A contract test fails if the installed nova has one that ``STEPS`` lacks.
"""

import enum
from typing import Any, NamedTuple

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.model import Depends

#: The capabilities of a host that do not change when guests come and go.
_FIXED_CAPABILITIES = ('cpu_info', 'hypervisor_', 'supported_instances')


class Fact(enum.Enum):
    """Something that the tools cannot always read from a cloud."""

    IMAGE_ID = enum.auto()
    IMAGE_FORMAT = enum.auto()
    PORTS = enum.auto()
    HOST_ADDRESS = enum.auto()
    METRICS = enum.auto()


class Step(NamedTuple):
    #: The parts of a request that it reads.
    depends_on: Depends
    #: A filter's code for a host that it refuses.
    code: str = reasons.OTHER_FILTER
    #: Whether it compares the request with how a host is set up. It then
    #: needs no allocation candidate, so it can judge a host that is full.
    by_setup: bool = False
    reads: tuple[Fact, ...] = ()
    #: The first release of nova that has it, if that is after 31.
    since: int = 0


_NOTHING, _FLAVOR, _IMAGE = Depends.NOTHING, Depends.FLAVOR, Depends.IMAGE
_GROUP = Depends.GROUP | Depends.GUEST
_NUMA = Step(_FLAVOR | _IMAGE, 'numa-no-fit', reads=(Fact.PORTS,))
_EXTRA_SPECS = Step(_FLAVOR, 'extra-specs-unmet', by_setup=True)

STEPS = {
    # Filters
    'AggregateImagePropertiesIsolation': Step(_IMAGE, by_setup=True),
    'AggregateInstanceExtraSpecsFilter': _EXTRA_SPECS,
    'AggregateIoOpsFilter': Step(_NOTHING, 'io-limit'),
    'AggregateMultiTenancyIsolation': Step(
        Depends.PROJECT, 'tenant-isolation', by_setup=True
    ),
    'AggregateNumInstancesFilter': Step(_NOTHING, 'instance-limit'),
    'AggregateTypeAffinityFilter': Step(_FLAVOR, by_setup=True),
    'AllHostsFilter': Step(_NOTHING),
    'ComputeCapabilitiesFilter': _EXTRA_SPECS,
    'ComputeFilter': Step(_NOTHING, 'host-down'),
    'DifferentHostFilter': Step(Depends.HINTS, reasons.HINT_UNMET),
    'FastNUMATopologyFilter': _NUMA,
    'ImagePropertiesFilter': Step(_IMAGE, 'image-unsupported', by_setup=True),
    'IoOpsFilter': Step(_NOTHING, 'io-limit'),
    'IsolatedHostsFilter': Step(_IMAGE, by_setup=True, reads=(Fact.IMAGE_ID,)),
    'JsonFilter': Step(Depends.HINTS, reads=(Fact.HOST_ADDRESS,)),
    'MetricsFilter': Step(_NOTHING, reads=(Fact.METRICS,)),
    'NUMATopologyFilter': _NUMA,
    'NumInstancesFilter': Step(_NOTHING, 'instance-limit'),
    'PciPassthroughFilter': Step(_FLAVOR, 'pci-no-fit', reads=(Fact.PORTS,)),
    'SameHostFilter': Step(Depends.HINTS, reasons.HINT_UNMET),
    'ServerGroupAffinityFilter': Step(_GROUP, 'affinity-elsewhere'),
    'ServerGroupAntiAffinityFilter': Step(_GROUP, reasons.ANTI_AFFINITY_FULL),
    'SimpleCIDRAffinityFilter': Step(
        Depends.HINTS, reads=(Fact.HOST_ADDRESS,)
    ),
    # Request filters
    'accelerators_filter': Step(_FLAVOR),
    'compute_status_filter': Step(_NOTHING),
    'ephemeral_encryption_filter': Step(_FLAVOR | _IMAGE),
    'isolate_aggregates': Step(_FLAVOR | _IMAGE),
    'map_az_to_placement_aggregate': Step(Depends.HINTS),
    'owner_nova_filter': Step(_FLAVOR, since=34),
    'packed_virtqueue_filter': Step(_FLAVOR | _IMAGE),
    'remote_managed_ports_filter': Step(_FLAVOR, reads=(Fact.PORTS,)),
    'require_image_type_support': Step(_IMAGE, reads=(Fact.IMAGE_FORMAT,)),
    'require_tenant_aggregate': Step(Depends.PROJECT),
    'routed_networks_filter': Step(_FLAVOR, reads=(Fact.PORTS,)),
    'tpm_secret_security_filter': Step(_FLAVOR | _IMAGE, since=33),
    'transform_image_metadata': Step(_IMAGE),
    'virtio_sound_filter': Step(_FLAVOR | _IMAGE, since=32),
    # Weighers
    'BuildFailureWeigher': Step(_NOTHING),
    'CPUWeigher': Step(_NOTHING),
    'CrossCellWeigher': Step(Depends.GUEST),
    'DiskWeigher': Step(_NOTHING),
    'HypervisorVersionWeigher': Step(_NOTHING),
    'ImagePropertiesWeigher': Step(_IMAGE),
    'IoOpsWeigher': Step(_NOTHING),
    'MetricsWeigher': Step(_NOTHING, reads=(Fact.METRICS,)),
    'NumInstancesWeigher': Step(_NOTHING),
    'PCIWeigher': Step(_NOTHING),
    'RAMWeigher': Step(_NOTHING),
    'ServerGroupSoftAffinityWeigher': Step(_GROUP),
    'ServerGroupSoftAntiAffinityWeigher': Step(_GROUP),
}
BY_SETUP = frozenset(name for name, step in STEPS.items() if step.by_setup)
_UNKNOWN = Step(Depends.ANYTHING)


def depends_on(cls: type) -> Depends:
    """The parts of a request that a filter or a prefilter reads."""
    declared = getattr(getattr(cls, 'rule', cls), 'depends_on', None)
    if isinstance(declared, Depends):
        return declared
    # Another package may give its filter the name of one of nova's.
    if cls.__module__.partition('.')[0] in ('nova', 'nova_sched_ext'):
        return STEPS.get(cls.__name__, _UNKNOWN).depends_on
    return Depends.ANYTHING


def describe(filter_name: str, state: Any, spec: Any) -> model.Refusal:
    """The refusal that stands for a filter's "no" to this HostState."""
    step = STEPS.get(filter_name, _UNKNOWN)
    code, lasting = step.code, step.by_setup
    if filter_name == 'ComputeFilter':
        code = 'host-disabled' if state.service['disabled'] else code
        lasting = True
    elif filter_name == 'SimpleCIDRAffinityFilter':
        lasting = True
    elif step is _NUMA:
        lasting = not (state.numa_topology and state.numa_topology.cells)
    elif filter_name == 'ComputeCapabilitiesFilter':
        # A capability can also be a figure that changes, like free_ram_mb.
        lasting = all(
            name.startswith(_FIXED_CAPABILITIES) or not hasattr(state, name)
            for key in spec.flavor.extra_specs
            if key.startswith('capabilities:') or ':' not in key
            for name in key.removeprefix('capabilities:').split(':')[:1]
        )
    return model.Refusal(code, lasting=lasting)
