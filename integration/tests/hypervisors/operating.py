"""What the tests of ``apply`` and ``maintain`` share.

As a module, it is the program for ``maintain``: ``WORK FOLDER HOST``.
"""

import json
import pathlib
import shlex
import subprocess
import sys
import time

from integration import layout
from integration import processes
from integration.hypervisors import hosts
from integration.tests.cloud import WORKSTATION
from integration.tests.cloud import eventually

HOSTS = 'smt1', 'smt2', 'smt3'


class Run:
    """A command in the background, with its output in files."""

    def __init__(self, folder, *arguments, answer=''):
        self._out = folder / f'{time.monotonic_ns()}.json'
        self._err = self._out.with_suffix('.log')
        env = layout.environment()
        env['OS_CLIENT_CONFIG_FILE'] = str(layout.CLOUDS_YAML)
        with self._out.open('w') as out, self._err.open('w') as err:
            self.process = subprocess.Popen(
                ['nova-sched-ext', *map(str, arguments)]
                + [WORKSTATION, '--format=json'],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                text=True,
                start_new_session=True,
            )
        with self.process.stdin as stream:
            stream.write(answer)

    @property
    def is_alive(self):
        return self.process.poll() is None

    @property
    def log(self):
        return self._err.read_text()

    @property
    def text(self):
        return self._out.read_text() + self.log

    @property
    def json(self):
        return json.loads(self._out.read_text())

    def wait_for(self, words):
        eventually(lambda: words in self.log or not self.is_alive, 900)

    def status(self):
        try:
            status = self.process.wait(1800)
        finally:
            self.process.kill()
        assert 'Traceback' not in self.log, self.log
        return status

    def ends_with(self, status):
        assert self.status() == status, self.text
        return self.json


class Program:
    """It records each start and end. ``work`` names a function below."""

    def __init__(self, folder, work):
        self.path, self._calls = folder / work, folder / 'calls'
        self.gate = folder / 'gate'
        env = [f'{key}={value}' for key, value in layout.environment().items()]
        words = ['env', *env, sys.executable, '-m', __name__, work, folder]
        self.path.write_text(
            f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$1"\n'
        )
        self.path.chmod(0o755)
        self._calls.touch()

    @property
    def calls(self):
        """Each is ``start`` or ``end``, the host, and its count of QEMUs."""
        return self._calls.read_text().splitlines()


def service(cloud, host):
    (found,) = cloud.admin.compute.services(binary='nova-compute', host=host)
    return found


def set_service(cloud, host, **body):
    cloud.admin.compute.put(
        f'/os-services/{service(cloud, host).id}',
        json=body,
        microversion='2.53',
    ).raise_for_status()


def follow(advice):
    """Run the ``openstack`` command with which a message ends."""
    words = shlex.split(advice[advice.rindex('openstack ') :])
    env = layout.environment() | {
        'OS_CLIENT_CONFIG_FILE': str(layout.CLOUDS_YAML),
        'OS_CLOUD': 'admin',
    }
    # The client asks before it resets a state. Without a terminal, it reads
    # the answer from its input.
    subprocess.run(
        words,
        env=env,
        input='y\n',
        text=True,
        check=True,
        start_new_session=True,
    )


def restart_compute(folder, host):
    hosts.restart_compute(host)


def power_cycle(folder, host):
    hosts.power_off(host)
    hosts.power_on(host)


def kill_libvirtd(folder, host):
    processes.stop(f'libvirtd-{host}')


def wait_for_gate(folder, host):
    eventually((folder / 'gate').exists, 900)
    hosts.restart_compute(host)


def main(work, folder, host):
    def record(event):
        with open(f'{folder}/calls', 'a') as stream:
            print(event, host, len(hosts.qemus(host)), file=stream)

    record('start')
    globals()[work](pathlib.Path(folder), host)
    record('end')


if __name__ == '__main__':
    main(*sys.argv[1:])
