"""Runs the operator's program for each host of a batch, side by side.

A small process of its own starts the programs and records how they end. It
outlives a killed ``maintain`` and its terminal. It and the programs hold a
lock, so the next run neither starts a second program on a host that is being
patched, nor repeats one that succeeded.
"""

from collections.abc import Callable
from concurrent import futures
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from typing import IO

from nova_sched_ext import errors
from nova_sched_ext.operations.maintain import state_file

POLL_SECONDS = 0.5


def find(program: str) -> str:
    """The program's absolute path. Raises if it cannot be run."""
    if found := shutil.which(program):
        return os.path.abspath(found)
    if os.path.isfile(program):
        advice = 'Make it executable, and give it with its folder, as ./NAME.'
    else:
        advice = 'No shell is used, so put a command with options in a script.'
    raise errors.Error(f'--run: {program!r} is no program. {advice}')


def wait_for_earlier_run(
    state: state_file.StateFile, say: Callable[[str], None]
) -> None:
    if state.programs_are_running():
        say(
            'Waiting for the programs that an earlier run started. They '
            f'print to {state.log_path}.'
        )
    while state.programs_are_running():
        time.sleep(POLL_SECONDS)


def run(
    state: state_file.StateFile,
    program: str,
    hosts: list[str],
    meanwhile: Callable[[], None],
) -> None:
    """Afterwards, each host for which it succeeded is ``returning``."""
    state.save(failures={})
    state.set_stage('started', *hosts)
    lock = state.program_lock()
    assert lock, 'The caller has waited for earlier programs.'
    with lock, open(state.log_path, 'a', opener=_private) as log:
        start = log.tell()
        supervisor = subprocess.Popen(
            [sys.executable, __file__, state.path, str(lock.fileno())]
            + [program, *hosts],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            # Neither Ctrl-C nor a hang-up may end a patch half way.
            start_new_session=True,
        )
    with open(state.log_path, errors='replace') as printed:
        printed.seek(start)
        # The programs may outlive a supervisor that was killed.
        while supervisor.poll() is None or state.programs_are_running():
            time.sleep(POLL_SECONDS)
            _pass_on(printed)
            meanwhile()
        _pass_on(printed)
    state.load()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _pass_on(printed: IO[str]) -> None:
    # The standard output of "maintain" may be JSON.
    print(printed.read(), end='', file=sys.stderr, flush=True)


def _failure(program: str, host: str, lock: int) -> str | None:
    try:
        # ssh and sudo close all but the standard descriptors, so the lock file
        # is also the program's input. Reading from it gives end of file.
        status = subprocess.call([program, host], stdin=lock, pass_fds=[lock])
    except OSError as error:
        return f'could not be started: {error.strerror}'
    if status < 0:
        return f'was ended by signal {-status}'
    return f'exited with status {status}' if status else None


def _supervise(path: str, descriptor: str, program: str, *hosts: str) -> None:
    # Survive a service manager's SIGTERM, to record how the programs ended.
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    lock = int(descriptor)
    state = state_file.StateFile(path)
    state.load()
    with futures.ThreadPoolExecutor(len(hosts)) as pool:
        running = {pool.submit(_failure, program, h, lock): h for h in hosts}
        for ended in futures.as_completed(running):
            if failure := ended.result():
                failures = {**state.saved.failures, running[ended]: failure}
                state.save(failures=failures)
            else:
                state.set_stage('returning', running[ended])
    # A daemon that a program started would otherwise keep the lock.
    fcntl.flock(lock, fcntl.LOCK_UN)


if __name__ == '__main__':
    try:
        _supervise(*sys.argv[1:])
    except errors.Error as error:
        sys.exit(str(error))
