"""Seeded arrivals and departures, with a public cloud's mix of sizes.

The shares of the sizes and the spread of the lifetimes are rounded from the
guests that live two hours or more in the Azure Public Dataset V1 (Cortez and
others, "Resource Central", SOSP 2017, CC BY 4.0).
"""

import collections
import itertools
import math
import random
import statistics
from typing import NamedTuple

from benchmarks.quality import clouds
from nova_sched_ext.simulator import results

#: Percent of the boots, by vCPUs and MB of memory.
_MIX = {
    (1, 768): 2,
    (1, 1792): 50,
    (2, 3584): 18,
    (4, 7168): 10,
    (8, 14336): 8,
    (8, 57344): 12,
}
#: Flavors that the cloud offers and nobody boots.
_UNUSED = (16, 65536), (24, 98304)
_HOURS = 136
_MEDIAN_HOURS, _LOG_SPREAD = 11, 1.2


class Cloud(NamedTuple):
    hosts: int
    #: Of each host, which has two NUMA cells.
    vcpus: int
    memory_mb: int
    pinned: bool = False
    packs: bool = False


CLOUDS = {
    'floating': Cloud(12, 64, 196608),
    'pinned': Cloud(12, 48, 196608, pinned=True),
    'pinned, small cells': Cloud(20, 32, 131072, pinned=True),
    'floating, packed': Cloud(12, 64, 196608, packs=True),
    'pinned, packed': Cloud(12, 48, 196608, pinned=True, packs=True),
}


class _Event(NamedTuple):
    hour: float
    guest: str
    #: Both are negative for a departure.
    vcpus: int
    memory_mb: int


class Score(NamedTuple):
    refused_vcpus: int
    #: Percent of the fullest host's CPUs or memory, as a mean over time.
    fullest: float


def events(cloud: Cloud, seed: int) -> list[_Event]:
    """As many guests as would just fit if the cloud were one large host."""
    rng = random.Random(seed)
    chosen: list[_Event] = []
    for batch in itertools.count():
        more = sorted(
            chosen
            + [e for n in range(10) for e in _life(rng, f'vm{batch}-{n}')]
        )
        if any(
            max(itertools.accumulate(getattr(e, name) for e in more))
            > cloud.hosts * getattr(cloud, name)
            for name in ('vcpus', 'memory_mb')
        ):
            break
        chosen = more
    return chosen


def _life(rng: random.Random, guest: str) -> list[_Event]:
    ((vcpus, memory_mb),) = rng.choices(list(_MIX), list(_MIX.values()))
    start = rng.uniform(0, _HOURS)
    end = start + rng.lognormvariate(math.log(_MEDIAN_HOURS), _LOG_SPREAD)
    life = (
        _Event(start, guest, vcpus, memory_mb),
        _Event(end, guest, -vcpus, -memory_mb),
    )
    return [event for event in life if event.hour <= _HOURS]


def cloud_file(cloud: Cloud, played: list[_Event]) -> clouds.Entry:
    cores = cloud.vcpus if cloud.pinned else cloud.vcpus // 4
    cpu_set = 'cpu_dedicated_set' if cloud.pinned else 'cpu_shared_set'
    specs = {'hw:cpu_policy': 'dedicated'} if cloud.pinned else {}
    packing = {f'{n}_weight_multiplier': -1 for n in ('ram', 'cpu', 'disk')}
    return {
        'version': 1,
        'options': {'filter_scheduler': packing} if cloud.packs else {},
        'hosts': [
            {
                'name': 'h',
                'count': cloud.hosts,
                'numa_nodes': 2,
                'cores': cores,
                cpu_set: f'0-{cores - 1}',
                'memory_mb': cloud.memory_mb,
                'reserved_host_memory_mb': 0,
            }
        ],
        'flavors': [
            {
                'name': f'{vcpus}x{memory_mb}',
                'vcpus': vcpus,
                'memory_mb': memory_mb,
                'extra_specs': specs,
            }
            for vcpus, memory_mb in (*_MIX, *_UNUSED)
        ],
        'requests': [
            {'name': e.guest, 'flavor': f'{e.vcpus}x{e.memory_mb}'}
            if e.vcpus > 0
            else {'action': 'delete', 'guest': e.guest}
            for e in played
        ],
    }


def score(cloud: Cloud, played: list[_Event], run: results.Run) -> Score:
    hosts = {o.guest: o.host for o in run.outcomes if o.action == 'boot'}
    used = collections.defaultdict[tuple[str, str], float](float)
    fullest = []
    for event in played:
        if host := hosts[event.guest]:
            used[host, 'cpus'] += event.vcpus / cloud.vcpus
            used[host, 'memory'] += event.memory_mb / cloud.memory_mb
        fullest.append(100 * max(used.values(), default=0))
    refused = sum(max(0, e.vcpus) for e in played if not hosts[e.guest])
    return Score(refused, statistics.mean(fullest))
