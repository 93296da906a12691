"""Seeded clouds and their boots, as the contents of cloud files."""

import collections
from collections.abc import Iterator
import random
from typing import Any

Entry = dict[str, Any]

#: Boots are drawn until they ask for this much of the scarcest resource.
FILL = 0.85

_GB = 1024
_CPU_RATIO = 4
_PINNED = {'hw:cpu_policy': 'dedicated'}
_VGPU = {'resources:VGPU': 1}
#: CPUs, GiB of memory and GB of disk.
_HOST_SIZES = ((8, 64, 600), (16, 64, 1000), (16, 128, 800), (32, 192, 2000))
_FLOATING = (
    (2, 4, 20),
    (4, 8, 40),
    (4, 16, 80),
    (8, 32, 80),
    (8, 8, 20),
    (2, 24, 20),
    (2, 8, 200),
)


def _flavor(
    name: str, size: tuple[int, int, int], specs: Entry | None = None
) -> Entry:
    vcpus, memory, disk = size
    return {
        'name': name,
        'vcpus': vcpus,
        'memory_mb': memory * _GB,
        'root_gb': disk,
        'extra_specs': specs or {},
    }


def _host(name: str, count: int, size: tuple[int, int, int]) -> Entry:
    """A legacy host, until it is given CPU sets."""
    cpus, memory, disk = size
    return {
        'name': name,
        'count': count,
        'cores': cpus,
        'memory_mb': memory * _GB + 512,
        'disk_gb': disk,
    }


def _supply(host: Entry) -> Iterator[tuple[str, float]]:
    cpus = host['cores']
    yield 'memory', host['memory_mb'] - 512
    yield 'disk', host['disk_gb']
    yield 'vgpus', sum(gpu['vgpus'] for gpu in host.get('gpus', ()))
    if 'cpu_shared_set' in host and 'cpu_dedicated_set' not in host:
        yield 'floating', cpus * _CPU_RATIO
    else:
        # Half and half, by the CPU sets or as a fair share of legacy hosts.
        yield 'floating', cpus / 2 * _CPU_RATIO
        yield 'pinned', cpus / 2


def _demand(flavor: Entry) -> dict[str, int]:
    specs = flavor['extra_specs']
    return {
        'pinned' if specs == _PINNED else 'floating': flavor['vcpus'],
        'memory': flavor['memory_mb'],
        'disk': flavor['root_gb'],
        'vgpus': int(specs == _VGPU),
    }


def _boots(
    rng: random.Random, hosts: list[Entry], flavors: list[Entry]
) -> list[Entry]:
    """In random order. Pinned and vGPU guests fill only their own pool."""
    left = collections.defaultdict[str, float](float)
    for host in hosts:
        for name, amount in _supply(host):
            left[name] += FILL * amount * host['count']
    weights = [rng.randint(1, 4) for _ in flavors]
    boots: list[Entry] = []
    while True:
        (flavor,) = rng.choices(flavors, weights)
        demand = _demand(flavor)
        short = {name for name in demand if demand[name] > left[name]}
        if short - {'pinned', 'vgpus'}:
            rng.shuffle(boots)
            return boots
        if not short:
            boots.append({'flavor': flavor['name']})
            for name, amount in demand.items():
                left[name] -= amount


def _cloud(
    rng: random.Random, hosts: list[Entry], flavors: list[Entry]
) -> Entry:
    return {
        'version': 1,
        'hosts': hosts,
        'flavors': flavors,
        'requests': _boots(rng, hosts, flavors),
    }


def mixed(seed: int) -> Entry:
    """Two or three kinds of host, of random size, CPU sets and devices."""
    rng = random.Random(seed)
    hosts = []
    for name in 'abc'[: rng.randint(2, 3)]:
        host = _host(name, rng.randint(2, 3), rng.choice(_HOST_SIZES))
        cpus = host['cores']
        style = rng.choice(('legacy', 'shared', 'both'))
        if style == 'shared':
            host['cpu_shared_set'] = f'0-{cpus - 1}'
        elif style == 'both':
            host['cpu_shared_set'] = f'0-{cpus // 2 - 1}'
            host['cpu_dedicated_set'] = f'{cpus // 2}-{cpus - 1}'
        if rng.random() < 0.25:
            host['gpus'] = [{'owner': 'nova', 'vgpus': rng.choice((2, 4))}]
        host['hypervisor_version'] = rng.choice((8000000, 8000000, 9000000))
        hosts.append(host)
    flavors = [
        _flavor(f'f{number}', size)
        for number, size in enumerate(rng.sample(_FLOATING, 3))
    ]
    if rng.random() < 0.5:
        flavors.append(_flavor('pin', (rng.choice((2, 4)), 8, 20), _PINNED))
    flavors.append(_flavor('gpu', (4, rng.choice((8, 16)), 40), _VGPU))
    return _cloud(rng, hosts, flavors)
