"""A cloud as plain records: hosts, providers, guests and the rest.

It is read from the databases, the APIs or a file. Every tool works on it.
"""

from collections.abc import Mapping
import dataclasses
from dataclasses import field
from typing import Literal

#: {provider UUID: {resource class: amount}}
Allocations = Mapping[str, Mapping[str, int]]
GapKind = Literal[
    # A part of the cloud was down, or nova.conf was unusable.
    'api-database',
    'cell',
    'config',
    'cyborg',
    'placement',
    # This cell holds only the servers that never found a host.
    'cell0',
    # The APIs show no host's NUMA nodes, CPU sets or PCI pools.
    'host-topology',
    # The APIs show no nova.conf.
    'options',
    # An earlier snapshot filled in those two. ``host-topology`` then remains
    # only if some hosts were left without NUMA nodes.
    'hardware',
    # Through the APIs, some guests' image properties or ports are unknown.
    'images',
    'ports',
]
PowerState = Literal[
    'nostate', 'running', 'paused', 'shutdown', 'crashed', 'suspended'
]


@dataclasses.dataclass(frozen=True)
class Inventory:
    total: int
    reserved: int = 0
    allocation_ratio: float = 1.0
    min_unit: int = 1
    max_unit: int = 2147483647
    step_size: int = 1


@dataclasses.dataclass(frozen=True)
class Provider:
    uuid: str
    name: str
    #: Its own UUID for a root. A compute node's root has the host's UUID.
    root: str
    parent: str | None = None
    traits: frozenset[str] = frozenset()
    inventories: Mapping[str, Inventory] = field(default_factory=dict)
    #: UUIDs of Placement aggregates, nova's mirrored ones included.
    aggregates: frozenset[str] = frozenset()
    #: Whether Cyborg's API lists it as one of its deployables.
    listed_by_cyborg: bool = False


@dataclasses.dataclass(frozen=True)
class Pages:
    size_kb: int
    total: int
    used: int = 0
    reserved: int = 0


@dataclasses.dataclass(frozen=True)
class HostCell:
    """A NUMA node as the compute reports it, usage included."""

    id: int
    cpuset: frozenset[int]
    pcpuset: frozenset[int]
    siblings: tuple[frozenset[int], ...]
    memory_mb: int
    pinned_cpus: frozenset[int] = frozenset()
    cpu_usage: int = 0
    memory_usage_mb: int = 0
    pages: tuple[Pages, ...] = ()
    socket: int | None = None
    physnets: frozenset[str] = frozenset()
    tunneled: bool = False


@dataclasses.dataclass(frozen=True)
class PCIPool:
    vendor_id: str
    product_id: str
    count: int
    numa_node: int | None = None
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Host:
    """A compute node and its service. Ironic nodes share one ``name``.

    A new field needs a row in ``host_columns`` if nova stores it unchanged.
    """

    uuid: str
    name: str
    node: str
    vcpus: int
    memory_mb: int
    disk_gb: int
    cell: str = 'cell1'
    #: Empty if the host reports no NUMA topology.
    numa_cells: tuple[HostCell, ...] = ()
    vcpus_used: int = 0
    memory_mb_used: int = 0
    disk_gb_used: int = 0
    disk_available_least_gb: int | None = None
    cpu_allocation_ratio: float = 4.0
    ram_allocation_ratio: float = 1.0
    disk_allocation_ratio: float = 1.0
    disabled: bool = False
    up: bool = True
    service_version: int | None = None
    hypervisor_type: str = 'QEMU'
    hypervisor_version: int = 8000000
    #: (architecture, hypervisor type, VM mode)
    supported_instances: tuple[tuple[str, str, str], ...] = (
        ('x86_64', 'kvm', 'hvm'),
    )
    #: The compute's JSON, with its CPU's vendor, model and features.
    cpu_info: str = '{}'
    pci_pools: tuple[PCIPool, ...] = ()
    failed_builds: int = 0
    io_workload: int = 0
    disabled_reason: str | None = None
    #: None if it is not known.
    host_ip: str | None = None
    #: What its monitors report, such as ``cpu.percent`` from 0 to 100. None
    #: if that is not known.
    metrics: Mapping[str, int] | None = field(default=None, hash=False)

    @property
    def is_bare_metal(self) -> bool:
        """Whether it is an Ironic node, which is no hypervisor."""
        return self.hypervisor_type.lower() == 'ironic'


