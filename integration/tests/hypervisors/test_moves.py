"""Moves and the in-place upgrade between hosts that have no CPU sets."""

import json

import pytest

from integration import config
from integration.hypervisors import files
from integration.hypervisors import hosts
from integration.tests.cloud import WORKSTATION

pytestmark = pytest.mark.hosts('legacy1', 'legacy2')


def test_a_moved_guest_is_pinned_anew(cloud):
    live, cold = cloud.boot_on('legacy1', 'siblings', 'emulator')
    cloud.boot_on('legacy2', 'siblings', 'emulator')
    assert cloud.move_live(live) == 'completed'
    assert cloud.move_cold(cold) == 'finished'
    cloud.confirm(cold)
    assert len(cloud.domains('legacy2')) == 4
    cloud.assert_pins_hold()
    cloud.assert_no_leak()


def test_no_move_brings_pinned_and_floating_guests_together(cloud):
    (pinned,) = cloud.boot_on('legacy1', 'pinned')
    (floating,) = cloud.boot_on('legacy2', 'small')
    processes = hosts.qemus('legacy1'), hosts.qemus('legacy2')
    for server in (pinned, floating):
        assert cloud.move_live(server) == 'error'
        assert cloud.move_cold(server) == 'error'
    assert (hosts.qemus('legacy1'), hosts.qemus('legacy2')) == processes
    cloud.assert_pins_hold()
    cloud.assert_no_leak()


def test_a_host_is_kept_for_a_move_that_can_be_reverted(cloud):
    (pinned,) = cloud.boot_on('legacy1', 'pinned')
    assert cloud.move_cold(pinned) == 'finished'
    cloud.assert_refused('small', 'legacy1')
    cloud.confirm(pinned)
    cloud.boot_on('legacy1', 'small')
    cloud.assert_pins_hold()


@pytest.fixture
def legacy_afterwards(cloud):
    """The next test must not meet hosts that were converted."""
    yield
    cloud.clear()
    cloud.use()


def convert(cloud, host):
    """Step 5 of upgrade.rst.."""
    compute = cloud.admin.compute
    (service,) = compute.services(host=host)
    compute.disable_service(service)
    (finding,) = (
        finding
        for finding in cloud.command('audit', status=3)['findings']
        if (finding['code'], finding['subject']) == ('legacy-host', host)
    )
    facts = finding['facts']
    assert facts['must_move'] == []
    sets = {
        name: facts[name]
        for name in ('cpu_dedicated_set', 'cpu_shared_set')
        if facts[name]
    }
    files.write_options(host, {'compute': sets})
    cloud.command('check-config', '--host', host, config.path(host))
    hosts.restart_compute(host)
    cloud.command('heal', '--apply')
    compute.enable_service(service)


def test_the_upgrade_of_a_running_cloud(cloud, legacy_afterwards, tmp_path):
    with cloud.stock_scheduler():
        isolated, emulator, floating = cloud.boot_on(
            'legacy1', 'isolated', 'emulator', 'small'
        )
    assert cloud.shared_cpus('legacy1')

    plan = tmp_path / 'mend.json'
    plan.write_text(cloud.run('plan', 'mend', '--format=json').stdout)
    moves = json.loads(plan.read_text())['moves']
    assert [(m['server'], m['kind']) for m in moves] == [(floating, 'live')]
    cloud.command('apply', plan, WORKSTATION, '--yes')
    cloud.assert_pins_hold()

    def running():
        return [(hosts.qemus(h), cloud.domains(h)) for h in cloud.hosts]

    before = running()
    for host in cloud.hosts:
        convert(cloud, host)
    assert running() == before

    # The isolated guest takes two whole cores, and the other two threads.
    held = cloud.consumers()
    assert held[isolated]['legacy1']['PCPU'] == 4
    assert held[emulator]['legacy1']['PCPU'] == 2
    assert cloud.must_boot('siblings').compute_host == 'legacy1'
    assert cloud.must_boot('small').compute_host == 'legacy2'
    cloud.assert_pins_hold()
    assert {code for code, _ in cloud.findings()} <= {
        # The hosts' folders really are on one file system.
        'disk-pool-undeclared',
        'smt-forbidden',
        'flavor-stranded',
        'flavor-fits-nowhere',
        'vcpu-fallback-unneeded',
    }
