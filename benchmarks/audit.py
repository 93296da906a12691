"""How long ``nova-sched-ext audit`` takes, from start to exit.

    python -m benchmarks.audit [--hosts 1000 10000]

The command runs as a process of its own, against nova's databases on SQLite
and one worker of real Placement on loopback.
"""

import argparse
import collections
import dataclasses
import json
import logging
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any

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

_FLOATING = model.Flavor('floating', 2, 2048, 10)
_PINNED = model.Flavor(
    'pinned', 2, 2048, 10, extra_specs={'hw:cpu_policy': 'dedicated'}
)


def build(host_count: int) -> model.Cloud:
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
        flavors=(_FLOATING, _PINNED),
        guests=tuple(guests),
        groups=tuple(
            model.Group(uuid, 'group', 'soft-anti-affinity') for uuid in groups
        ),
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


def _cpu_seconds(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def measure(host_count: int) -> dict[str, object]:
    from benchmarks import audit_site
    from nova_sched_ext.simulator.embedded import services

    cloud = build(host_count)
    calls = collections.Counter[str]()
    with (
        tempfile.TemporaryDirectory() as directory,
        progress_bar.Progress() as progress,
        services.running(cloud, directory, progress) as site,
    ):

        def counted(environ: dict[str, Any], start_response: Any) -> Any:
            calls[environ['PATH_INFO'].split('/')[1]] += 1
            return site.placement_app(environ, start_response)

        with audit_site.serving(counted) as url:
            config = audit_site.write_nova_conf(directory, site, url)
            audit_cpu = -_cpu_seconds(resource.RUSAGE_CHILDREN)
            placement_cpu = -_cpu_seconds(resource.RUSAGE_SELF)
            started = time.monotonic()
            audit = subprocess.run(
                [sys.executable, '-m', 'nova_sched_ext.cmd.main', 'audit']
                + ['--config-file', config, '--format', 'json'],
                stdout=subprocess.PIPE,
            )
            seconds = time.monotonic() - started
            audit_cpu += _cpu_seconds(resource.RUSAGE_CHILDREN)
            placement_cpu += _cpu_seconds(resource.RUSAGE_SELF)
    findings = json.loads(audit.stdout)['findings']
    if audit.returncode != 3 or any(
        finding['severity'] == 'failure' for finding in findings
    ):
        sys.exit(f'The audit did not read the whole cloud: {findings[:3]}')
    return {
        'Hosts': len(cloud.hosts),
        'Guests': len(cloud.guests),
        'Findings': len(findings),
        'Seconds': f'{seconds:.1f}',
        'Audit CPU': f'{audit_cpu:.1f}',
        'Placement CPU': f'{placement_cpu:.1f}',
        'Placement calls': calls.total(),
        'Calls per guest': calls['allocations'],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--hosts', type=int, nargs='+', default=[1000])
    logging.captureWarnings(True)
    logging.getLogger().addHandler(logging.NullHandler())
    rows = [measure(count) for count in parser.parse_args().hosts]
    output.print_table(
        list(rows[0]), [list(row.values()) for row in rows], right=rows[0]
    )


if __name__ == '__main__':
    main()
