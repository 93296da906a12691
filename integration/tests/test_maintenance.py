"""A host's failure, and a maintenance of every host, from a workstation."""

from concurrent import futures
import contextlib
import json
import random
import shlex
import sys
import threading
import time

import pytest

from integration import layout
from integration import processes
from integration.tests.cloud import STANDING
from integration.tests.cloud import WORKSTATION
from integration.tests.cloud import eventually

KILLS = 7
MOST_BOOTS = 12


def service(cloud, host):
    (found,) = cloud.admin.compute.services(binary='nova-compute', host=host)
    return found


def services(cloud):
    return {
        s.host: (s.status, s.disabled_reason, s.state)
        for s in cloud.admin.compute.services(binary='nova-compute')
    }


def statuses(cloud):
    return {server.id: server.status for server in cloud.settle()}


@pytest.fixture
def workstation(cloud, tmp_path):
    """Its options. The hardware is read before any server is booted."""
    cloud.command('snapshot', tmp_path / 'hardware.yaml')
    return WORKSTATION, f'--hardware={tmp_path / "hardware.yaml"}'


@pytest.fixture
def program(tmp_path):
    path = tmp_path / 'restart'
    words = [sys.executable, '-m', 'integration.services.restart_compute']
    words.append(str(tmp_path / 'ran'))
    env = ['env', f'PYTHONPATH={layout.REPOSITORY}']
    path.write_text(f'#!/bin/sh\nexec {shlex.join(env + words)} "$1"\n')
    path.chmod(0o755)
    return path


def test_evacuate_a_host_and_bring_it_back(
    cloud, tagged, workstation, plan_path
):
    cloud.boot_on('plain2', 'pinned')
    servers = cloud.boot_on('plain1', 'pinned', 'emulator', 'small', 'small')
    cloud.admin.compute.stop_server(servers[-1])
    guests, before = statuses(cloud), services(cloud)

    def force_down(forced):
        path = f'/os-services/{service(cloud, "plain1").id}'
        cloud.admin.compute.put(
            path, json={'forced_down': forced}, microversion='2.53'
        ).raise_for_status()

    def has_cleaned_up():
        return not any(
            'plain1' in held for held in cloud.consumers().values()
        ) and all(
            record.status == 'completed'
            for record in cloud.admin.compute.migrations()
            if record.server_id in servers
        )

    processes.stop('nova-compute-plain1')
    try:
        force_down(True)
        assert ('host-down', 'plain1') in cloud.findings(*workstation)
        plan = cloud.command('plan', 'evacuate', *workstation)
        plan_path.write_text(json.dumps(plan))
        apply = 'apply', plan_path, WORKSTATION, '--yes'
        assert '--fenced' in cloud.run(*apply).stderr
        cloud.command(*apply, '--fenced', '--lose-disks', '--parallel=2')
        assert statuses(cloud) == guests
        assert not cloud.servers(compute_host='plain1')
    finally:
        processes.start_again('nova-compute-plain1')
    eventually(has_cleaned_up)
    force_down(False)

    assert cloud.findings() - STANDING >= {('host-left-disabled', 'plain1')}
    cloud.admin.compute.enable_service(service(cloud, 'plain1'))
    assert services(cloud) == before
    cloud.assert_no_leak()
    assert cloud.findings() - {('zone-lopsided', 'plain')} == STANDING


@contextlib.contextmanager
def others_booting(cloud):
    """Yields the IDs of the servers, as they are asked for."""
    booted, ended = [], threading.Event()

    def boot():
        while len(booted) < MOST_BOOTS and not ended.wait(20):
            flavor = 'small' if len(booted) % 4 else 'pinned'
            booted.append(cloud.submit(flavor, zone='plain'))

    with futures.ThreadPoolExecutor(1) as pool:
        booting = pool.submit(boot)
        try:
            yield booted
        finally:
            ended.set()
        booting.result()


def kill_after(process, events, seconds):
    """Returns the last event that it had reported."""
    try:
        for line in process.stderr:
            events -= ' hosts] ' in line
            if not events:
                time.sleep(seconds)
                return line.partition(' hosts] ')[2].strip()
        assert process.wait() == 0, process.stdout.read()
        return None
    finally:
        process.kill()


@pytest.mark.usefixtures('enabled_afterwards')
def test_maintain_killed_and_resumed(
    cloud, tagged, workstation, program, tmp_path, report, pytestconfig
):
    hints = {'group': cloud.group('anti-affinity')}
    for _ in range(2):
        cloud.must_boot('small', zone='plain', hints=hints)
    cloud.boot_on('plain1', 'pinned', 'emulator')
    cloud.boot_on('plain2', 'pinned')
    cloud.admin.compute.stop_server(*cloud.boot_on('plain3', 'pinned'))
    cloud.admin.compute.disable_service(
        service(cloud, 'legacy1'), disabled_reason='bad fan'
    )
    guests, before = statuses(cloud), services(cloud)
    maintain = (
        *('maintain', '--all', '--batch=2', '--yes', '--run', program),
        *('--state', tmp_path / 'state.json', *workstation),
    )
    rng = random.Random(pytestconfig.getoption('seed'))
    with others_booting(cloud) as booted:
        for _ in range(KILLS):
            with cloud.start(*maintain) as process:
                event = kill_after(process, rng.randint(2, 8), rng.random())
            report(f'maintain was killed after: {event}')
        assert cloud.command(*maintain)['complete']

    assert services(cloud) == before
    # The program ran once for each host, and found no server on it.
    ran = (tmp_path / 'ran').read_text().splitlines()
    assert sorted(ran) == sorted(f'{host} 0' for host in layout.HOSTS)
    assert statuses(cloud) == guests | dict.fromkeys(booted, 'ACTIVE')
    cloud.assert_no_leak()
    assert cloud.findings() - {('zone-lopsided', 'plain')} == STANDING
    report(f'{len(booted)} servers booted during the maintenance')


def test_maintain_from_a_controller(cloud, program, tmp_path):
    """It reads the databases, and logs in as the OS_* variables say."""
    cloud.boot_on('plain1', 'pinned')
    cloud.boot_on('legacy1', 'small')
    before = services(cloud)
    result = cloud.command(
        'maintain', 'plain1', 'legacy1', '--yes', '--run', program, status=3
    )
    assert [skip['host'] for skip in result['skipped']] == ['legacy1']
    assert (tmp_path / 'ran').read_text() == 'plain1 0\n'
    assert services(cloud) == before
    cloud.assert_no_leak()
