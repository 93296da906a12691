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


class Judges(enum.Enum):
    """What a filter looks at in a host."""

    ANYTHING = enum.auto()
    #: How the host is set up. Such a filter can judge a host that is full.
    SETUP = enum.auto()
    #: Figures that the compute reports, which no planned move changes.
    REPORTS = enum.auto()
    #: Nothing that stops a plain guest but sums, group counts and being down.
    ROOM = enum.auto()


class Step(NamedTuple):
    #: The parts of a request that it reads.
    depends_on: Depends
    judges: Judges = Judges.ANYTHING
    #: A filter's code for a host that it refuses.
    code: str = reasons.OTHER_FILTER
    reads: tuple[Fact, ...] = ()
    #: The first release of nova that has it, if that is after 31.
    since: int = 0


_NOTHING, _FLAVOR, _IMAGE = Depends.NOTHING, Depends.FLAVOR, Depends.IMAGE
_GROUP = Depends.GROUP | Depends.GUEST
_HINTS, _ADDRESS = Depends.HINTS, (Fact.HOST_ADDRESS,)
_SETUP, _REPORTS, _ROOM = Judges.SETUP, Judges.REPORTS, Judges.ROOM
_NUMA = Step(_FLAVOR | _IMAGE, _ROOM, 'numa-no-fit', reads=(Fact.PORTS,))
_EXTRA_SPECS = Step(_FLAVOR, _SETUP, 'extra-specs-unmet')

STEPS = {
    # Filters
    'AggregateImagePropertiesIsolation': Step(_IMAGE, _SETUP),
    'AggregateInstanceExtraSpecsFilter': _EXTRA_SPECS,
    'AggregateIoOpsFilter': Step(_NOTHING, _REPORTS, 'io-limit'),
    'AggregateMultiTenancyIsolation': Step(
        Depends.PROJECT, _SETUP, 'tenant-isolation'
    ),
    'AggregateNumInstancesFilter': Step(_NOTHING, _ROOM, 'instance-limit'),
    'AggregateTypeAffinityFilter': Step(_FLAVOR, _SETUP),
    'AllHostsFilter': Step(_NOTHING, _ROOM),
    'ComputeCapabilitiesFilter': _EXTRA_SPECS,
    'ComputeFilter': Step(_NOTHING, _ROOM, 'host-down'),
    'DifferentHostFilter': Step(_HINTS, _ROOM, reasons.HINT_UNMET),
    'FastNUMATopologyFilter': _NUMA,
    'ImagePropertiesFilter': Step(_IMAGE, _SETUP, 'image-unsupported'),
    'IoOpsFilter': Step(_NOTHING, _REPORTS, 'io-limit'),
    'IsolatedHostsFilter': Step(_IMAGE, _SETUP, reads=(Fact.IMAGE_ID,)),
    'JsonFilter': Step(_HINTS, _ROOM, reads=_ADDRESS),
    'MetricsFilter': Step(_NOTHING, _REPORTS, reads=(Fact.METRICS,)),
    'NUMATopologyFilter': _NUMA,
    'NumInstancesFilter': Step(_NOTHING, _ROOM, 'instance-limit'),
    'PciPassthroughFilter': Step(_FLAVOR, _ROOM, 'pci-no-fit', (Fact.PORTS,)),
    'SameHostFilter': Step(_HINTS, _ROOM, reasons.HINT_UNMET),
    'ServerGroupAffinityFilter': Step(_GROUP, _ROOM, 'affinity-elsewhere'),
    'ServerGroupAntiAffinityFilter': Step(
        _GROUP, _ROOM, reasons.ANTI_AFFINITY_FULL
    ),
    'SimpleCIDRAffinityFilter': Step(_HINTS, _ROOM, reads=_ADDRESS),
    # Request filters
    'accelerators_filter': Step(_FLAVOR),
    'compute_status_filter': Step(_NOTHING),
    'ephemeral_encryption_filter': Step(_FLAVOR | _IMAGE),
    'isolate_aggregates': Step(_FLAVOR | _IMAGE),
    'map_az_to_placement_aggregate': Step(_HINTS),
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
BY_SETUP = frozenset(
    name for name, step in STEPS.items() if step.judges is _SETUP
)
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
    code, lasting = step.code, step.judges is _SETUP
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
