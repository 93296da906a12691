"""Resource classes that nova's mediated devices share with Cyborg's."""

import uuid

import pytest

from nova_sched_ext import model
from nova_sched_ext.policy import ownership

RANDOM = '0d3a7c1e-5b2f-4c8a-9e61-7f40b2d9a513'
OTHER = '6c1f0e9b-2a47-4d35-8b70-c95e1a3f7d28'
CYBORGS = str(uuid.uuid3(uuid.NAMESPACE_DNS, 'host_0000:84:00.0'))


def device(*traits, offers='VGPU'):
    return model.ProviderFacts(False, traits, [offers])


@pytest.mark.parametrize(
    ('tree', 'shared'),
    [
        ({RANDOM: device('OWNER_NOVA'), OTHER: device('OWNER_CYBORG')}, True),
        ({RANDOM: device(), CYBORGS: device()}, True),
        ({RANDOM: device(), OTHER: device()}, False),
        ({CYBORGS: device(), OTHER: device('OWNER_CYBORG')}, False),
        ({RANDOM: device(offers='CUSTOM_A'), CYBORGS: device()}, False),
        (
            {RANDOM: device('COMPUTE_MANAGED_PCI_DEVICE'), CYBORGS: device()},
            False,
        ),
    ],
)
def test_needs_both_owners_and_one_class(tree, shared):
    assert ownership.shared_mdev_classes(tree) == (
        {'VGPU'} if shared else set()
    )


def test_better_evidence_wins():
    tree = {RANDOM: device(), OTHER: device()}
    known = {OTHER: model.Owner.CYBORG}
    assert ownership.shared_mdev_classes(tree, known) == {'VGPU'}
