"""``plan`` and ``apply``, with real migrations between real computes."""

import json

import pytest

from integration.tests.cloud import PLAIN
from integration.tests.cloud import STANDING
from integration.tests.cloud import WORKSTATION
from integration.tests.cloud import eventually
from integration.tests.cloud import per_host

APPLY = ('apply', WORKSTATION, '--yes', '--allow-cold')


@pytest.fixture
def path(cloud, tmp_path):
    """For a plan. The hosts that it disables are enabled afterwards."""
    yield tmp_path / 'plan.json'
    for service in cloud.admin.compute.services(binary='nova-compute'):
        if service.status == 'disabled':
            cloud.admin.compute.enable_service(service)


def plan(cloud, path, *goal):
    result = cloud.run('plan', *goal, '--format=json')
    assert result.returncode == 0, result.stdout + result.stderr
    path.write_text(result.stdout)
    return json.loads(result.stdout)['moves']


def migrations(cloud, servers):
    return [
        (record.server_id, record.status)
        for record in cloud.admin.compute.migrations()
        if record.server_id in servers
    ]


def test_rebalance_a_lopsided_zone(cloud, tagged, path, report):
    cloud.boot_on('plain1', *['pinned'] * 6)
    before = cloud.findings()

    moves = plan(cloud, path, 'rebalance', '--zone=plain')
    assert len(moves) == 4
    cloud.command(*APPLY, path, '--parallel=2')
    report(f'Rebalanced 6, 0 and 0 guests in {len(moves)} moves')
    assert per_host(cloud.servers()) == dict.fromkeys(PLAIN, 2)
    cloud.assert_no_leak()
    assert cloud.findings() == STANDING
    assert before - STANDING == {('zone-lopsided', 'plain')}


def test_drain_a_host_with_pinned_guests(cloud, tagged, path):
    # The destinations' guests have the very CPUs that plain1's have.
    for host in ('plain2', 'plain3'):
        cloud.boot_on(host, 'pinned')
    servers = cloud.boot_on(
        'plain1', 'pinned', 'isolated', 'emulator', 'small'
    )
    cloud.admin.compute.stop_server(servers[0])
    cloud.settle()

    moves = plan(cloud, path, 'drain', 'plain1')
    assert {move['server']: move['kind'] for move in moves} == {
        servers[0]: 'cold',
        **dict.fromkeys(servers[1:], 'live'),
    }
    assert cloud.command(*APPLY, path)['disabled'] == ['plain1']
    assert cloud.admin.compute.get_server(servers[0]).status == 'SHUTOFF'
    cloud.admin.compute.start_server(servers[0])
    assert 'plain1' not in per_host(cloud.settle())
    cloud.assert_no_leak()
    # That rules out a CPU that is pinned twice, and a wrong charge.
    assert cloud.findings() == STANDING


def test_apply_killed_and_resumed(cloud, tagged, path, report):
    servers = cloud.boot_on('plain1', 'pinned', 'pinned', 'small')
    routes = (('plain2', 'live'), ('plain3', 'cold'), ('plain2', 'live'))
    moves = [
        {
            'server': server,
            'name': 'test',
            'source': 'plain1',
            'destination': host,
            'kind': kind,
        }
        for server, (host, kind) in zip(servers, routes, strict=True)
    ]
    path.write_text(
        json.dumps(
            {'version': 1, 'goal': 'drain', 'complete': True, 'moves': moves}
        )
    )

    # Each run is killed as soon as it has begun one more move.
    for begun in (1, 2, 3):
        with cloud.start(*APPLY, path) as process:
            try:
                eventually(
                    lambda n=begun: (
                        len(migrations(cloud, servers)) >= n
                        or process.poll() is not None
                    )
                )
                assert process.poll() is None, process.communicate()
            finally:
                process.kill()
    result = cloud.command(*APPLY, path)
    report('apply was killed 3 times, and made each of 3 moves once')

    assert [move['status'] for move in result['moves']] == ['done'] * 3
    assert sorted(migrations(cloud, servers)) == sorted(
        zip(servers, ('completed', 'confirmed', 'completed'), strict=True)
    )
    assert per_host(cloud.servers()) == {'plain2': 2, 'plain3': 1}
    cloud.assert_no_leak()
    assert cloud.findings() == STANDING
