"""A seeded cloud of varied two-cell hosts, and the requests to time."""

import dataclasses
import random
from typing import NamedTuple

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names

GUESTS_PER_HOST = 20
GPUS_PER_HOST = 4
_PINNED_PER_HOST = 8
_HOSTS_PER_RACK = 20
_GROUP_MEMBERS = 10
_PINNED = {'hw:cpu_policy': 'dedicated'}

GROUP = model.Group(names.uuid_of('group', 'db'), 'db', 'soft-anti-affinity')


class Shape(NamedTuple):
    hosts: int
    #: How many GPUs each host has.
    gpus: int = 0
    #: Whether the racks have allocation ratios.
    ratios: bool = True
    #: Whether nova's databases list the guests. Only a group makes a request
    #: read them, and they take long to load.
    guest_records: bool = True
    only_smt: bool = False


class Request(NamedTuple):
    name: str
    extra_specs: dict[str, str]
    count: int = 1
    in_group: bool = False
    vcpus: int = 4
    memory_mb: int = 4096
    #: A trait that the image requires.
    image_trait: str | None = None

    @property
    def flavor(self) -> model.Flavor:
        return model.Flavor(
            'asked',
            self.vcpus,
            self.memory_mb,
            20,
            extra_specs=self.extra_specs,
        )


FLOATING = Request('floating', {})
PINNED = Request('pinned', _PINNED)
VGPU = Request('pinned, vGPU', _PINNED | {'resources:VGPU': '1'})
#: It gives work to the rules that leave the other requests at once.
GROUPED = Request(
    'grouped',
    _PINNED
    | {
        'hw:cpu_thread_policy': 'require',
        'spread:max_per_failure_domain': str(_GROUP_MEMBERS + 1),
    },
    in_group=True,
)
REFUSED = Request('refused', _PINNED | {'hw:mem_page_size': '1GB'})

_NO_HOST_HAS = 'HW_CPU_X86_AVX512F'
#: Placement offers no host for these, so stock nova spends little on them.
FAILING = (
    Request('too much memory', {}, memory_mb=2**20),
    Request('too many vCPUs', {}, vcpus=100),
    Request('hosts too full', {}, memory_mb=500 * 1024),
    Request('trait of the flavor', {f'trait:{_NO_HOST_HAS}': 'required'}),
    Request('trait of the image', {}, image_trait=_NO_HOST_HAS),
)
FOUR_VGPUS_WITHOUT_SMT = Request(
    '4 vGPU groups, no SMT',
    _PINNED
    | {f'resources{n}:VGPU': '1' for n in range(1, 5)}
    | {'group_policy': 'none', 'trait:HW_CPU_HYPERTHREADING': 'forbidden'},
)


def many_pinned(count: int) -> Request:
    return Request(f'{count} pinned', _PINNED, count)


def build(shape: Shape) -> model.Cloud:
    rng = random.Random(0)
    hosts, providers, guests = [], [], []
    for number in range(shape.hosts):
        host, residents = _host(rng, f'host{number}', shape.only_smt)
        if number < _GROUP_MEMBERS:
            residents[0] = dataclasses.replace(residents[0], group=GROUP.uuid)
        hosts.append(host)
        guests += residents
        providers += _providers(host, shape.gpus)
    return model.Cloud(
        hosts=tuple(hosts),
        providers=tuple(providers),
        aggregates=tuple(
            _rack(rng, hosts[first : first + _HOSTS_PER_RACK], shape.ratios)
            for first in range(0, shape.hosts, _HOSTS_PER_RACK)
        ),
        groups=(GROUP,),
        guests=tuple(guests),
    )


def without_guest_records(cloud: model.Cloud) -> model.Cloud:
    """Placement still holds what the guests use."""
    held = {guest.uuid: guest.allocations for guest in cloud.guests}
    return dataclasses.replace(cloud, guests=(), other_allocations=held)


