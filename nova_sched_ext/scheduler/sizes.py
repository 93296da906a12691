"""A guest's size, by which ``keep_room`` tells large guests from small."""

import re
from typing import Any, NamedTuple

from nova import exception
from nova.virt import hardware

from nova_sched_ext.policy import load
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.fields import field

_DEVICE_SPECS = 'pci_passthrough:alias', 'accel:device_profile'
_RESOURCE_SPEC = re.compile(r'resources[\w-]*:(\w+)')


class Size(NamedTuple):
    #: The floating vCPUs, and the host CPUs that the guest pins.
    vcpus: int
    pcpus: int
    memory_mb: int
    disk_gb: int = 0
    #: Over how many NUMA nodes its pinned CPUs or huge pages are divided.
    #: It is 0 for a guest that has neither.
    numa_nodes: int = 0
    huge_pages: bool = False
    devices: bool = False

    def __str__(self) -> str:
        kind = 'pinned CPUs' if self.pcpus else 'vCPUs'
        return f'{self.vcpus + self.pcpus} {kind} and {self.memory_mb} MB'


def of_flavor(flavor: Any) -> Size:
    """The size that a flavor gives a guest whose image asks for nothing."""
    try:
        topology = hardware.numa_get_constraints(flavor, demand.blank_image())
    except (exception.NovaException, ValueError):
        # An old guest's flavor may break rules that nova added later.
        topology = None
    return of_guest(flavor, topology)


def of_guest(flavor: Any, topology: Any) -> Size:
    """:param topology: nova's InstanceNUMATopology, or None."""
    nodes = topology.cells if topology else ()
    pinned = demand.of_topology(topology).pinned_vcpus
    pages = {field(node, 'pagesize') for node in nodes}
    huge_pages = numa_fit.LARGE_PAGES in pages or any(
        map(numa_fit.is_huge, pages)
    )
    return Size(
        vcpus=flavor.vcpus - pinned,
        pcpus=pinned and pinned + topology.emulator_threads_isolated,
        memory_mb=flavor.memory_mb,
        disk_gb=flavor.root_gb + (flavor.ephemeral_gb or 0),
        numa_nodes=len(nodes) if pinned or huge_pages else 0,
        huge_pages=huge_pages,
        devices=any(map(_asks_for_device, field(flavor, 'extra_specs') or ())),
    )


def _asks_for_device(key: str) -> bool:
    if resource := _RESOURCE_SPEC.fullmatch(key):
        return load.is_scarce_class(resource[1])
    return key in _DEVICE_SPECS
