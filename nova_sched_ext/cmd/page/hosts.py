"""What the page shows of a host."""

import collections
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import os_resource_classes as orc

from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_use
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import pages
from nova_sched_ext.cloud.analysis import pins
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.policy import ownership

Record = dict[str, Any]


class _Row(NamedTuple):
    """One inventory. The scripts read its fields by position."""

    resource_class: str
    used: int
    capacity: int
    percent: int | None
    #: The name of a device, or of a pool that many hosts share.
    provider: str | None
    owner: str | None = None


def records(cloud: index.Index) -> list[Record]:
    """In the order of ``cloud.hosts``. Other records give positions in it."""
    nodes = collections.Counter(host.name for host in cloud.hosts)
    pools = {name: _pool_amounts(cloud, name) for name in cloud.disk_pools}
    use = cpu_use.CPUUse(cloud)
    aggregates = collections.defaultdict(list)
    for aggregate in cloud.cloud.aggregates:
        for name in aggregate.hosts:
            aggregates[name].append(aggregate.name)
    return [
        {
            # Ironic nodes share one host name.
            'name': host.name if nodes[host.name] == 1 else host.node,
            'uuid': host.uuid,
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
            'cpuUnsure': _may_be_fuller(cloud, host),
            **_usage(cloud, host, pools, use.busy_percent(host)),
            'numaNodes': list(_numa_nodes(cloud, host)),
            'pci': [
                [f'{p.vendor_id}:{p.product_id}', p.numa_node, p.count]
                for p in host.pci_pools
            ],
            'guests': [_guest(g, host) for g in cloud.guests_on(host)],
        }
        for host in cloud.hosts
    ]


def totals(cloud: index.Index) -> dict[str, tuple[int, int]]:
    """Usage and capacity of the hosts that take new guests, by class."""
    used, room = collections.Counter[str](), collections.Counter[str]()
    providers, pools = set[str](), set[str]()
    for host in cloud.hosts:
        closed = host.disabled or host.cell in cloud.cloud.disabled_cells
        if closed or not host.up:
            continue
        pool = cloud.disk_pool_of(host.name)
        pools.update(filter(None, [pool]))
        for provider in cloud.serving(host.uuid):
            if provider.uuid not in providers:
                providers.add(provider.uuid)
                for name in provider.inventories:
                    if not (pool and name == orc.DISK_GB):
                        amounts = _amounts(cloud, provider, name)
                        used[name] += amounts[0]
                        room[name] += amounts[1]
    for pool in pools:
        in_use, size = _pool_amounts(cloud, pool)
        used[orc.DISK_GB] += in_use
        room[orc.DISK_GB] += size
    names = *load.CLASSES, *filter(ownership.is_device_class, room)
    return {name: (used[name], room[name]) for name in names if room[name]}


def _pool_amounts(cloud: index.Index, pool: str) -> tuple[int, int]:
    hosts = cloud.disk_pools[pool]
    used = sum(cloud.usage[host.uuid, orc.DISK_GB] for host in hosts)
    return used, used + storage.free_gb(cloud, pool)


def _amounts(
    cloud: index.Index, provider: model.Provider, name: str
) -> tuple[int, int]:
    used = cloud.usage[provider.uuid, name]
    return used, index.capacity(provider.inventories[name])


def _usage(
    cloud: index.Index,
    host: model.Host,
    pool_amounts: Mapping[str, tuple[int, int]],
    busy: float | None,
) -> Record:
    """A load of None means that the host has none of that resource."""
    shares, pool = load.shares(cloud, host), cloud.disk_pool_of(host.name)
    resources, own_devices = list[_Row](), list[_Row]()
    for provider in cloud.serving(host.uuid):
        for name in provider.inventories:
            used, room = _amounts(cloud, provider, name)
            row = _Row(name, used, room, _percent(used, room), provider.name)
            if pool and name == orc.DISK_GB:
                used, room = pool_amounts[pool]
                share = _percent(used, room)
                resources.append(_Row(name, used, room, share, pool))
            elif provider.root != host.uuid:
                resources.append(row)
            elif ownership.is_device_class(name):
                owner = devices.owner_of(cloud, provider)
                service = owner.name.capitalize() if owner else None
                own_devices.append(row._replace(owner=service))
            elif provider.uuid == host.uuid:
                share = round(shares[name]) if name in shares else row.percent
                resources.append(row._replace(percent=share, provider=None))
    in_use, offered = collections.Counter[str](), collections.Counter[str]()
    for row in own_devices:
        in_use[row.resource_class] += row.used
        offered[row.resource_class] += row.capacity

    def fullest(*classes: str) -> int | None:
        return _highest(
            row.percent for row in resources if row.resource_class in classes
        )

    return {
        'inPlacement': host.uuid in cloud.providers,
        'loads': {
            'fullest': round(load.load(cloud, host)) if shares else None,
            'cpu': fullest(orc.VCPU, orc.PCPU),
            'busy': None if busy is None else round(busy),
            'memory': fullest(orc.MEMORY_MB),
            'disk': fullest(orc.DISK_GB),
            'devices': _highest(
                _percent(in_use[name], offered[name]) for name in offered
            ),
        },
        'resources': resources,
        'devices': own_devices,
    }


def _may_be_fuller(cloud: index.Index, host: model.Host) -> bool:
    """A legacy host with a pinned guest is measured against its real CPUs.

    Those are in its NUMA nodes, which the APIs do not show.
    """
    return (
        cloud.lacks('host-topology')
        and not host.numa_cells
        and unjudged.may_be_pinned_legacy(cloud, host)
    )


def _percent(used: int, capacity: int) -> int | None:
    return round(100 * used / capacity) if capacity else None


def _highest(percents: Iterable[int | None]) -> int | None:
    return max((p for p in percents if p is not None), default=None)


def _numa_nodes(cloud: index.Index, host: model.Host) -> Iterator[Record]:
    clashes = pins.contended(cloud, host), pins.pinned_twice(cloud, host)
    clashing = {number for clash in clashes if clash for number in clash.cpus}
    for cell in host.numa_cells:
        cpus = cell.cpuset | cell.pcpuset
        yield {
            'id': cell.id,
            'cores': [sorted(core) for core in sorted(cell.siblings, key=min)],
            'pinned': cpu_sets.text_of(cell.pinned_cpus - clashing),
            'shared': cpu_sets.text_of(cell.cpuset - cell.pinned_cpus),
            'free': cpu_sets.text_of(cell.pcpuset - cell.pinned_cpus),
            'clashing': cpu_sets.text_of(cpus & clashing),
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
        cpu_sets.text_of(taken),
        [
            [node.id, node.pagesize_kb, node.memory_mb]
            for node in guest.numa_cells
            if node.pagesize_kb and numa_fit.is_huge(node.pagesize_kb)
        ],
    ]
