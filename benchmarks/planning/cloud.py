"""The scheduler benchmark's cloud, with flavors, groups and new hosts."""

import dataclasses
import random
import sys

from benchmarks.scheduling import cloud as scheduling
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import state
from nova_sched_ext.evaluator.to_nova import plugin_switch

#: One empty host is added for this many.
_HOSTS_PER_NEW_ONE = 20
_HOSTS_DOWN = 3
_GROUP_SIZE = 5
_GROUPED_PER_HOST = 2
_PINNED = {'hw:cpu_policy': 'dedicated'}
_SPECIAL = {
    'require': {'hw:cpu_thread_policy': 'require'},
    'isolate': {'hw:cpu_thread_policy': 'isolate'},
    'emulator': {'hw:emulator_threads_policy': 'isolate'},
    'wide': {'hw:numa_nodes': '2'},
}
FLAVORS = (
    *(
        model.Flavor(f'{kind}.{vcpus}', vcpus, vcpus * mb, 20)
        for kind, mb in (('cpu', 1024), ('general', 4096), ('memory', 8192))
        for vcpus in (1, 2, 4, 8)
    ),
    *(
        model.Flavor(f'pinned.{n}', n, n * 2048, 20, extra_specs=_PINNED)
        for n in (2, 4, 8, 16)
    ),
    *(
        model.Flavor(name, 4, 8192, 20, extra_specs=_PINNED | specs)
        for name, specs in _SPECIAL.items()
    ),
)


def build(hosts: int) -> model.Cloud:
    """A tenth of the guests are in groups of five, which are well spread."""
    added = hosts // _HOSTS_PER_NEW_ONE
    whole = state.State(scheduling.build(scheduling.Shape(hosts + added)))
    for host in whole.cloud.hosts[hosts:]:
        for guest in whole.guests_on(host):
            whole.remove(guest.uuid)
    cloud = whole.current()
    stride = max(1, hosts // _GROUP_SIZE)
    guests = []
    for position, guest in enumerate(cloud.guests):
        host_number, slot = divmod(position, scheduling.GUESTS_PER_HOST)
        group = None
        if slot >= scheduling.GUESTS_PER_HOST - _GROUPED_PER_HOST:
            group = names.uuid_of('group', f'{host_number % stride}-{slot}')
        guests.append(dataclasses.replace(guest, group=group))
    groups = sorted({guest.group for guest in guests if guest.group})
    return plugin_switch.completed(
        dataclasses.replace(
            cloud,
            flavors=FLAVORS,
            guests=tuple(guests),
            groups=tuple(
                model.Group(g, g[:8], 'anti-affinity') for g in groups
            ),
            options={'scheduler': {'max_placement_results': hosts + added}},
        )
    )


def build_full(hosts: int) -> model.Cloud:
    """The same guests, on hosts whose memory is from 82% to 98% in use.

    No host is empty, a few are down, and one rack is over its memory ratio.
    """
    cloud, rng = build(hosts), random.Random(0)
    shrunk = {
        host.uuid: _shrunk(host, rng.uniform(0.82, 0.98))
        for host in cloud.hosts[:hosts]
    }
    for host in list(shrunk.values())[-_HOSTS_DOWN:]:
        shrunk[host.uuid] = dataclasses.replace(host, up=False)
    providers = [
        dataclasses.replace(
            provider,
            inventories={
                **provider.inventories,
                'MEMORY_MB': model.Inventory(shrunk[provider.uuid].memory_mb),
            },
        )
        for provider in cloud.providers
        if provider.uuid in shrunk
    ]
    kept = {host.name for host in shrunk.values()}
    racks = [
        dataclasses.replace(rack, hosts=members)
        for rack in cloud.aggregates
        if (members := tuple(name for name in rack.hosts if name in kept))
    ]
    metadata = {**racks[1].metadata, 'ram_allocation_ratio': '0.8'}
    racks[1] = dataclasses.replace(racks[1], metadata=metadata)
    return dataclasses.replace(
        cloud,
        hosts=tuple(shrunk.values()),
        providers=tuple(providers),
        aggregates=tuple(racks),
    )


def _shrunk(host: model.Host, share: float) -> model.Host:
    memory_mb = int(host.memory_mb_used / share)
    cells = []
    for cell in host.numa_cells:
        cell_mb = max(memory_mb // 2, cell.memory_usage_mb)
        small, *large = cell.pages
        pages = dataclasses.replace(small, total=cell_mb * 256), *large
        cells.append(dataclasses.replace(cell, memory_mb=cell_mb, pages=pages))
    return dataclasses.replace(
        host, memory_mb=memory_mb, numa_cells=tuple(cells)
    )


if __name__ == '__main__':
    hosts, path, *is_full = sys.argv[1:]
    file.save((build_full if is_full else build)(int(hosts)), path)
