"""What ``nova-sched-ext audit`` costs, from start to exit.

    python -m benchmarks.audit [--hosts 1000 10000] [--flavors 200]
                               [--snapshot] [--baseline CHECKOUT]

The command runs as a process of its own, against nova's databases on SQLite
and one worker of real Placement on loopback, or against a snapshot.
"""

import argparse
import collections
from collections.abc import Iterator
import contextlib
import dataclasses
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.cloud.file import names
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar

GUESTS_PER_HOST = 20
PINNED_PER_HOST = 4
HOSTS_PER_RACK = 20
GROUP_SIZE = 5

Calls = collections.Counter[str]
Words = list[str]

# A child's rusage would count this process's memory, from before its exec.
_AUDIT = """
import sys
from nova_sched_ext.cmd import main
status = main.main()
print(*(line for line in open('/proc/self/status') if 'VmHWM' in line))
sys.exit(status)
"""

_FLOATING = model.Flavor('floating', 2, 2048, 10)
_PINNED = model.Flavor(
    'pinned', 2, 2048, 10, extra_specs={'hw:cpu_policy': 'dedicated'}
)


def build(host_count: int, flavor_count: int = 2) -> model.Cloud:
    """Two cells. One host in 20 has a GPU, and one in 50 a wrong charge.

    A quarter of the guests are in server groups, which sit in one rack.
    """
    racks = [
        document.Hosts(
            name=f'rack{rack}-host',
            count=count,
            cores=32,
            threads_per_core=2,
            cpu_dedicated_set=frozenset(range(16)),
            cpu_shared_set=frozenset(range(16, 64)),
            memory_mb=262144,
            rack=f'rack{rack}',
            cell=f'cell{rack % 2 + 1}',
        )
        for rack, first in enumerate(range(0, host_count, HOSTS_PER_RACK))
        if (count := min(HOSTS_PER_RACK, host_count - first) - 1)
    ]
    with_gpus = [
        dataclasses.replace(
            rack,
            name=f'{rack.rack}-gpu',
            count=None,
            gpus=(document.GPUs('nova', vgpus=4, tagged=False),),
        )
        for rack in racks
    ]
    cloud = expansion.expand(
        document.Document(document.VERSION, hosts=(*racks, *with_gpus))
    ).cloud
    guests = [
        _guest(host, position, slot)
        for position, host in enumerate(cloud.hosts)
        for slot in range(GUESTS_PER_HOST)
    ]
    groups = sorted({guest.group for guest in guests} - {None})
    return dataclasses.replace(
        cloud,
        flavors=(_FLOATING, _PINNED, *map(_flavor, range(flavor_count - 2))),
        guests=tuple(guests),
        groups=tuple(
            model.Group(uuid, 'group', 'soft-anti-affinity') for uuid in groups
        ),
    )


def _flavor(number: int) -> model.Flavor:
    """Five kinds in many sizes. The largest pinned ones fit no host."""
    specs = (
        {},
        _PINNED.extra_specs,
        {'hw:numa_nodes': '1'},
        {'resources:VGPU': '1'},
        {'hw:mem_page_size': 'small'},
    )[number % 5]
    vcpus, gigabytes = 1 + number // 10 % 20, 1 + number % 128
    return model.Flavor(
        f'flavor{number}', vcpus, 1024 * gigabytes, 10, extra_specs=specs
    )


def _guest(host: model.Host, position: int, slot: int) -> model.Guest:
    name = f'{host.name}-{slot}'
    flavor, pool, cells, group = _FLOATING, 'VCPU', (), None
    if slot < PINNED_PER_HOST:
        flavor, pool = _PINNED, 'PCPU' if position % 50 or slot else 'VCPU'
        pinning = {0: 2 * slot, 1: 2 * slot + 1}
        cells = (model.GuestCell(0, 2048, pinning=pinning),)
    elif slot >= GUESTS_PER_HOST - GROUP_SIZE:
        group = names.uuid_of('group', f'{position // GROUP_SIZE}-{slot}')
    return model.Guest(
        names.uuid_of('guest', name),
        name,
        flavor,
        host=host.name,
        node=host.node,
        group=group,
        numa_cells=cells,
        allocations={host.uuid: {pool: 2, 'MEMORY_MB': 2048, 'DISK_GB': 10}},
    )


@contextlib.contextmanager
def _live(cloud: model.Cloud, directory: str, calls: Calls) -> Iterator[Words]:
    from benchmarks import audit_site
    from nova_sched_ext.simulator.embedded import services

    with (
        progress_bar.Progress() as progress,
        services.running(cloud, directory, progress) as site,
    ):

        def counted(environ: dict[str, Any], start_response: Any) -> Any:
            calls[environ['PATH_INFO'].split('/')[1]] += 1
            return site.placement_app(environ, start_response)

        with audit_site.serving(counted) as url:
            config = audit_site.write_nova_conf(directory, site, url)
            yield ['--config-file', str(config)]


@contextlib.contextmanager
def _saved(
    cloud: model.Cloud, directory: str, calls: Calls
) -> Iterator[Words]:
    path = os.path.join(directory, 'cloud.yaml')
    file.save(cloud, path)
    yield ['--snapshot', path]


def _audit(source: Words, checkout: str) -> dict[str, object]:
    command = [sys.executable, '-c', _AUDIT, 'audit', '--format', 'json']
    placement_cpu, started = time.process_time(), time.monotonic()
    with subprocess.Popen(
        command + source, cwd=checkout, stdout=subprocess.PIPE, text=True
    ) as audit:
        assert audit.stdout
        document, _, peak_kb = audit.stdout.read().rpartition('VmHWM:')
        _, status, usage = os.wait4(audit.pid, 0)
    findings = json.loads(document)['findings']
    failures = [f for f in findings if f['severity'] == 'failure']
    if os.waitstatus_to_exitcode(status) != 3 or failures:
        sys.exit(f'The audit did not read the whole cloud: {failures[:3]}')
    return {
        'Findings': len(findings),
        'Seconds': f'{time.monotonic() - started:.1f}',
        'Audit CPU': f'{usage.ru_utime + usage.ru_stime:.1f}',
        'Audit MiB': int(peak_kb.split()[0]) // 1024,
        'Placement CPU': f'{time.process_time() - placement_cpu:.1f}',
    }


def measure(
    host_count: int, args: argparse.Namespace
) -> Iterator[dict[str, object]]:
    cloud, calls = build(host_count, args.flavors), Calls()
    with (
        tempfile.TemporaryDirectory() as directory,
        (_saved if args.snapshot else _live)(
            cloud, directory, calls
        ) as source,
    ):
        for checkout in filter(None, (args.baseline, os.curdir)):
            calls.clear()
            yield {
                'Code': checkout,
                'Hosts': len(cloud.hosts),
                'Guests': len(cloud.guests),
                **_audit(source, checkout),
                'Placement calls': calls.total(),
                'Calls per guest': calls['allocations'],
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--hosts', type=int, nargs='+', default=[1000])
    parser.add_argument('--flavors', type=int, default=2)
    parser.add_argument(
        '--snapshot', action='store_true', help='audit a cloud file'
    )
    parser.add_argument(
        '--baseline',
        metavar='CHECKOUT',
        help='first run the code in this folder, which has its egg-info',
    )
    args = parser.parse_args()
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    rows = [row for count in args.hosts for row in measure(count, args)]
    output.print_table(
        list(rows[0]), [list(row.values()) for row in rows], right=rows[0]
    )


if __name__ == '__main__':
    main()
