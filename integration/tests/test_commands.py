"""The operator commands against the live cloud, through Keystone."""

import json

import pytest
import yaml

from integration import config
from integration import contents
from integration import layout
from integration.tests.cloud import NO_VALID_HOST
from integration.tests.cloud import STANDING

DEVICE = contents.CYBORG_PROVIDER


def upgrade_check(cloud):
    """Its exit status, and each check's."""
    result = cloud.run(
        'upgrade', 'check', '--json', program='nova-sched-ext-status'
    )
    checks = json.loads(result.stdout)['checks']
    return result.returncode, {c['check']: c['result'] for c in checks}


@pytest.mark.smoke
def test_a_device_profile_boots_once_its_provider_is_tagged(cloud, untagged):
    assert cloud.refusal('accelerated').startswith(NO_VALID_HOST)

    (change,) = cloud.command('tag', '--apply')['changes']
    assert "Cyborg's API lists it" in change['evidence']
    assert cloud.traits(DEVICE) == {'CUSTOM_FAKE_DEVICE', 'OWNER_CYBORG'}

    server = cloud.must_boot('accelerated')
    assert cloud.held(server)[DEVICE] == {'FPGA': 1}
    (request,) = cloud.admin.accelerator.accelerator_requests(
        instance=server.id
    )
    assert request.state == 'Bound'
    assert request.device_rp_uuid == cloud.providers[DEVICE]
    # A plain flavor must not take the device behind Cyborg's back.
    assert '[devices-unavailable]' in cloud.refusal('fpga')


def test_upgrade_check_fails_until_tag_is_applied(cloud, untagged):
    status, checks = upgrade_check(cloud)
    assert (status, checks['Owners']) == (2, 2)

    (change,) = cloud.command('tag')['changes']
    assert (change['provider'], change['status']) == (DEVICE, 'planned')
    assert 'OWNER_CYBORG' not in cloud.traits(DEVICE)
    cloud.command('tag', '--apply')
    assert cloud.command('tag', '--apply')['changes'] == []

    status, checks = upgrade_check(cloud)
    assert (status, checks['Owners'], checks['Wiring']) == (1, 0, 0)


def test_a_healthy_cloud_draws_no_finding(cloud, tagged):
    hints = {'group': cloud.group('anti-affinity')}
    for _ in range(3):
        cloud.must_boot('pinned', zone='plain', hints=hints)
    for flavor in ('small', 'isolated', 'emulator', 'vgpu', 'accelerated'):
        cloud.must_boot(flavor)
    assert cloud.findings() == STANDING


def test_heal_mends_what_audit_finds(cloud, untagged):
    server = cloud.must_boot('pinned', zone='smt')
    right = cloud.held(server)
    # As stock nova leaves a guest that its VCPU fallback has placed.
    path = f'/allocations/{server.id}'
    body = cloud.placement(path)
    held = body['allocations'][cloud.providers['smt1']]['resources']
    held['VCPU'] = held.pop('PCPU')
    cloud.put_placement(path, body)
    assert cloud.findings() - STANDING == {
        ('pinned-holds-vcpu', server.id),
        ('owner-missing', DEVICE),
        ('flavor-fits-nowhere', 'accelerated'),
    }

    (change,) = cloud.command('heal')['changes']
    assert change['server'] == server.id
    assert cloud.held(server) != right
    cloud.command('heal', '--apply')
    assert cloud.held(server) == right
    assert cloud.user.compute.get_server(server).status == 'ACTIVE'


def test_a_snapshot_stands_in_for_the_cloud(cloud, tmp_path):
    cloud.must_boot('small', zone='legacy')
    path = tmp_path / 'cloud.yaml'
    assert cloud.command('snapshot', path)['guests'] == 1
    assert layout.password() not in path.read_text()
    # It has the hosts' own addresses, and no URL of a service.
    assert path.read_text().count(layout.ADDRESS) == len(layout.HOSTS)
    assert cloud.findings('--snapshot', path) == cloud.findings() >= STANDING

    requests = [{'flavor': 'pinned', 'zone': 'legacy'}]
    with path.open('a') as file:
        yaml.safe_dump({'requests': requests}, file)
    (run,) = cloud.command('simulate', path)['runs']
    (outcome,) = run['outcomes']
    assert outcome['error'] == cloud.refusal('pinned', zone='legacy')


def test_explain_agrees_with_the_scheduler(cloud):
    cloud.must_boot('small', zone='legacy')
    failed = cloud.boot('pinned', zone='legacy')
    before = cloud.consumers()

    why = cloud.command('explain', '--server', failed.id, status=3)
    stops = {host['host']: host['stop']['code'] for host in why['hosts']}
    assert stops['legacy1'] == 'pinned-floating-conflict'
    assert why['error'] == cloud.fault(failed)

    where = cloud.command('explain', '--flavor', 'vgpu')
    assert cloud.consumers() == before
    assert where['ranking'][0]['host'] == cloud.must_boot('vgpu').compute_host


def test_check_config(cloud):
    assert cloud.command('check-config', config.path('smt1'))['findings'] == []
    legacy = cloud.command('check-config', config.path('legacy1'), status=1)
    assert [f['code'] for f in legacy['findings']] == ['legacy-cpu-pinning']


def test_a_wrong_password_is_an_error_and_stays_secret(cloud, tmp_path):
    conf = tmp_path / 'nova.conf'
    conf.write_text(
        layout.NOVA_CONF.read_text() + '\n[placement]\npassword = mistyped\n'
    )
    result = cloud.run('tag', '--apply', conf=conf)
    assert result.returncode == 1
    assert 'Placement' in result.stderr
    for secret in ('mistyped', layout.password()):
        assert secret not in result.stdout + result.stderr
