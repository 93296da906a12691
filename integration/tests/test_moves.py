"""``plan`` and ``apply``, with real migrations between real computes."""

import json

from integration.tests.cloud import PLAIN
from integration.tests.cloud import STANDING
from integration.tests.cloud import WORKSTATION
from integration.tests.cloud import eventually
from integration.tests.cloud import per_host

APPLY = ('apply', WORKSTATION, '--yes', '--allow-cold')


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


def test_rebalance_a_lopsided_zone(cloud, tagged, plan_path, report):
    cloud.boot_on('plain1', *['pinned'] * 6)
    before = cloud.findings()

    moves = plan(cloud, plan_path, 'rebalance', '--zone=plain')
    assert len(moves) == 4
    cloud.command(*APPLY, plan_path, '--parallel=2')
    report(f'Rebalanced 6, 0 and 0 guests in {len(moves)} moves')
    assert per_host(cloud.servers()) == dict.fromkeys(PLAIN, 2)
    cloud.assert_no_leak()
    assert cloud.findings() == STANDING
    assert before - STANDING == {('zone-lopsided', 'plain')}


def test_drain_a_host_with_pinned_guests(cloud, tagged, plan_path):
    # The destinations' guests have the very CPUs that plain1's have.
    for host in ('plain2', 'plain3'):
        cloud.boot_on(host, 'pinned')
    servers = cloud.boot_on(
        'plain1', 'pinned', 'isolated', 'emulator', 'small'
    )
    cloud.admin.compute.stop_server(servers[0])
    cloud.settle()

    moves = plan(cloud, plan_path, 'drain', 'plain1')
    assert {move['server']: move['kind'] for move in moves} == {
        servers[0]: 'cold',
        **dict.fromkeys(servers[1:], 'live'),
    }
    assert cloud.command(*APPLY, plan_path)['disabled'] == ['plain1']
    assert cloud.admin.compute.get_server(servers[0]).status == 'SHUTOFF'
    cloud.admin.compute.start_server(servers[0])
    assert 'plain1' not in per_host(cloud.settle())
    cloud.assert_no_leak()
    # That rules out a CPU that is pinned twice, and a wrong charge.
    assert cloud.findings() == STANDING | {('host-left-disabled', 'plain1')}


def test_apply_killed_and_resumed(cloud, tagged, plan_path, report):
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
    plan_path.write_text(
        json.dumps(
            {'version': 1, 'goal': 'drain', 'complete': True, 'moves': moves}
        )
    )

    # Each run is killed as soon as it has begun one more move.
    for begun in (1, 2, 3):
        with cloud.start(*APPLY, plan_path) as process:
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
    result = cloud.command(*APPLY, plan_path)
    report('apply was killed 3 times, and made each of 3 moves once')

    assert [move['status'] for move in result['moves']] == ['done'] * 3
    assert sorted(migrations(cloud, servers)) == sorted(
        zip(servers, ('completed', 'confirmed', 'completed'), strict=True)
    )
    assert per_host(cloud.servers()) == {'plain2': 2, 'plain3': 1}
    cloud.assert_no_leak()
    assert cloud.findings() == STANDING


def test_a_member_follows_another_of_its_group(cloud, plan_path, report):
    """The scheduler still lists the first on the host that it has left."""
    hints = {'group': cloud.group('anti-affinity')}
    first, second = (
        cloud.must_boot('small', zone='plain', hints=hints) for _ in range(2)
    )
    (free,) = set(PLAIN) - {first.compute_host, second.compute_host}
    moves = [
        {
            'server': server.id,
            'name': 'test',
            'source': server.compute_host,
            'destination': host,
            'kind': 'live',
        }
        for server, host in ((first, free), (second, first.compute_host))
    ]
    plan_path.write_text(
        json.dumps(
            {'version': 1, 'goal': 'mend', 'complete': True, 'moves': moves}
        )
    )
    cloud.command(*APPLY, plan_path)
    assert per_host(cloud.servers()).keys() == {free, first.compute_host}
    cloud.assert_no_leak()
    refused = len(migrations(cloud, [second.id])) - 1
    report(f'apply waited out {refused} refusal(s) from a stale list')
