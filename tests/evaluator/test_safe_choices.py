"""What a plan does where a cloud's records are odd, or were not all read."""

from dataclasses import replace

import pytest

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from tests import clouds
from tests.cloud import api_view


@pytest.fixture
def plan():
    plan = clouds.Plan()
    for name in 'ab':
        plan.modern(name)
    return plan


@pytest.fixture
def drained(tmp_path):
    """Where the only guest of host ``a`` goes, or why it stays."""

    def drained(cloud):
        file.save(cloud, path := tmp_path / 'cloud.yaml')
        done = clouds.command(
            'plan', 'drain', 'a', '--snapshot', path, '-f', 'json'
        )
        assert done.status == (3 if done.json['unplaced'] else 0), done.err
        (outcome,) = (
            *(move['destination'] for move in done.json['moves']),
            *(guest['code'] for guest in done.json['unplaced']),
        )
        return outcome

    return drained


def add_traits(plan, host, *traits):
    plan.change_provider(host, traits=plan.providers[host].traits | {*traits})


def test_a_guest_without_an_allocation_fills_its_host(plan, drained):
    plan.guest('vm', 'a')
    assert drained(plan.cloud()) == 'b'
    for number in range(4):
        plan.guest(f'unseen{number}', 'b', {}, vcpus=4)
    assert drained(plan.cloud()) == 'provider-full'


def test_a_guest_goes_to_the_zone_that_binds_it(plan, drained):
    plan.modern('c')
    plan.aggregate('west', 'a', 'b', availability_zone='west')
    plan.aggregate('east', 'c', availability_zone='east')
    plan.guest('vm', 'a', zone='east')
    assert drained(plan.cloud()) == 'c'


def test_a_host_in_no_cell_takes_no_guest(plan, drained):
    plan.guest('vm', 'a')
    cloud = replace(plan.cloud(), unmapped_hosts=frozenset('b'))
    assert drained(cloud) == 'host-not-mapped'


def test_an_upgrade_to_nova_34_leaves_the_older_hosts_usable(plan, drained):
    plan.guest('vm', 'a')
    add_traits(plan, 'a', 'OWNER_NOVA')
    plan.change_provider(
        'b', traits=plan.providers['b'].traits - {'OWNER_NOVA'}
    )
    assert drained(api_view.of(plan.cloud())) == 'b'


@pytest.mark.parametrize(
    ('image', 'trait', 'metadata', 'outcome'),
    [
        (model.Image(), 'COMPUTE_VOLUME_EXTEND', {'owner': 'x'}, 'b'),
        (model.Image(), 'CUSTOM_LICENSED', {}, 'not-judged'),
        (model.Image(), 'COMPUTE_NODE', {'os_type': 'linux'}, 'not-judged'),
        (model.Image(min_ram_mb=0), 'CUSTOM_LICENSED', {}, 'b'),
    ],
)
def test_an_unread_image_needs_a_host_like_its_own(
    plan, drained, image, trait, metadata, outcome
):
    plan.guest('vm', 'a', volume_backed=True, image=image)
    add_traits(plan, 'a', trait)
    plan.aggregate('other', 'b', **metadata)
    assert drained(api_view.of(plan.cloud())) == outcome


def test_the_apis_assume_the_prefilter_for_virtual_hardware(plan, drained):
    plan.guest('vm', 'a', image_properties={'hw_vif_model': 'e1000'})
    assert drained(api_view.of(plan.cloud())) == 'b'
    add_traits(plan, 'a', 'COMPUTE_NET_VIF_MODEL_E1000')
    assert drained(api_view.of(plan.cloud())) == 'trait-required'


def test_bandwidth_in_a_tunnel_needs_a_provider_for_tunnels(plan, drained):
    bandwidth, tunnel = (
        'NET_BW_EGR_KILOBIT_PER_SEC',
        'CUSTOM_NETWORK_TUNNEL_PROVIDER',
    )
    held = {
        plan.device('a', ':tunnel', tunnel, holds=bandwidth): {bandwidth: 1}
    }
    plan.guest('vm', 'a', devices=held)
    plan.device('b', ':bridge', 'CUSTOM_PHYSNET_PUBLIC', holds=bandwidth)
    assert drained(plan.cloud()) != 'b'
    plan.device('b', ':tunnel', tunnel, holds=bandwidth)
    assert drained(plan.cloud()) == 'b'
