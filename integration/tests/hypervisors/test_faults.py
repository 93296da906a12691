"""``apply`` and ``maintain`` while the cloud fails around them.

``--seed`` chooses the faults and their moments, and NSE_FAULTS their number.
"""

import collections
import json
import os
import random
import time

import pytest

from integration import lifecycle
from integration import processes
from integration.hypervisors import hosts
from integration.tests.cloud import WORKSTATION
from integration.tests.cloud import eventually
from integration.tests.hypervisors import operating
from integration.tests.hypervisors.operating import HOSTS
from integration.tests.hypervisors.operating import Program
from integration.tests.hypervisors.operating import Run
from integration.tests.hypervisors.operating import service

pytestmark = pytest.mark.hosts(*HOSTS)

FAULTS = int(os.environ.get('NSE_FAULTS', 30))
KINDS = 'placement', 'neutron', 'nova', 'nova-compute', 'libvirtd', 'abort'
GUESTS, FAULTS_IN_A_RUN = 6, 5


def abort_a_move(cloud, run):
    """False if the run ended without a move that could be aborted."""
    compute = cloud.admin.compute
    while run.is_alive and 'empty; running' not in run.log:
        for record in compute.migrations(migration_type='live-migration'):
            path = f'/servers/{record.server_id}/migrations/{record.id}'
            is_open = record.status in ('preparing', 'running')
            if is_open and compute.delete(path, microversion='2.65').ok:
                return True
        time.sleep(0.2)
    return False


def inject(cloud, run, kind, rng):
    """Whether the fault came while the run was at work."""
    if kind == 'abort':
        return abort_a_move(cloud, run)
    time.sleep(rng.uniform(0, 3))
    host, seconds = rng.choice(HOSTS), rng.uniform(1, 8)
    # The program restarts daemons too, and must not meet this half way.
    if not run.is_alive or 'empty; running' in run.log:
        return False
    if kind in ('nova-compute', 'libvirtd'):
        processes.stop(f'{kind}-{host}')
        time.sleep(seconds)
        hosts.power_on(host)
    else:
        processes.stop(f'{kind}-api')
        time.sleep(seconds)
        processes.start_again(f'{kind}-api')
        lifecycle.wait_for_api(kind)
    return True


def at_rest(cloud):
    """The servers, once nova has finished what it will finish."""
    deadline = time.monotonic() + 90
    while any(s.task_state for s in cloud.servers()):
        if time.monotonic() > deadline:
            break
        time.sleep(2)
    return cloud.servers()


def running_on():
    found = collections.defaultdict(list)
    for host in HOSTS:
        for uuid in hosts.qemus(host):
            found[uuid].append(host)
    return found


def mend(cloud, counts):
    """Follow the audit's advice, and replace what nova itself left broken."""
    if any(server.status == 'ERROR' for server in cloud.servers()):
        audit = cloud.run(
            'audit', '--check=services', WORKSTATION, '--format=json'
        )
        for finding in json.loads(audit.stdout)['findings']:
            if finding['code'] == 'guest-runs-in-error':
                operating.follow(*finding['facts']['commands'])
                counts['guests mended without a reboot'] += 1
    where, held = running_on(), cloud.consumers()
    for server in cloud.servers():
        # A rollback that meets an outage leaves a guest's allocation on the
        # host that it never reached.
        places = where[server.id], list(held.get(server.id, ()))
        home = [server.compute_host]
        if (server.status, *places) != ('ACTIVE', home, home):
            counts['guests replaced by the test'] += 1
            cloud.admin.compute.delete_server(server)
            cloud.admin.compute.wait_for_delete(server, wait=300)
            for host in running_on()[server.id]:
                hosts.run(host, 'virsh', 'destroy', server.id)
    for consumer in cloud.consumers().keys() - {s.id for s in cloud.servers()}:
        counts['allocations that nova leaked'] += 1
        cloud.admin.placement.delete(f'/allocations/{consumer}')
    for host in HOSTS:
        operating.set_service(cloud, host, status='enabled')
    if missing := GUESTS - len(cloud.servers()):
        cloud.boot_on(HOSTS[0], *['small'] * missing)
    cloud.assert_no_leak()


def start(cloud, folder, program, source, parallel):
    options = '--yes', f'--parallel={parallel}', '--timeout=150'
    if program:
        state = folder / f'{time.monotonic_ns()}.state'
        return Run(
            folder,
            *('maintain', source, '--run', program.path, '--state', state),
            *options,
        )
    plan = cloud.command('plan', 'drain', source, WORKSTATION)
    (folder / 'plan').write_text(json.dumps(plan))
    return Run(folder, 'apply', 'plan', '--keep-going', *options)


@pytest.mark.usefixtures('enabled_afterwards')
def test_no_fault_harms_more_than_the_moves_under_way(
    cloud, tmp_path, report, pytestconfig
):
    rng = random.Random(pytestconfig.getoption('seed'))
    program = Program(tmp_path, 'restart_compute')
    faults, counts = collections.Counter(), collections.Counter()
    mend(cloud, counts)
    try:
        while faults.total() < FAULTS:
            before = cloud.servers()
            load = collections.Counter(s.compute_host for s in before)
            source = max(HOSTS, key=load.__getitem__)
            command = rng.choice(['apply', 'maintain'])
            maintains, parallel = command == 'maintain', rng.randint(1, 2)
            run = start(
                cloud, tmp_path, maintains and program, source, parallel
            )
            run.wait_for(': moving\n')
            # A run that meets few faults may still end with status 0.
            for _ in range(rng.randint(1, FAULTS_IN_A_RUN)):
                kind = min(KINDS, key=lambda k: faults[k] + 2 * rng.random())
                faults[kind] += inject(cloud, run, kind, rng)
            status, servers = run.status(), at_rest(cloud)
            counts[f'{command} runs with status {status}'] += 1

            in_error = sum(server.status == 'ERROR' for server in servers)
            counts['guests left in ERROR'] += in_error
            assert in_error <= parallel, run.text
            assert {s.id for s in servers} == {s.id for s in before}
            # A move that failed takes a moment to remove its second QEMU.
            eventually(
                lambda: (
                    sorted(map(len, running_on().values())) == [1] * GUESTS
                ),
                120,
            )
            assert status in (0, 3), run.text
            if not status:
                assert {s.status for s in servers} == {'ACTIVE'}, run.text
                assert not hosts.qemus(source)
                assert running_on() == {
                    s.id: [s.compute_host] for s in servers
                }
                is_enabled = service(cloud, source).status == 'enabled'
                assert is_enabled == maintains, run.text
                cloud.assert_no_leak()
            mend(cloud, counts)
    finally:
        report(f'{faults.total()} faults: {dict(faults)}')
        report(f'They led to: {dict(counts)}')
    calls = [call.split() for call in program.calls]
    assert [event for event, _, _ in calls] == ['start', 'end'] * (
        len(calls) // 2
    )
    assert {qemus for _, _, qemus in calls} <= {'0'}
