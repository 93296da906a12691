"""What the page shows of a host."""

import collections
from collections.abc import Iterator
from typing import Any

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import pages
from nova_sched_ext.cloud.analysis import pins
from nova_sched_ext.cloud.file import scalars
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import ownership

Record = dict[str, Any]


def records(cloud: index.Index) -> list[Record]:
    """In the order of ``cloud.hosts``. Other records give positions in it."""
    nodes = collections.Counter(host.name for host in cloud.hosts)
    aggregates = collections.defaultdict(list)
    for aggregate in cloud.cloud.aggregates:
        for name in aggregate.hosts:
            aggregates[name].append(aggregate.name)
    return [
        {
            # Ironic nodes share one host name.
            'name': host.name if nodes[host.name] == 1 else host.node,
            'service': host.name,
            'zone': cloud.zone_of(host.name),
            'racks': sorted(d.name for d in cloud.domains_of(host.name)),
            'cell': host.cell,
            'aggregates': sorted(aggregates[host.name]),
            'down': not host.up,
            'disabled': host.disabled,
            'disabledReason': host.disabled_reason,
            'cellDisabled': host.cell in cloud.cloud.disabled_cells,
            'legacy': cpu.is_legacy(host.numa_cells),
            **_usage(cloud, host),
            'cells': list(_cells(cloud, host)),
            'pci': [
                [f'{p.vendor_id}:{p.product_id}', p.numa_node, p.count]
                for p in host.pci_pools
            ],
            'guests': [_guest(g, host) for g in cloud.guests_on(host)],
        }
        for host in cloud.hosts
    ]


def totals(cloud: index.Index) -> dict[str, tuple[int, int]]:
    """Usage and capacity of the hosts that are up and enabled, by class."""
    providers = {
        provider.uuid: provider
        for host in cloud.hosts
        if host.up and not host.disabled
        for provider in cloud.serving(host.uuid)
    }
    found = dict.fromkeys(load.CLASSES, (0, 0))
    for provider in providers.values():
        for name in provider.inventories:
            if name in load.CLASSES or ownership.is_device_class(name):
                used, room = found.get(name, (0, 0))
                amounts = _amounts(cloud, provider, name)
                found[name] = used + amounts[0], room + amounts[1]
    return {name: amounts for name, amounts in found.items() if amounts[1]}


def _amounts(
    cloud: index.Index, provider: model.Provider, name: str
) -> tuple[int, int]:
    used = cloud.usage[provider.uuid, name]
    return used, index.capacity(provider.inventories[name])


def _usage(cloud: index.Index, host: model.Host) -> Record:
    """A load of None means that the host has none of that resource."""
    shares = load.shares(cloud, host)
    resources, found = [], []
    for provider in cloud.serving(host.uuid):
        for name in provider.inventories:
            used, room = _amounts(cloud, provider, name)
            share = 100 * used / room if room else None
            if provider.root != host.uuid:
                resources.append([name, used, room, share, provider.name])
            elif ownership.is_device_class(name):
                owner = devices.owner_of(cloud, provider)
                service = owner and owner.name.capitalize()
                found.append([name, used, room, share, provider.name, service])
            elif provider.uuid == host.uuid:
                share = shares.get(name, share)
                resources.append([name, used, room, share, None])
    by_class = collections.defaultdict[str, list[Any]](list)
    for row in found:
        by_class[row[0]].append(row)
    loads = {
        'fullest': [load.load(cloud, host)] if shares else [],
        'cpu': [shares.get(orc.VCPU), shares.get(orc.PCPU)],
        'memory': [shares.get(orc.MEMORY_MB)],
        'disk': [row[3] for row in resources if row[0] == orc.DISK_GB],
        'devices': [
            100 * sum(row[1] for row in rows) / room
            for rows in by_class.values()
            if (room := sum(row[2] for row in rows))
        ],
    }
    for row in (*resources, *found):
        row[3] = _rounded(row[3])
    return {
        'inPlacement': host.uuid in cloud.providers,
        'loads': {
            view: _rounded(
                max((v for v in values if v is not None), default=None)
            )
            for view, values in loads.items()
        },
        'resources': resources,
        'devices': found,
    }


def _rounded(percent: float | None) -> int | None:
    return None if percent is None else round(percent)


def _cells(cloud: index.Index, host: model.Host) -> Iterator[Record]:
    clashes = pins.contended(cloud, host), pins.pinned_twice(cloud, host)
    clashing = {number for clash in clashes if clash for number in clash.cpus}
    for cell in host.numa_cells:
        cpus = cell.cpuset | cell.pcpuset
        yield {
            'id': cell.id,
            'cores': [sorted(core) for core in sorted(cell.siblings, key=min)],
            'pinned': scalars.format_cpu_set(cell.pinned_cpus),
            'shared': scalars.format_cpu_set(cell.cpuset - cell.pinned_cpus),
            'free': scalars.format_cpu_set(cell.pcpuset - cell.pinned_cpus),
            'clashing': scalars.format_cpu_set(cpus & clashing),
            'memory': [cell.memory_usage_mb, cell.memory_mb],
            'pages': [
                [pool.size_kb, pool.used, pool.total, pool.reserved]
                for pool in pages.huge_pools(cell)
                if pool.total
            ],
        }


def _guest(guest: model.Guest, host: model.Host) -> list[object]:
    """A list, since the keys of a mapping would double the page's size."""
    flavor = guest.flavor
    taken = guests.cpus_taken(guest, host) if guest.numa_cells else ()
    return [
        guest.uuid,
        guest.name,
        guest.project_id,
        flavor.name,
        flavor.vcpus,
        flavor.memory_mb,
        ', '.join(filter(None, (guest.vm_state, guest.task_state))),
        scalars.format_cpu_set(taken),
    ]