def cell(number: int, cores: int, threads: int, mb: int) -> model.HostCell:
    """An empty cell. A quarter of its cores are for floating guests."""
    cpus = range(number * cores * threads, (number + 1) * cores * threads)
    siblings = tuple(frozenset(cpus[core::cores]) for core in range(cores))
    shared = frozenset().union(*siblings[: cores // 4])
    return model.HostCell(
        id=number,
        cpuset=shared,
        pcpuset=frozenset(cpus) - shared,
        siblings=siblings,
        memory_mb=mb,
        pages=(
            model.Pages(4, mb * 256),
            model.Pages(2048, 0),
            model.Pages(1048576, 0),
        ),
        socket=number,
    )


def _host(
    rng: random.Random, name: str, only_smt: bool
) -> tuple[model.Host, list[model.Guest]]:
    uuid = names.uuid_of('host', name)
    cores, threads = rng.choice([(32, 1), (16, 2), (24, 2), (32, 2)])
    threads = 2 if only_smt else threads
    cell_mb = rng.choice([128, 192, 256]) * 1024
    cells = [cell(number, cores, threads, cell_mb) for number in (0, 1)]
    guests = []
    for number in range(GUESTS_PER_HOST):
        pinned = number < _PINNED_PER_HOST
        vcpus = rng.choice([2, 4, 6] if pinned else [1, 2, 4])
        flavor = model.Flavor(
            f'{"pinned" if pinned else "floating"}.{vcpus}',
            vcpus,
            2048 * vcpus,
            20,
            extra_specs=_PINNED if pinned else {},
        )
        held = {
            'PCPU' if pinned else 'VCPU': vcpus,
            'MEMORY_MB': flavor.memory_mb,
            'DISK_GB': flavor.root_gb,
        }
        guests.append(
            model.Guest(
                names.uuid_of('guest', f'{name}-{number}'),
                f'{name}-{number}',
                flavor,
                host=name,
                node=name,
                numa_cells=(_pin(cells, number % 2, flavor),)
                if pinned
                else (),
                allocations={uuid: held},
            )
        )
    host = model.Host(
        uuid,
        name,
        name,
        vcpus=2 * cores * threads,
        memory_mb=2 * cell_mb,
        disk_gb=2000,
        numa_cells=tuple(cells),
        vcpus_used=sum(guest.flavor.vcpus for guest in guests),
        memory_mb_used=sum(guest.flavor.memory_mb for guest in guests),
        disk_gb_used=sum(guest.flavor.root_gb for guest in guests),
    )
    return host, guests


def _pin(
    cells: list[model.HostCell], number: int, flavor: model.Flavor
) -> model.GuestCell:
    """Place a guest on a cell, which is replaced in the list."""
    before = cells[number]
    free = before.pcpuset - before.pinned_cpus
    cpus = [cpu for core in before.siblings for cpu in sorted(core & free)]
    del cpus[flavor.vcpus :]
    small, *large = before.pages
    used = small.used + flavor.memory_mb * 256
    cells[number] = dataclasses.replace(
        before,
        pinned_cpus=before.pinned_cpus.union(cpus),
        memory_usage_mb=before.memory_usage_mb + flavor.memory_mb,
        pages=(dataclasses.replace(small, used=used), *large),
    )
    return model.GuestCell(
        number, flavor.memory_mb, pinning=dict(enumerate(cpus))
    )


def _providers(host: model.Host, gpus: int) -> list[model.Provider]:
    cells = host.numa_cells
    traits = {'OWNER_NOVA'}
    if len(cells[0].siblings[0]) > 1:
        traits.add('HW_CPU_HYPERTHREADING')
    shared = sum(len(c.cpuset) for c in cells)
    root = model.Provider(
        host.uuid,
        host.node,
        root=host.uuid,
        traits=frozenset(traits),
        inventories={
            'VCPU': model.Inventory(
                shared,
                allocation_ratio=host.cpu_allocation_ratio,
                max_unit=shared,
            ),
            'PCPU': model.Inventory(sum(len(c.pcpuset) for c in cells)),
            'MEMORY_MB': model.Inventory(host.memory_mb),
            'DISK_GB': model.Inventory(host.disk_gb),
        },
    )
    devices = [f'{host.node}_pci_0000_8{n}_00_0' for n in range(gpus)]
    return [root] + [
        model.Provider(
            names.uuid_of('provider', name),
            name,
            root=host.uuid,
            parent=host.uuid,
            traits=frozenset({'OWNER_NOVA'}),
            inventories={'VGPU': model.Inventory(4)},
        )
        for name in devices
    ]


def _rack(
    rng: random.Random, hosts: list[model.Host], ratios: bool
) -> model.Aggregate:
    name = f'rack-of-{hosts[0].name}'
    metadata = {'failure_domain': name}
    if ratios:
        # The CPU ratio is below the hosts' own; the memory ratio equals it.
        metadata['cpu_allocation_ratio'] = rng.choice(['2.5', '3.0'])
        metadata['ram_allocation_ratio'] = '1.0'
    return model.Aggregate(
        names.uuid_of('aggregate', name),
        name,
        tuple(host.name for host in hosts),
        metadata,
    )
