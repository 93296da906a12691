"""Format version 1 of the cloud file. These dataclasses are its schema."""

from collections.abc import Mapping
import dataclasses
from dataclasses import field
from typing import Annotated, Literal

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import limits
from nova_sched_ext.cloud.file.codec import Between
from nova_sched_ext.cloud.file.codec import Name

VERSION = 1

Amount = Annotated[int, Between(0, limits.AMOUNT)]
Positive = Annotated[int, Between(1, limits.AMOUNT)]
CPUCount = Annotated[int, Between(1, limits.CPUS)]
GuestCount = Annotated[int, Between(1, limits.GUESTS)]
Ratio = Annotated[float, Between(0.001, 1000)]


@dataclasses.dataclass(frozen=True)
class GPUs:
    """Identical physical GPUs of one host. Each is a resource provider."""

    owner: Literal['nova', 'cyborg']
    count: Annotated[int, Between(1, 64)] = 1
    vgpus: Positive = 1
    resource_class: Name = 'VGPU'
    #: Whether the provider carries its owner's trait.
    tagged: bool = True
    traits: tuple[Name, ...] = ()


@dataclasses.dataclass(frozen=True)
class PCIDevices:
    """Identical PCI devices of one host."""

    vendor_id: Name
    product_id: Name
    count: Positive = 1
    numa_node: Amount | None = None
    dev_type: Literal['type-PCI', 'type-PF', 'type-VF', 'vdpa'] = 'type-PCI'
    #: If this is set, the devices serve SR-IOV ports on this network.
    physical_network: Name | None = None


@dataclasses.dataclass(frozen=True)
class CPU:
    vendor: Name
    model: Name
    arch: Name = 'x86_64'
    features: tuple[Name, ...] = ()


@dataclasses.dataclass(frozen=True)
class Hosts:
    """Identical libvirt hosts. A field of the same name in Host is copied."""

    name: Name
    count: Annotated[int, Between(1, limits.HOSTS)] | None = None
    cores: CPUCount = 8
    threads_per_core: Annotated[int, Between(1, 8)] = 1
    numa_nodes: Annotated[int, Between(0, limits.NUMA_NODES)] = 1
    memory_mb: Positive = 65536
    disk_gb: Positive = 1000
    huge_pages_2m: Amount = 0
    huge_pages_1g: Amount = 0
    cpu_shared_set: frozenset[int] | None = None
    cpu_dedicated_set: frozenset[int] | None = None
    vcpu_pin_set: frozenset[int] | None = None
    reserved_host_memory_mb: Amount = 512
    cpu_allocation_ratio: Ratio = 4.0
    ram_allocation_ratio: Ratio = 1.0
    disk_allocation_ratio: Ratio = 1.0
    gpus: tuple[GPUs, ...] = ()
    traits: tuple[Name, ...] = ()
    zone: Name | None = None
    rack: Name | None = None
    aggregates: tuple[Name, ...] = ()
    cell: Name = 'cell1'
    hypervisor_version: Amount = 8000000
    failed_builds: Amount = 0
    disabled: bool = False
    disabled_reason: str | None = None
    up: bool = True
    pci_devices: tuple[PCIDevices, ...] = ()
    cpu: CPU | None = None
    image_formats: tuple[Name, ...] = ('qcow2', 'raw')
    #: The first host's address. The others get the addresses that follow.
    host_ip: Name | None = None
    metrics: Mapping[Name, Amount] | None = None
    #: The segments of routed networks that the hosts are attached to.
    segments: tuple[Name, ...] = ()
    #: By physical network: the kbit/s that ports may be guaranteed.
    bandwidth: Mapping[Name, Positive] = field(default_factory=dict)
    #: If this is set, the hosts are Ironic nodes of this resource class.
    bare_metal: Name | None = None


@dataclasses.dataclass(frozen=True)
class Aggregate:
    name: Name
    hosts: tuple[Name, ...] = ()
    zone: Name | None = None
    metadata: Mapping[Name, str] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Flavor:
    name: Name
    vcpus: CPUCount
    memory_mb: Positive = 1024
    root_gb: Amount = 0
    ephemeral_gb: Amount = 0
    swap_mb: Amount = 0
    extra_specs: Mapping[Name, str] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Group:
    name: Name
    policy: Literal[
        'affinity', 'anti-affinity', 'soft-affinity', 'soft-anti-affinity'
    ]
    max_server_per_host: Positive | None = None


@dataclasses.dataclass(frozen=True)
class Port:
    vnic_type: Literal[
        'normal',
        'direct',
        'direct-physical',
        'macvtap',
        'remote-managed',
        'vdpa',
        'virtio-forwarder',
    ] = 'normal'
    physnet: Name | None = None
    segment: Name | None = None
    #: The guaranteed outbound bandwidth, in kbit/s.
    bandwidth: Amount = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Servers:
    """What existing and requested guests have in common."""

    name: Name | None = None
    count: GuestCount | None = None
    group: Name | None = None
    zone: Name | None = None
    hints: Mapping[Name, tuple[str, ...]] = field(default_factory=dict)
    image_properties: Mapping[Name, str] = field(default_factory=dict)
    volume_backed: bool = False
    project: Name = 'project'
    image: model.Image = model.Image()
    ports: tuple[Port, ...] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Guests(Servers):
    """Guests that run already. ``count`` is per host."""

    flavor: Name
    host: Name
    state: Literal['active', 'stopped', 'paused', 'suspended', 'error'] = (
        'active'
    )
    #: The CPU model that they were started with, as with ``cpu_mode =
    #: custom``.
    cpu_model: Name | None = None
    has_volumes: bool = False
    has_shares: bool = False


Action = Literal[
    'boot', 'migrate', 'live-migrate', 'resize', 'evacuate', 'delete'
]
Mode = Literal['one-by-one', 'multi-create', 'burst']


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request(Servers):
    action: Action = 'boot'
    flavor: Name | None = None
    mode: Mode = 'one-by-one'
    #: What any action but ``boot`` acts on: a guest, or all of a host's.
    guest: Name | None = None
    host: Name | None = None
    #: The one host that a move may go to.
    to: Name | None = None


@dataclasses.dataclass(frozen=True)
class Document:
    version: int
    description: str = ''
    options: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    #: A real cloud, without its options. The keys below add to it.
    snapshot: model.Cloud | None = None
    hosts: tuple[Hosts, ...] = ()
    disabled_cells: tuple[Name, ...] = ()
    aggregates: tuple[Aggregate, ...] = ()
    device_profiles: Mapping[Name, tuple[Mapping[Name, str], ...]] = field(
        default_factory=dict
    )
    flavors: tuple[Flavor, ...] = ()
    groups: tuple[Group, ...] = ()
    guests: tuple[Guests, ...] = ()
    requests: tuple[Request, ...] = ()
