"""Seeded clouds and their boots, as the contents of cloud files."""

import collections
from collections.abc import Iterator
import random
from typing import Any

Entry = dict[str, Any]
#: CPUs, GiB of memory and GB of disk.
Size = tuple[int, int, int]

#: Boots are drawn until they ask for this much of the scarcest resource.
FILL = 0.85
PINNED_FLAVOR = 'pin'

_GB = 1024
_CPU_RATIO = 4
_PINNED = {'hw:cpu_policy': 'dedicated'}
_VGPU = {'resources:VGPU': 1}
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


def _flavor(name: str, size: Size, specs: Entry | None = None) -> Entry:
    vcpus, memory, disk = size
    return {
        'name': name,
        'vcpus': vcpus,
        'memory_mb': memory * _GB,
        'root_gb': disk,
        'extra_specs': specs or {},
    }


def _host(name: str, count: int, size: Size) -> Entry:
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
        flavors.append(
            _flavor(PINNED_FLAVOR, (rng.choice((2, 4)), 8, 20), _PINNED)
        )
    flavors.append(_flavor('gpu', (4, rng.choice((8, 16)), 40), _VGPU))
    return _cloud(rng, hosts, flavors)


def _with_shared_set(name: str, count: int, size: Size, **more: Any) -> Entry:
    cpus = f'0-{size[0] - 1}'
    return {**_host(name, count, size), 'cpu_shared_set': cpus, **more}


def _some_of(cloud: Entry, share: float) -> list[Entry]:
    boots: list[Entry] = cloud['requests']
    return boots[: int(len(boots) * share)]


def shapes(seed: int) -> Entry:
    """Equal hosts, and flavors heavy in CPUs, in memory or in disk."""
    flavors = [
        _flavor('compute', (16, 8, 20)),
        _flavor('cache', (2, 24, 20)),
        _flavor('store', (2, 8, 200)),
    ]
    hosts = [_with_shared_set('h', 6, (32, 192, 2000))]
    cloud = _cloud(random.Random(seed), hosts, flavors)
    return {**cloud, 'requests': _some_of(cloud, 0.75)}


def generations(seed: int) -> Entry:
    """Small old hosts, and large new ones with a newer hypervisor."""
    hosts = [
        _with_shared_set('old', 4, (16, 64, 1000)),
        _with_shared_set(
            'new', 2, (32, 192, 2000), hypervisor_version=9000000
        ),
    ]
    flavors = [_flavor('m', (4, 8, 40)), _flavor('l', (4, 16, 80))]
    cloud = _cloud(random.Random(seed), hosts, flavors)
    return {**cloud, 'requests': _some_of(cloud, 0.6)}


def devices(seed: int) -> Entry:
    """Plain guests first, then a large guest for each vGPU."""
    size, gpus = (16, 128, 1000), [{'owner': 'nova', 'vgpus': 2}]
    plain = [_with_shared_set('plain', 4, size)]
    flavors = [_flavor('m', (4, 8, 40)), _flavor('l', (4, 16, 80))]
    cloud = _cloud(random.Random(seed), plain, flavors)
    return {
        **cloud,
        'hosts': [*plain, _with_shared_set('gpu', 2, size, gpus=gpus)],
        'flavors': [*flavors, _flavor('gpu', (8, 56, 80), _VGPU)],
        'requests': [*_some_of(cloud, 0.9), {'flavor': 'gpu', 'count': 4}],
    }


def legacy(seed: int) -> Entry:
    """Pinned and floating guests on hosts without CPU sets."""
    flavors = [
        _flavor('m', (4, 4, 20)),
        _flavor(PINNED_FLAVOR, (4, 8, 20), _PINNED),
    ]
    hosts = [_host('h', 6, (16, 128, 1000))]
    boots = _some_of(_cloud(random.Random(seed), hosts, flavors), 0.75)
    return {
        'version': 1,
        'hosts': hosts,
        'flavors': flavors,
        'requests': [{'flavor': PINNED_FLAVOR}, *boots],
    }


WORKLOADS = shapes, generations, devices, legacy
