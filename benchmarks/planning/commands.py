"""Whole commands on a snapshot, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
from typing import Any

_SMALL_CLOUD = os.path.join(
    os.path.dirname(__file__), '../../examples/plans/mend.yaml'
)
COMMANDS = {
    'audit': ['audit'],
    'capacity of 20 flavors': ['capacity'],
    'drain a rack of 20': ['plan', 'drain', '--rack', 'rack-of-host0'],
    'rebalance': ['plan', 'rebalance'],
    'maintain, 20 at a time': ['maintain', '--all', '--batch=20', '--dry-run'],
}


def measure(
    hosts: int, commands: dict[str, list[str]] = COMMANDS, full: bool = False
) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, 'cloud.yaml')
        # A child that is forked from a large process counts its memory.
        build = [
            sys.executable,
            '-Wignore',
            '-m',
            'benchmarks.planning.cloud',
            str(hosts),
            path,
            *['full'] * full,
        ]
        subprocess.run(build, check=True)
        # The first run of Python compiles its modules.
        _run(['plan', 'mend', '--snapshot', _SMALL_CLOUD])
        audit_seconds = 0.0
        for name, arguments in commands.items():
            result, seconds, mib = _run([*arguments, '--snapshot', path])
            audit_seconds = audit_seconds or seconds
            rows.append(
                {
                    'Hosts': hosts,
                    'Command': name,
                    'Result': _in_brief(result),
                    'CPU s': round(seconds, 1),
                    'Over audit': round(seconds / audit_seconds, 2),
                    'MiB': mib,
                }
            )
            print(*rows[-1].values(), file=sys.stderr)
    return rows


def _run(arguments: list[str]) -> tuple[Any, float, int]:
    command = [sys.executable, '-m', 'nova_sched_ext.cmd.main', *arguments]
    with tempfile.TemporaryFile() as printed:
        child = subprocess.Popen([*command, '--format=json'], stdout=printed)
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 3):
            sys.exit(f'{arguments[0]} failed')
        printed.seek(0)
        result = json.load(printed)
    return result, used.ru_utime + used.ru_stime, used.ru_maxrss // 1024


def _in_brief(result: Any) -> str:
    if 'findings' in result:
        return f'{len(result["findings"])} findings'
    if 'flavors' in result:
        return f'{sum(room["fits"] for room in result["flavors"]):,} guests'
    if 'batches' in result:
        moves = sum(len(batch['moves']) for batch in result['batches'])
        return f'{moves:,} moves in {len(result["batches"])} batches'
    state = 'complete' if result['complete'] else 'incomplete'
    return f'{len(result["moves"]):,} moves, {state}'
