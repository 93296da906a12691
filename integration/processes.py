"""Start and stop daemons. A file for each lets a later command stop it."""

from collections.abc import Callable, Mapping
import contextlib
import json
import os
import signal
import subprocess
import time

import psutil

from integration import layout


def _spawn(name: str, command: list[str], env: Mapping[str, str]) -> None:
    with open(layout.LOGS / f'{name}.log', 'ab') as log:
        child = subprocess.Popen(
            command,
            cwd=layout.DATA,
            env={**layout.environment(), **env},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    record = {
        'pid': child.pid,
        # Tells our process from a later one with the same number.
        'started': psutil.Process(child.pid).create_time(),
        'command': command,
        'env': dict(env),
    }
    (layout.RUN / f'{name}.json').write_text(json.dumps(record))


def start(name: str, *command: object, **env: object) -> None:
    _spawn(
        name,
        [str(word) for word in command],
        {key: str(value) for key, value in env.items()},
    )


def start_again(name: str) -> None:
    record = _record(name)
    _spawn(name, record['command'], record['env'])


def run(name: str, *command: object, **env: object) -> None:
    """Run a command to its end."""
    with open(layout.LOGS / f'{name}.log', 'ab') as log:
        result = subprocess.run(
            [str(word) for word in command],
            cwd=layout.DATA,
            env={**layout.environment(), **env},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    if result.returncode:
        raise _failure(name, f'ended with status {result.returncode}')


def _record(name: str) -> dict:
    return json.loads((layout.RUN / f'{name}.json').read_text())


def pid(name: str) -> int:
    return _record(name)['pid']


def _failure(name: str, what: str) -> layout.Error:
    log = layout.LOGS / f'{name}.log'
    tail = log.read_text(errors='replace').splitlines()[-25:]
    return layout.Error('\n'.join([f'{name} {what}. {log} ends:', *tail]))


def members(name: str) -> list[psutil.Process]:
    """The daemon and its workers, which may outlive it."""
    record = _record(name)
    with contextlib.suppress(psutil.NoSuchProcess):
        started = psutil.Process(record['pid']).create_time()
        if abs(started - record['started']) > 2:
            return []
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if (
                os.getsid(process.pid) == record['pid']
                and process.status() != psutil.STATUS_ZOMBIE
                and process.cwd().startswith(str(layout.ROOT))
            ):
                found.append(process)
    return found


def running() -> list[str]:
    """The names of the live daemons, oldest first."""
    names = [path.stem for path in layout.RUN.glob('*.json')]
    return sorted(
        (name for name in names if members(name)),
        key=lambda name: _record(name)['started'],
    )


def wait_until(name: str, ready: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while not ready():
        if not members(name):
            raise _failure(name, 'has ended')
        if time.monotonic() > deadline:
            raise _failure(name, 'did not become ready')
        time.sleep(0.5)


def send(name: str, number: signal.Signals) -> None:
    """Signal the daemon's first process alone, as a service manager does."""
    for process in members(name):
        if process.pid == pid(name):
            process.send_signal(number)


def stop(name: str, grace: float = 0) -> None:
    """Send SIGTERM, and kill what is left after ``grace`` seconds."""
    send(name, signal.SIGTERM)
    deadline = time.monotonic() + grace
    while left := members(name):
        if time.monotonic() >= deadline:
            for process in left:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        time.sleep(0.05)
