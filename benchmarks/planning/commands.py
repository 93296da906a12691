"""Whole commands, each in a process of its own."""

import argparse
from collections.abc import Iterator
import contextlib
import json
import os
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

COMMANDS = {
    'audit': 'audit',
    'capacity': 'capacity',
    'survive': 'capacity --survive rack',
    'drain': 'plan drain {some}',
    'evacuate': 'plan evacuate',
    'rebalance': 'plan rebalance',
    'mend': 'plan mend',
    'make-room': 'plan make-room --flavor general.16c128g20d --count 3',
    'consolidate': 'plan consolidate',
    'maintain': 'maintain --all --batch {batch} --dry-run',
}
# A child's rusage would count this process's memory, from before its exec.
_CHILD = """
import sys
from nova_sched_ext.cmd import main
status = main.main()
print(*(line for line in open('/proc/self/status') if 'VmHWM' in line))
sys.exit(status)
"""


def measure(hosts: int, args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    batch = max(1, hosts // 50)
    some = ' '.join(f'general-{10 * rack + 1}' for rack in range(batch))
    with _source(hosts, args) as source:
        for name in args.commands:
            words = COMMANDS[name].format(batch=batch, some=some).split()
            result, seconds, mib = _run([*words, *source])
            row = {
                'Hosts': hosts,
                'Command': name,
                'Result': _in_brief(result),
                'CPU s': round(seconds, 1),
                'MiB': mib,
            }
            print(*row.values(), sep='\t', file=sys.stderr)
            yield row


@contextlib.contextmanager
def _source(hosts: int, args: argparse.Namespace) -> Iterator[list[str]]:
    """Yields the flags with which a command reads the cloud."""
    from benchmarks.planning import apis
    from benchmarks.planning import cloud as clouds
    from nova_sched_ext.cloud import file

    with tempfile.TemporaryDirectory() as name:
        folder, cloud = pathlib.Path(name), clouds.build(hosts, args.seed)
        path = str(folder / 'cloud.yaml')
        file.save(cloud, path)
        if not args.apis:
            yield ['--snapshot', path]
            return
        with apis.serving(cloud, folder) as clouds_yaml:
            os.environ['OS_CLIENT_CONFIG_FILE'] = clouds_yaml
            yield ['--os-cloud', 'bench', '--hardware', path]


def _run(arguments: list[str]) -> tuple[Any, float, int]:
    command = [sys.executable, '-c', _CHILD, *arguments, '--format=json']
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        printed, _, peak_kb = child.stdout.read().rpartition('VmHWM:')
        _, status, used = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        sys.exit(f'{" ".join(arguments)} failed')
    seconds = used.ru_utime + used.ru_stime
    return json.loads(printed), seconds, int(peak_kb.split()[0]) // 1024


def _in_brief(result: Any) -> str:
    if 'findings' in result:
        return f'{len(result["findings"]):,} findings'
    if losses := result.get('losses'):
        return (
            f'{sum(x["survives"] for x in losses)} of {len(losses)} survived'
        )
    if 'flavors' in result:
        return f'{len(result["flavors"])} flavors'
    if 'batches' in result:
        moves = sum(len(batch['moves']) for batch in result['batches'])
        return f'{moves:,} moves, {len(result["skipped"])} hosts skipped'
    return (
        f'{len(result["moves"]):,} moves, {len(result["disable"])} hosts '
        f'emptied, {len(result["unplaced"])} guests left'
    )