@dataclasses.dataclass(frozen=True)
class Aggregate:
    uuid: str
    name: str
    hosts: tuple[str, ...] = ()
    #: A zone is an aggregate with ``availability_zone`` here.
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Flavor:
    name: str
    vcpus: int
    memory_mb: int
    root_gb: int = 0
    ephemeral_gb: int = 0
    swap_mb: int = 0
    flavorid: str | None = None
    extra_specs: Mapping[str, str] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Group:
    """A server group. Each member has its UUID in ``Guest.group``."""

    uuid: str
    name: str
    policy: str
    max_server_per_host: int | None = None
    project_id: str | None = None


@dataclasses.dataclass(frozen=True)
class GuestCell:
    """A guest's NUMA node; ``id`` is the host's node that holds it."""

    id: int
    memory_mb: int
    floating_vcpus: frozenset[int] = frozenset()
    #: {guest vCPU: host CPU}
    pinning: Mapping[int, int] = field(default_factory=dict)
    #: Host CPUs kept for an isolated emulator thread.
    reserved_cpus: frozenset[int] = frozenset()
    pagesize_kb: int | None = None
    #: The policy that it was pinned under. None leaves it to the flavor and
    #: the image.
    thread_policy: str | None = None


@dataclasses.dataclass(frozen=True)
class GuestCPU:
    """The CPU that a guest was started with."""

    #: None under ``host-model`` and ``host-passthrough``.
    model: str | None = None
    #: The features that it requires beyond those of the model.
    features: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True)
class Image:
    """The image in a guest's request. What is not known is None."""

    id: str | None = None
    disk_format: str | None = None
    #: Whether Glance still has it.
    exists: bool | None = None
    min_ram_mb: int | None = None

    @property
    def was_read(self) -> bool:
        """Whether the image was read. Any image that was has a ``min_ram``."""
        return self.min_ram_mb is not None


@dataclasses.dataclass(frozen=True)
class Port:
    """One of a guest's ports in Neutron."""

    #: ``direct`` and the other types of SR-IOV take a PCI device.
    vnic_type: str = 'normal'
    physnet: str | None = None
    #: On a routed network, the segment of its address. The segment's resource
    #: provider has this UUID.
    segment: str | None = None
    #: For a PCI device: whether it must be trusted, and how near to the
    #: guest's NUMA nodes it must be. None if the port does not say.
    trusted: bool | None = None
    numa_policy: (
        Literal['required', 'legacy', 'preferred', 'socket'] | None
    ) = None
    #: Whether it is a guess, made because the real ports could not be fully
    #: read. Its segment is then unknown.
    assumed: bool = False


@dataclasses.dataclass(frozen=True)
class PortRequest:
    """What ports ask of one provider, such as guaranteed bandwidth."""

    resources: tuple[tuple[str, int], ...]
    traits: frozenset[str] = frozenset()
    #: Requests with the same number need providers of one subtree.
    subtree: int = 0


@dataclasses.dataclass(frozen=True)
class Migration:
    """A move that nova records as open. A crash can leave it so for good."""

    uuid: str
    kind: str
    status: str
    source_host: str | None = None
    dest_host: str | None = None
    #: What the migration itself holds, on the source.
    allocations: Allocations = field(default_factory=dict)
    #: Where the guest sits on each of the two hosts, from nova's migration
    #: context. Both hosts keep these until the move is confirmed or reverted.
    source_cells: tuple[GuestCell, ...] = ()
    dest_cells: tuple[GuestCell, ...] = ()
    #: A resize's two flavors.
    old_flavor: Flavor | None = None
    new_flavor: Flavor | None = None


@dataclasses.dataclass(frozen=True)
class Fault:
    """The last error that nova stored with a guest."""

    message: str
    #: In ISO 8601, UTC.
    time: str


