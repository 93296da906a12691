"""Each rule through the public API, with the fault that a non-admin sees."""

import pytest

from integration import layout
from integration.tests.cloud import NO_VALID_HOST
from integration.tests.cloud import PLAIN
from integration.tests.cloud import active
from integration.tests.cloud import per_host

NO_CAPACITY = (
    f'{NO_VALID_HOST}There are not enough hosts available. '
    '[no-capacity] No suitable host has room for this server.'
)


def assert_says(fault, code):
    assert fault.startswith(NO_VALID_HOST)
    assert f'[{code}] ' in fault
    assert not any(name in fault for name in [*layout.HOSTS, 'rack'])
    assert not any(character.isdigit() for character in fault)


@pytest.mark.parametrize(
    'first, second',
    [
        pytest.param('small', 'pinned', marks=pytest.mark.smoke),
        ('pinned', 'small'),
    ],
)
def test_a_legacy_host_takes_one_kind_of_guest(cloud, first, second):
    cloud.must_boot(first, zone='legacy')
    assert cloud.refusal(second, zone='legacy') == NO_CAPACITY
    cloud.must_boot(first, zone='legacy')


def test_a_new_style_host_takes_both_from_separate_pools(cloud):
    pinned = cloud.must_boot('pinned', zone='smt')
    floating = cloud.must_boot('small', zone='smt')
    rest = {'MEMORY_MB': 512, 'DISK_GB': 1}
    assert cloud.held(pinned) == {'smt1': {'PCPU': 2, **rest}}
    assert cloud.held(floating) == {'smt1': {'VCPU': 1, **rest}}


def test_a_legacy_host_charges_for_the_emulator_thread(cloud):
    server = cloud.must_boot('emulator', zone='legacy')
    assert cloud.held(server)['legacy1']['VCPU'] == 3


def test_compute_smt_picks_the_host(cloud):
    assert cloud.must_boot('smt').compute_host in ('smt1', 'legacy1')
    assert cloud.must_boot('no-smt').compute_host in PLAIN


@pytest.mark.parametrize(
    'flavor, zone',
    [
        pytest.param('no-smt', 'smt', marks=pytest.mark.smoke),
        ('smt', 'plain'),
        ('isolated', 'smt'),
        ('isolated', 'legacy'),
        ('siblings', 'plain'),
    ],
)
def test_a_thread_policy_that_no_host_offers(cloud, flavor, zone):
    fault = cloud.refusal(flavor, zone=zone)
    assert_says(fault, 'thread-policy-unavailable')


def test_a_flavor_gets_novas_vgpus_until_they_run_out(cloud):
    for _ in range(2):
        server = cloud.must_boot('vgpu')
        assert cloud.held(server)['smt1_pci_0000_84_00_0'] == {'VGPU': 1}
    assert_says(cloud.refusal('vgpu'), 'no-capacity')


def test_an_aggregate_ratio_is_a_hard_limit(cloud):
    # 16 shared CPUs, 8 for each guest; the host's own ratio is 4.
    with cloud.aggregate_metadata('smt', cpu_allocation_ratio='1.0'):
        cloud.must_boot('large', zone='smt')
        cloud.must_boot('large', zone='smt')
        assert cloud.refusal('small', zone='smt') == NO_CAPACITY


@pytest.mark.smoke
def test_a_rack_cap_counts_hosts_of_one_rack_together(cloud):
    hints = {'group': cloud.group('soft-affinity')}
    hints['different_failure_domain'] = 'true'
    with cloud.aggregate_metadata('rack2', failure_domain='rack1'):
        cloud.submit('small', zone='plain', hints=hints, count=2)
        placed = per_host(cloud.settle())
        fault = cloud.refusal('small', zone='plain', hints=hints)
    assert placed['plain1'] + placed['plain2'] == placed['plain3'] == 1
    assert_says(fault, 'failure-domain-full')


def test_a_refused_multi_create_keeps_nothing(cloud):
    hints = {'group': cloud.group('soft-anti-affinity')}
    hints['max_per_failure_domain'] = '2'
    cloud.submit('small', zone='plain', hints=hints, count=7)
    servers = cloud.settle()
    assert len(servers) == 7
    assert not active(servers)
    assert_says(cloud.fault(servers[0]), 'failure-domain-full')
    cloud.assert_no_leak()


def test_a_bad_hint(cloud):
    hints = {'group': cloud.group('soft-anti-affinity')}
    hints['max_per_failure_domain'] = 'two'
    assert_says(cloud.refusal('small', hints=hints), 'invalid-hint')


def test_a_full_anti_affinity_group(cloud):
    hints = {'group': cloud.group('anti-affinity')}
    cloud.must_boot('small', zone='smt', hints=hints)
    fault = cloud.refusal('small', zone='smt', hints=hints)
    assert_says(fault, 'anti-affinity-full')


def test_report_mode_logs_what_it_lets_through(cloud):
    log = layout.LOGS / 'nova-scheduler.log'
    cloud.must_boot('small', zone='legacy')
    with cloud.scheduler_with('[nova_sched_ext]\nmode = report'):
        server = cloud.must_boot('pinned', zone='legacy')
    (line,) = (
        line
        for line in log.read_text().splitlines()
        if 'Report mode:' in line and server.id in line
    )
    assert 'legacy1 (pinned-floating-conflict)' in line
