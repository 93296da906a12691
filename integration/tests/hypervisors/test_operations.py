"""Drains, evacuations and maintenances of hosts that run real guests."""

import json
import os
import signal
import time

import psutil
import pytest

from integration.hypervisors import hosts
from integration.tests.cloud import WORKSTATION
from integration.tests.cloud import eventually
from integration.tests.hypervisors import operating
from integration.tests.hypervisors.operating import HOSTS
from integration.tests.hypervisors.operating import Program
from integration.tests.hypervisors.operating import Run
from integration.tests.hypervisors.operating import service

pytestmark = [
    pytest.mark.hosts(*HOSTS),
    pytest.mark.usefixtures('enabled_afterwards'),
]


def never_booted_again(*servers):
    """A QEMU that took a live move in was started to wait for its guest."""
    running = {u: q for host in HOSTS for u, q in hosts.qemus(host).items()}
    return all('-incoming' in running[uuid].cmdline() for uuid in servers)


def save_plan(cloud, path, *goal):
    path.write_text(json.dumps(cloud.command('plan', *goal)))


def maintain(folder, program, state, *options):
    return Run(
        folder,
        *('maintain', '--yes', '--run', program.path, '--state', state),
        *options,
    )


def test_drain(cloud, plan_path, tmp_path):
    servers = cloud.boot_on('smt1', 'pinned', 'emulator', 'small', 'small')
    cloud.admin.compute.stop_server(servers[-1])
    cloud.settle()
    save_plan(cloud, plan_path, 'drain', 'smt1')
    assert Run(tmp_path, 'apply', plan_path, '--dry-run').ends_with(0)['ready']
    Run(tmp_path, 'apply', plan_path, '--yes', '--parallel=2').ends_with(0)
    assert not hosts.qemus('smt1')
    assert never_booted_again(*servers[:-1])
    assert cloud.settled(servers[-1]).status == 'SHUTOFF'
    cloud.assert_pins_hold()
    cloud.assert_no_leak()


def test_evacuation(cloud, plan_path, tmp_path):
    servers = cloud.boot_on('smt1', 'pinned', 'small', 'small')
    cloud.admin.compute.suspend_server(servers[-1])
    cloud.settle()
    apply = 'apply', plan_path, '--yes', '--fenced', '--lose-disks'
    operating.set_service(cloud, 'smt1', forced_down=True)
    try:
        save_plan(cloud, plan_path, 'evacuate', 'smt1')
        alive = Run(tmp_path, *apply)
        assert alive.status() == 1
        assert 'still reports' in alive.log
        hosts.power_off('smt1')
        Run(tmp_path, *apply).ends_with(0)
    finally:
        hosts.power_on('smt1')
        eventually(
            lambda: (
                not any(
                    record.status == 'done'
                    for record in cloud.admin.compute.migrations()
                )
            )
        )
        operating.set_service(cloud, 'smt1', forced_down=False)
    statuses = [cloud.settled(server).status for server in servers]
    assert statuses == ['ACTIVE', 'ACTIVE', 'SHUTOFF']
    assert not hosts.qemus('smt1')
    cloud.assert_pins_hold()
    cloud.assert_no_leak()


def test_power_cycles_in_windows(cloud, tmp_path, report):
    hardware = tmp_path / 'hardware.yaml'
    cloud.command('snapshot', hardware)
    servers = [s for h in HOSTS for s in cloud.boot_on(h, 'pinned', 'small')]
    program, minutes = Program(tmp_path, 'power_cycle'), 3
    options = '--all', f'--hardware={hardware}', '--host-minutes=1.5'
    for window in range(1, len(HOSTS) + 1):
        began = time.monotonic()
        run = maintain(
            tmp_path, program, 's', *options, f'--window-minutes={minutes}'
        )
        status, seconds = run.status(), time.monotonic() - began
        report(
            f'Window {window} of {60 * minutes} s: ended after {seconds:.0f} '
            f's with {len(run.json["done"])} host(s) done'
        )
        assert seconds < 60 * minutes, run.text
        assert not run.json['problems'], run.text
        assert {service(cloud, host).status for host in HOSTS} == {'enabled'}
        if not status:
            break
    assert run.json['complete']
    assert sorted(program.calls) == [
        f'{event} {host} 0' for event in ('end', 'start') for host in HOSTS
    ]
    assert never_booted_again(*servers)
    cloud.assert_pins_hold()
    cloud.assert_no_leak()


def test_a_host_without_libvirtd_stays_out_of_service(cloud, tmp_path):
    program = Program(tmp_path, 'kill_libvirtd')
    options = 'smt1', 'smt2', '--timeout=90'
    result = maintain(tmp_path, program, 's', *options).ends_with(3)
    assert 'libvirtd' in result['problems'][0]
    assert (result['held'], len(program.calls)) == (['smt1'], 2)
    assert service(cloud, 'smt1').status == 'disabled'
    hosts.power_on('smt1')
    maintain(tmp_path, program, 's', 'smt1').ends_with(0)
    assert service(cloud, 'smt1').status == 'enabled'


def test_a_host_has_one_owner(cloud, plan_path, tmp_path):
    program = Program(tmp_path, 'wait_for_gate')
    save_plan(cloud, plan_path, 'drain', 'smt1', WORKSTATION)
    declined = Run(
        tmp_path, 'maintain', 'smt1', '--run', program.path, answer='n\n'
    )
    assert (declined.status(), program.calls) == (3, [])
    first = maintain(tmp_path, program, 'first', 'smt1')
    try:
        eventually(lambda: program.calls)
        maintain(tmp_path, program, 'second', 'smt1').ends_with(3)
        Run(tmp_path, 'apply', plan_path, '--yes').ends_with(3)

        # The terminal hangs up, and the program's supervisor is killed too.
        (supervisor,) = psutil.Process(first.process.pid).children()
        os.killpg(first.process.pid, signal.SIGHUP)
        first.process.wait(60)
        supervisor.kill()
        again = maintain(tmp_path, program, 'first', 'smt1')
        again.wait_for('Waiting for the programs')
        assert program.calls == ['start smt1 0']
        assert service(cloud, 'smt1').status == 'disabled'
    finally:
        program.gate.touch()
    again.ends_with(0)
    assert program.calls == ['start smt1 0', 'end smt1 0'] * 2
    assert service(cloud, 'smt1').status == 'enabled'