# Without slots, an object with this many fields takes five times the memory.
@dataclasses.dataclass(frozen=True, slots=True)
class Guest:
    uuid: str
    name: str
    #: The guest's own copy of the flavor, from when it was built or resized.
    flavor: Flavor
    project_id: str = 'project'
    user_id: str = 'user'
    host: str | None = None
    node: str | None = None
    vm_state: str = 'active'
    task_state: str | None = None
    #: The zone that was asked for, which binds every later move.
    zone: str | None = None
    #: UUID of its server group.
    group: str | None = None
    hints: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    image_properties: Mapping[str, str] = field(default_factory=dict)
    volume_backed: bool = False
    #: Whether one of its ports has a Cyborg device profile.
    accelerated_ports: bool = False
    numa_cells: tuple[GuestCell, ...] = ()
    allocations: Allocations = field(default_factory=dict)
    migration: Migration | None = None
    fault: Fault | None = None
    #: None if it is what ``vm_state`` implies, or is not known.
    power_state: PowerState | None = None
    #: False if it has never run, such as after a failed build.
    launched: bool = True
    #: Whether a Manila share is attached to it. None if that is not known.
    has_shares: bool | None = False
    #: For each PCI alias, whether it was live_migratable when the guest got
    #: its devices. If this is empty, today's aliases count.
    pci_aliases: Mapping[str, bool] = field(default_factory=dict)
    #: Whether one of its ports takes a PCI device, as with SR-IOV.
    pci_ports: bool = False
    #: None if it is not known.
    cpu: GuestCPU | None = None
    image: Image = Image()
    #: None if they are not known.
    ports: tuple[Port, ...] | None = None
    #: If this is empty, the evaluator works it out from ``allocations``.
    port_requests: tuple[PortRequest, ...] = ()
    #: Whether a volume other than its root disk is attached.
    has_volumes: bool = False
    #: What a boot named as ``zone:host:node``. No move is bound by it.
    forced_host: str | None = None
    forced_node: str | None = None
    #: Its measured CPU use: the busy CPUs at each step of
    #: ``Cloud.usage_period``, separated by spaces, with ``nan`` where there
    #: was no value. Empty if it was not measured.
    busy_cpus: str = ''


@dataclasses.dataclass(frozen=True)
class Gap:
    """Something that could not be read, so that no answer may rely on it."""

    kind: GapKind
    name: str
    cause: str = ''


@dataclasses.dataclass(frozen=True)
class ConfigProblem:
    """What check-config found in the files that the cloud was read with."""

    code: str
    #: ``warning`` or ``failure``
    severity: str
    file: str
    message: str
    remedy: str
    line: int | None = None

    @property
    def location(self) -> str:
        return self.file if self.line is None else f'{self.file}:{self.line}'


@dataclasses.dataclass(frozen=True)
class Cloud:
    hosts: tuple[Host, ...] = ()
    providers: tuple[Provider, ...] = ()
    aggregates: tuple[Aggregate, ...] = ()
    flavors: tuple[Flavor, ...] = ()
    groups: tuple[Group, ...] = ()
    guests: tuple[Guest, ...] = ()
    #: By consumer UUID: what is held by neither a guest nor a migration.
    other_allocations: Mapping[str, Allocations] = field(default_factory=dict)
    #: Custom traits that Placement knows, on a provider or not.
    custom_traits: frozenset[str] = frozenset()
    #: Cyborg's device profiles: the request groups, by name.
    device_profiles: Mapping[str, tuple[Mapping[str, str], ...]] = field(
        default_factory=dict
    )
    #: {section: {option: value}}: the nova.conf options that bear on
    #: scheduling. Never a secret.
    options: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    nova_version: str | None = None
    #: The highest microversion that Placement offers.
    placement_version: str | None = None
    gaps: tuple[Gap, ...] = ()
    config_problems: tuple[ConfigProblem, ...] = ()
    #: Why the hook does not fit the cloud's nova. Empty if it does.
    hook_mismatches: tuple[str, ...] = ()
    #: The cells that take no new guests.
    disabled_cells: frozenset[str] = frozenset()
    #: When it was read, in ISO 8601, UTC. None for a file written by hand.
    read_at: str | None = None
    #: The hosts that ``discover_hosts`` has not mapped to their cell.
    unmapped_hosts: frozenset[str] = frozenset()
    #: The first and the last time of the guests' ``busy_cpus``, in ISO 8601,
    #: UTC. None if CPU use was not measured.
    usage_period: tuple[str, str] | None = None
