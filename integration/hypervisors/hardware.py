"""The hosts that can be powered on, and the CPUs that each of them sees."""

from collections.abc import Iterable
import dataclasses
import os
import pathlib

from integration import layout

NODE_MEMORY_KIB = 2 << 20


@dataclasses.dataclass(frozen=True)
class Hardware:
    nodes: int
    #: In each NUMA node.
    cores: int
    threads: int
    #: The CPU options of its nova.conf, by section.
    options: dict[str, dict[str, str]]


def _sets(cpus: int) -> dict[str, dict[str, str]]:
    """Sets that stay apart when they are folded onto two real CPUs."""
    return {
        'compute': {
            'cpu_shared_set': _listed(range(0, cpus, 2)),
            'cpu_dedicated_set': _listed(range(1, cpus, 2)),
        }
    }


def _listed(numbers: Iterable[int]) -> str:
    return ','.join(map(str, numbers))


_TINY = Hardware(1, 2, 1, {})
_LEGACY = Hardware(2, 4, 2, {'DEFAULT': {'vcpu_pin_set': '1-7,9-15'}})
_SMT = Hardware(2, 4, 2, _sets(16))
HOSTS = {
    'tiny1': _TINY,
    'tiny2': _TINY,
    'legacy1': _LEGACY,
    'legacy2': _LEGACY,
    'smt1': _SMT,
    'smt2': _SMT,
    'smt3': _SMT,
    'plain1': Hardware(2, 4, 1, _sets(8)),
}


def address(host: str) -> str:
    return f'127.0.0.{11 + list(HOSTS).index(host)}'


def real_cpus() -> list[int]:
    """The machine's CPUs that stand for a host's even and odd CPUs."""
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        raise layout.Error('The libvirt cloud needs two CPUs.')
    return cpus


def system_files(hardware: Hardware) -> dict[str, object]:
    """The files of /sys/devices/system that libvirt reads.

    CPUs are numbered as Linux does it: all first threads, then their siblings.
    """
    all_cores = hardware.nodes * hardware.cores
    cpus = range(all_cores * hardware.threads)
    files: dict[str, object] = {'cpu/kernel_max': 255}
    for name in ('online', 'present', 'possible'):
        files[f'cpu/{name}'] = f'0-{cpus[-1]}'
        files[f'node/{name}'] = f'0-{hardware.nodes - 1}'
    for cpu in cpus:
        siblings = cpus[cpu % all_cores :: all_cores]
        folder = f'cpu/cpu{cpu}'
        files |= {
            f'{folder}/online': 1,
            f'{folder}/topology/physical_package_id': _node(hardware, cpu),
            f'{folder}/topology/die_id': 0,
            f'{folder}/topology/core_id': cpu % hardware.cores,
            f'{folder}/topology/thread_siblings': _mask(siblings),
            f'{folder}/topology/thread_siblings_list': _listed(siblings),
        }
    for node in range(hardware.nodes):
        own = [cpu for cpu in cpus if _node(hardware, cpu) == node]
        folder = f'node/node{node}'
        files |= {
            f'{folder}/cpumap': _mask(own),
            f'{folder}/cpulist': _listed(own),
            f'{folder}/distance': ' '.join(
                '10' if other == node else '21'
                for other in range(hardware.nodes)
            ),
            f'{folder}/meminfo': '\n'.join(
                f'Node {node} {name}: {NODE_MEMORY_KIB} kB'
                for name in ('MemTotal', 'MemFree')
            ),
        }
        for size in (2048, 1048576):
            pages = f'{folder}/hugepages/hugepages-{size}kB'
            for name in ('nr', 'free', 'surplus'):
                files[f'{pages}/{name}_hugepages'] = 0
        for cpu in own:
            files[f'{folder}/cpu{cpu}'] = pathlib.Path(f'../../cpu/cpu{cpu}')
    return files


def _node(hardware: Hardware, cpu: int) -> int:
    return cpu // hardware.cores % hardware.nodes


def _mask(cpus: Iterable[int]) -> str:
    return f'{sum(1 << cpu for cpu in cpus):08x}'
