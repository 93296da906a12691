"""Seeded clouds that look like production ones.

    python -m benchmarks.planning.cloud HOSTS PATH [SEED]

They have three zones, three generations of hardware, hosts for pinned guests
and for GPUs, isolated aggregates, 99 flavors and many server groups. Each
host's fullest resource is from 75 to 90% in use, and one host in 100 is down.
"""

import collections
from collections.abc import Iterator
import dataclasses
import random
import sys
from typing import Any

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator.state import State

_ZONES, _RACK_SIZE, _PROJECTS = 3, 10, 200
#: Oldest first: the CPU's model and its features, cores, and GiB of memory.
_GENERATIONS = (
    ('Broadwell', ('avx2',), 16, 192),
    ('Cascadelake', ('avx2', 'avx512f'), 24, 256),
    ('SapphireRapids', ('avx2', 'avx512f', 'amx-tile'), 32, 384),
)
#: The use of each host of a rack, and what that use's flavors ask for.
_USES = ['general'] * 6 + ['licensed', 'pinned', 'pinned', 'gpu']
_EXTRA_SPECS = {
    'general': {},
    'licensed': {'trait:CUSTOM_LICENSED': 'required'},
    'pinned': {'hw:cpu_policy': 'dedicated'},
    'gpu': {'resources:VGPU': '1'},
}
_FLAVORS = {
    use: [
        model.Flavor(
            f'{use}.{vcpus}c{vcpus * gb}g{disk}d',
            vcpus,
            vcpus * gb * 1024,
            disk,
            extra_specs=specs,
        )
        for vcpus in (1, 2, 4, 8, 16)[2 * (use == 'gpu') :]
        for gb in ((1, 2, 4, 8) if use == 'general' else (2, 4, 8))
        for disk in ((20, 40, 80) if use == 'general' else (40,))
    ]
    for use, specs in _EXTRA_SPECS.items()
}
_POLICIES = ['anti-affinity'] * 2 + ['soft-anti-affinity']


def build(hosts: int, seed: int = 0) -> model.Cloud:
    rng = random.Random(seed)
    entries = [_host(number) for number in range(hosts)]
    licensed = document.Aggregate(
        'licensed',
        tuple(e.name for e in entries if 'CUSTOM_LICENSED' in e.traits),
        metadata={'trait:CUSTOM_LICENSED': 'required'},
    )
    options = {'scheduler': {'enable_isolated_aggregate_filtering': True}}
    empty = expansion.expand(
        document.Document(
            document.VERSION,
            options=options,
            hosts=tuple(entries),
            aggregates=(licensed,),
        )
    ).cloud
    state, groups = State(empty), _Groups(rng)
    for host in empty.hosts:
        for guest in _guests(state, host, rng):
            state.place(groups.joined(guest, state.zone_of(host.name)))
        state.forget_undo()
    return dataclasses.replace(
        state.current(),
        flavors=tuple(each for some in _FLAVORS.values() for each in some),
        groups=tuple(groups.made),
    )


def _host(number: int) -> document.Hosts:
    rack, place = divmod(number, _RACK_SIZE)
    use = _USES[place]
    cpu, features, cores, gb = _GENERATIONS[rack // _ZONES % len(_GENERATIONS)]
    cpus = 'cpu_dedicated_set' if use == 'pinned' else 'cpu_shared_set'
    threads: dict[str, Any] = {cpus: frozenset(range(2 * cores))}
    return document.Hosts(
        f'{use}-{number}',
        cores=cores,
        threads_per_core=2,
        numa_nodes=2,
        memory_mb=gb * 1024,
        disk_gb=4000,
        cpu_allocation_ratio=2,
        gpus=(document.GPUs('nova', vgpus=8),) * (use == 'gpu'),
        traits=('CUSTOM_LICENSED',) * (use == 'licensed'),
        zone=f'az{rack % _ZONES + 1}',
        rack=f'rack{rack + 1}',
        up=number % 100 != 50,
        cpu=document.CPU(model=cpu, vendor='Intel', features=features),
        **threads,
    )


def _guests(
    state: State, host: model.Host, rng: random.Random
) -> Iterator[model.Guest]:
    """Guests for a host. Each must be placed before the next is asked for."""
    use, share = host.name.partition('-')[0], rng.uniform(0.75, 0.9)
    cpus = 'PCPU' if use == 'pinned' else 'VCPU'
    spare = {
        name: (1 - share) * state.free(host.uuid, name)
        for name in (cpus, 'MEMORY_MB', 'DISK_GB')
    }
    gpus = [p.uuid for p in state.serving(host.uuid) if p.parent]
    for number in range(60):
        # A GPU host has a few guests that need it, and others beside them.
        kind = 'general' if use == 'gpu' and number > 3 else use
        weights = [1 / flavor.vcpus**0.5 for flavor in _FLAVORS[kind]]
        (flavor,) = rng.choices(_FLAVORS[kind], weights)
        needs = {
            cpus: flavor.vcpus,
            'MEMORY_MB': flavor.memory_mb,
            'DISK_GB': flavor.root_gb,
        }
        nodes = _pins(state.nodes[host.uuid], flavor) if cpus == 'PCPU' else ()
        if (cpus == 'VCPU' or nodes) and all(
            state.free(host.uuid, name) - amount >= spare[name]
            for name, amount in needs.items()
        ):
            name = f'{host.name}-{number}'
            yield model.Guest(
                names.uuid_of('guest', name),
                name,
                flavor,
                project_id=f'project{rng.randrange(_PROJECTS)}',
                host=host.name,
                node=host.node,
                numa_cells=nodes,
                allocations={host.uuid: needs}
                | {gpu: {'VGPU': 1} for gpu in gpus if kind == 'gpu'},
            )


def _pins(
    host: model.Host, flavor: model.Flavor
) -> tuple[model.GuestCell, ...]:
    for node in host.numa_cells:
        free = sorted(node.pcpuset - node.pinned_cpus)[: flavor.vcpus]
        room_mb = node.memory_mb - node.memory_usage_mb
        if len(free) == flavor.vcpus and flavor.memory_mb <= room_mb:
            pinning = dict(enumerate(free))
            return (
                model.GuestCell(node.id, flavor.memory_mb, pinning=pinning),
            )
    return ()


class _Groups:
    """Puts a quarter of the guests into groups of up to four, in one zone."""

    def __init__(self, rng: random.Random) -> None:
        self.made: list[model.Group] = []
        self._rng = rng
        self._open: dict[tuple[str, int], model.Group] = {}
        self._hosts = collections.defaultdict[str, list[str | None]](list)

    def joined(self, guest: model.Guest, zone: str) -> model.Guest:
        if self._rng.random() > 0.25:
            return guest
        key = zone, self._rng.randrange(40)
        if key not in self._open or len(self._hosts[self._open[key].uuid]) > 3:
            name = f'group{len(self.made)}'
            self._open[key] = model.Group(
                names.uuid_of('group', name), name, self._rng.choice(_POLICIES)
            )
            self.made.append(self._open[key])
        group = self._open[key]
        hosts = self._hosts[group.uuid]
        if group.policy == 'anti-affinity' and guest.host in hosts:
            return guest
        hosts.append(guest.host)
        return dataclasses.replace(guest, group=group.uuid)


if __name__ == '__main__':
    count, path, *chosen = sys.argv[1:]
    file.save(build(int(count), *map(int, chosen)), path)
