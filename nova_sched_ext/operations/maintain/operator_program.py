"""Runs the operator's program for each host of a batch, side by side.

A small process of its own starts the programs and records how they end. It
outlives a killed ``maintain``, and holds a lock meanwhile. The next run
therefore neither starts a second program on a host that is being patched, nor
repeats one that succeeded.
"""

from collections.abc import Callable
from concurrent import futures
import dataclasses
import os
import shutil
import signal
import subprocess
import sys

from nova_sched_ext import errors
from nova_sched_ext.operations.maintain import state_file

_STDERR = 2


def find(program: str) -> str:
    """Its absolute path."""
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
    news = 'Waiting for the programs that an earlier run started.'
    with state.program_lock(before_waiting=lambda: say(news)):
        pass


def run(state: state_file.StateFile, program: str, hosts: list[str]) -> None:
    """Afterwards, each host for which it succeeded is ``returning``."""
    state.save(dataclasses.replace(state.saved, failures={}))
    state.set_stage('started', *hosts)
    with state.program_lock() as lock:
        subprocess.Popen(
            [sys.executable, __file__, state.path, program, *hosts],
            stdin=subprocess.DEVNULL,
            # The standard output of "maintain" may be JSON.
            stdout=_STDERR,
            pass_fds=[lock],
        ).wait()
    state.load()


def _failure(program: str, host: str) -> str | None:
    try:
        status = subprocess.call([program, host])
    except OSError as error:
        return f'could not be started: {error.strerror}'
    if status < 0:
        return f'was ended by signal {-status}'
    return f'exited with status {status}' if status else None


def _supervise(path: str, program: str, *hosts: str) -> None:
    # These signals reach the programs too, whose ends must still be recorded.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: None)
    state = state_file.StateFile(path)
    state.load()
    with futures.ThreadPoolExecutor(len(hosts)) as pool:
        running = {pool.submit(_failure, program, h): h for h in hosts}
        for ended in futures.as_completed(running):
            if failure := ended.result():
                failures = {**state.saved.failures, running[ended]: failure}
                state.save(dataclasses.replace(state.saved, failures=failures))
            else:
                state.set_stage('returning', running[ended])


if __name__ == '__main__':
    try:
        _supervise(*sys.argv[1:])
    except errors.Error as error:
        sys.exit(str(error))
