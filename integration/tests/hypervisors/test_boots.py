"""The CPUs that new guests get, as libvirt and the kernel report them."""

import pytest

from integration.hypervisors import hardware
from integration.tests.hypervisors.cloud import cpu_set

SETS = hardware.HOSTS['smt1'].options['compute']
DEDICATED = cpu_set(SETS['cpu_dedicated_set'])
SHARED = cpu_set(SETS['cpu_shared_set'])

pytestmark = pytest.mark.hosts('tiny1', 'smt1')


@pytest.mark.smoke
def test_the_plugin_keeps_floating_guests_off_a_pinned_cpu(cloud):
    cloud.boot_on('tiny1', 'pinned')
    cloud.assert_refused('small', 'tiny1')

    floating = cloud.must_boot('small')
    (pinned,) = cloud.boot_on('smt1', 'pinned')
    domains = cloud.domains('smt1')
    assert domains[floating.id].cpus == SHARED
    assert domains[pinned].cpus < DEDICATED
    assert (
        domains[pinned].threads[0].isdisjoint(domains[floating.id].threads[0])
    )
    cloud.assert_pins_hold()


@pytest.mark.smoke
def test_stock_nova_lets_a_floating_guest_onto_a_pinned_cpu(cloud, report):
    with cloud.stock_scheduler():
        pinned, floating = cloud.boot_on('tiny1', 'pinned', 'small')
    domains = cloud.domains('tiny1')
    (its,), (others,) = domains[pinned].threads, domains[floating].threads
    assert len(its) == 1
    assert its < others
    assert cloud.shared_cpus('tiny1') == domains[pinned].cpus
    assert ('pinned-floating-conflict', 'tiny1') in cloud.findings()
    report(
        f'Stock nova pinned a guest to CPU {min(its)}, and let another run '
        f'on CPUs {sorted(others)}'
    )


def test_a_legacy_host_takes_no_pinned_guest_beside_a_floating_one(cloud):
    cloud.boot_on('tiny1', 'small')
    cloud.assert_refused('pinned', 'tiny1')
    assert cloud.must_boot('pinned').compute_host == 'smt1'
    cloud.assert_pins_hold()


def test_placement_is_charged_for_every_cpu_that_a_guest_takes(cloud):
    server = cloud.attempt('emulator', 'tiny1')
    taken = cloud.domains('tiny1')[server.id].cpus
    assert cloud.held(server)['tiny1']['VCPU'] == len(taken) == 2
    cloud.assert_refused('pinned', 'tiny1')
    cloud.assert_pins_hold()


@pytest.mark.hosts('legacy1', 'plain1')
def test_a_thread_policy_chooses_the_host(cloud):
    isolated = cloud.must_boot('isolated')
    siblings = cloud.must_boot('siblings')
    assert isolated.compute_host == 'plain1'
    first, second = sorted(cloud.domains('legacy1')[siblings.id].cpus)
    assert second == first + 8
    cloud.assert_refused('isolated', 'legacy1')
    cloud.assert_pins_hold()
