"""What a libvirt compute would report for an entry of ``hosts``."""

from collections.abc import Collection, Iterator
import dataclasses
import functools
import ipaddress
import json
import re
import uuid

import os_resource_classes as orc
import os_traits

from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import limits
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import names
from nova_sched_ext.model import Owner

_CUSTOM = re.compile(r'CUSTOM_[A-Z0-9_]+')
_STANDARD_TRAITS = frozenset(os_traits.get_traits())
_HOST_FIELDS = {field.name for field in dataclasses.fields(model.Host)}
_BANDWIDTH = orc.NET_BW_EGR_KILOBIT_PER_SEC
_FIRST_GPU_BUS = 0x40
_MOST_GPUS = 0x100 - _FIRST_GPU_BUS


class Machine:
    """One entry of ``hosts``, checked once for all of its hosts."""

    def __init__(self, entry: document.Hosts) -> None:
        self._entry = entry
        self._cpus = entry.cores * entry.threads_per_core
        self._check_shape()
        self._shared, self._dedicated = self._cpu_sets()
        self._cells = tuple(map(self._cell, range(entry.numa_nodes)))
        self._inventories = self._root_inventories()
        self._traits = _traits(entry.traits).union(_own_traits(entry))
        self._gpus = []
        for index, gpus in enumerate(entry.gpus):
            with location.under('gpus', index):
                self._gpus += [(gpus, *_gpu(gpus))] * gpus.count

    def hosts(self) -> list[model.Host]:
        numbered = names.numbered(self._entry.name, self._entry.count)
        return [self._host(name, n) for n, name in enumerate(numbered)]

    def _host(self, name: str, number: int) -> model.Host:
        entry = self._entry
        fields = {
            **{k: v for k, v in vars(entry).items() if k in _HOST_FIELDS},
            'uuid': names.uuid_of('host', name),
            'name': name,
            'node': name,
            'vcpus': len(self._shared),
            'numa_cells': self._cells,
            'memory_mb_used': entry.reserved_host_memory_mb,
            'pci_pools': tuple(map(_pool, entry.pci_devices)),
            'host_ip': entry.host_ip and _address(entry.host_ip, number),
        }
        if cpu := entry.cpu:
            fields['cpu_info'] = json.dumps(vars(cpu))
            fields['supported_instances'] = ((cpu.arch, 'kvm', 'hvm'),)
        if entry.bare_metal:
            fields.update(hypervisor_type='ironic', numa_cells=())
        return model.Host(**fields)

    def providers(self, host: model.Host) -> Iterator[model.Provider]:
        root = model.Provider(
            host.uuid,
            host.node,
            host.uuid,
            None,
            self._traits,
            self._inventories,
        )
        yield root
        child = functools.partial(
            model.Provider, root=root.uuid, parent=root.uuid
        )
        for physnet, kbps in self._entry.bandwidth.items():
            name = f'{host.node}:agent:{physnet}'
            yield child(
                names.uuid_of('interface', name),
                name,
                traits=frozenset({physnet_trait(physnet)}),
                inventories={_BANDWIDTH: model.Inventory(kbps)},
            )
        for bus, (gpus, traits, held) in enumerate(self._gpus, _FIRST_GPU_BUS):
            # "tag" tells a provider's owner by its name and its UUID.
            if gpus.owner == 'nova':
                name = f'{host.node}_pci_0000_{bus:02x}_00_0'
                identity = names.uuid_of('gpu', name)
            else:
                name = f'{host.node}_0000:{bus:02x}:00.0'
                identity = str(uuid.uuid3(uuid.NAMESPACE_DNS, name))
            yield child(
                identity,
                name,
                traits=traits,
                inventories=held,
                listed_by_cyborg=gpus.owner == 'cyborg',
            )

    def _check_shape(self) -> None:
        entry = self._entry
        if entry.cell == 'cell0':
            raise location.Invalid('cell0 holds no hosts', ('cell',))
        if self._cpus > limits.CPUS:
            raise location.Invalid(
                f'a host has at most {limits.CPUS} CPUs', ('cores',)
            )
        if entry.cores % (entry.numa_nodes or 1):
            raise location.Invalid(
                f'{entry.cores} cores do not divide among '
                f'{entry.numa_nodes} NUMA nodes',
                ('numa_nodes',),
            )
        huge_mb = entry.huge_pages_2m * 2 + entry.huge_pages_1g * 1024
        taken = entry.reserved_host_memory_mb + huge_mb * entry.numa_nodes
        if taken > entry.memory_mb:
            raise location.Invalid(
                f'{entry.memory_mb} MB is less than the {taken} MB of '
                f'reserved_host_memory_mb and huge pages',
                ('memory_mb',),
            )
        if sum(gpus.count for gpus in entry.gpus) > _MOST_GPUS:
            raise location.Invalid(
                f'a host has at most {_MOST_GPUS} GPUs', ('gpus',)
            )

    def _cpu_sets(self) -> tuple[frozenset[int], frozenset[int]]:
        """The CPUs reported as VCPU, and those reported as PCPU."""
        entry = self._entry
        for key in ('cpu_shared_set', 'cpu_dedicated_set', 'vcpu_pin_set'):
            cpus = getattr(entry, key)
            if cpus is not None and not cpus:
                raise location.Invalid('the set is empty', (key,))
            if cpus and max(cpus) >= self._cpus:
                raise location.Invalid(
                    f'the host has no CPU {max(cpus)}: cores x '
                    f'threads_per_core gives 0-{self._cpus - 1}',
                    (key,),
                )
        shared = entry.cpu_shared_set or frozenset()
        dedicated = entry.cpu_dedicated_set or frozenset()
        if shared & dedicated:
            raise location.Invalid(
                f'CPUs {cpu_sets.text_of(shared & dedicated)} are in '
                f'cpu_shared_set too',
                ('cpu_dedicated_set',),
            )
        # These are the libvirt driver's rules of precedence.
        if dedicated:
            return shared, dedicated
        every_cpu = frozenset(range(self._cpus))
        return entry.vcpu_pin_set or shared or every_cpu, dedicated

    def _cell(self, node: int) -> model.HostCell:
        entry = self._entry
        legacy = not self._dedicated and bool(
            entry.vcpu_pin_set or not entry.cpu_shared_set
        )
        size = self._cpus // entry.numa_nodes
        span = range(node * size, (node + 1) * size)
        usable = self._shared | self._dedicated
        cores = (
            usable.intersection(range(first, first + entry.threads_per_core))
            for first in span[:: entry.threads_per_core]
        )
        memory_mb = entry.memory_mb // entry.numa_nodes
        huge = {2048: entry.huge_pages_2m, 1048576: entry.huge_pages_1g}
        small_kb = memory_mb * 1024 - sum(kb * n for kb, n in huge.items())
        pinnable = self._shared if legacy else self._dedicated
        return model.HostCell(
            id=node,
            cpuset=self._shared.intersection(span),
            pcpuset=pinnable.intersection(span),
            siblings=tuple(filter(None, cores)),
            memory_mb=memory_mb,
            pages=(
                model.Pages(4, max(small_kb, 0) // 4),
                *(model.Pages(kb, n) for kb, n in huge.items() if n),
            ),
            socket=node,
        )

    def _root_inventories(self) -> dict[str, model.Inventory]:
        entry = self._entry
        if entry.bare_metal:
            name = _placement_name(entry.bare_metal, 'bare_metal', [])
            return {name: model.Inventory(1, max_unit=1)}
        amounts = {
            orc.VCPU: (len(self._shared), 0, entry.cpu_allocation_ratio),
            orc.PCPU: (len(self._dedicated), 0, 1.0),
            orc.MEMORY_MB: (
                entry.memory_mb,
                entry.reserved_host_memory_mb,
                entry.ram_allocation_ratio,
            ),
            orc.DISK_GB: (entry.disk_gb, 0, entry.disk_allocation_ratio),
        }
        return {
            name: model.Inventory(total, reserved, ratio, max_unit=total)
            for name, (total, reserved, ratio) in amounts.items()
            if total
        }


def _own_traits(entry: document.Hosts) -> Iterator[str]:
    """The traits that nova itself would give the host."""
    yield os_traits.COMPUTE_NODE
    yield os_traits.COMPUTE_ACCELERATORS
    yield Owner.NOVA.value
    for name in entry.image_formats:
        yield _placement_name(f'COMPUTE_IMAGE_TYPE_{name}', 'image_formats')
    if entry.threads_per_core > 1:
        yield os_traits.HW_CPU_HYPERTHREADING
    if entry.disabled:
        yield os_traits.COMPUTE_STATUS_DISABLED


def _gpu(
    gpus: document.GPUs,
) -> tuple[frozenset[str], dict[str, model.Inventory]]:
    """The traits and the inventories of one GPU's provider."""
    traits = _traits(gpus.traits)
    if gpus.tagged:
        traits |= {Owner[gpus.owner.upper()].value}
    name = _placement_name(
        gpus.resource_class, 'resource_class', orc.STANDARDS
    )
    return traits, {name: model.Inventory(gpus.vgpus, max_unit=gpus.vgpus)}


def physnet_trait(physnet: str) -> str:
    trait: str = os_traits.normalize_name(f'PHYSNET_{physnet}')
    return trait


def _pool(devices: document.PCIDevices) -> model.PCIPool:
    tags: dict[str, str] = {'dev_type': devices.dev_type}
    if devices.physical_network:
        tags['physical_network'] = devices.physical_network
    return model.PCIPool(
        devices.vendor_id.lower(),
        devices.product_id.lower(),
        devices.count,
        devices.numa_node,
        tags,
    )


def _address(first: str, number: int) -> str:
    try:
        return str(ipaddress.ip_address(first) + number)
    except ValueError as error:
        raise location.Invalid(str(error), ('host_ip',)) from None


def _traits(given: tuple[str, ...]) -> frozenset[str]:
    return frozenset(_placement_name(name, 'traits') for name in given)


def _placement_name(
    name: str, key: str, standard: Collection[str] = _STANDARD_TRAITS
) -> str:
    name = name.upper()
    if name not in standard and not _CUSTOM.fullmatch(name):
        raise location.Invalid(
            f'{location.quote(name)} is neither standard nor CUSTOM_*'
            f'{location.suggest(name, standard)}',
            (key,),
        )
    return name
