"""``python -m tests.parallel [pytest arguments]``: one pytest for each CPU.

pytest-xdist deadlocks once eventlet has patched its workers. These processes
share only a folder, in which each claims the next class or module to run.
"""

import hashlib
import itertools
import os
import pathlib
import subprocess
import sys
import tempfile

import pytest

_CLAIMS = 'NSE_TEST_CLAIMS'
# Each process imports nova and collects every test.
_MOST_PROCESSES = 8


def _claim(scope):
    name = hashlib.sha256(scope.encode()).hexdigest()
    try:
        pathlib.Path(os.environ[_CLAIMS], name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def pytest_runtestloop(session):
    if session.testsfailed or session.config.option.collectonly:
        return None  # Pytest's own loop reports these.
    scopes = itertools.groupby(session.items, lambda item: item.parent.nodeid)
    for position, (scope, items) in enumerate(scopes):
        if not _claim(f'{position} {scope}'):
            continue
        for item, following in itertools.pairwise([*items, None]):
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail or session.shouldstop:
                return True
    return True


def main():
    count = min(os.cpu_count() or 1, _MOST_PROCESSES)
    command = [sys.executable, '-m', 'pytest', '-p', 'tests.parallel']
    # No process knows its share beforehand, so none can show a percentage.
    command += ['-q', '-o', 'console_output_style=classic', *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as claims:
        environment = {**os.environ, _CLAIMS: claims}
        processes = [
            subprocess.Popen(command, env=environment) for _ in range(count)
        ]
        statuses = [process.wait() for process in processes]
    return next(filter(None, statuses), pytest.ExitCode.OK)


if __name__ == '__main__':
    sys.exit(main())
