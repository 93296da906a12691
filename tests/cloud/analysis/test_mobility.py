"""The moves that nova refuses around its scheduler."""

import dataclasses

import pytest

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility
from tests import clouds

ACTIONS = ('live-migrate', 'migrate', 'evacuate')
ALIASES = [
    '{"name": "nic", "live_migratable": "yes"}',
    {'name': 'gpu', 'vendor_id': '10de'},
]
TPM = {'hw:tpm_version': '2.0'}
MOVE = model.Migration('uuid', 'live-migration', 'running')


def code(refusal):
    assert refusal is None or mobility.describe(refusal).endswith('.')
    return refusal and refusal.code


def cloud_with(source=(), destination=(), guest=(), mdev=False, **options):
    plan = clouds.Plan(pci={'alias': ALIASES}, **options)
    for name, fields in ('a', source), ('b', destination):
        plan.modern(name)
        plan.hosts[name] = dataclasses.replace(
            plan.hosts[name], **dict(fields)
        )
    gpu = plan.device('a', '_pci_0000_81_00_0')
    held = {gpu: {'VGPU': 1}} if mdev else {}
    plan.guest('vm', 'a', devices=held, **dict(guest))
    return index.Index(plan.cloud())


@pytest.mark.parametrize(
    ('given', 'live', 'cold', 'evacuated'),
    [
        ({}, None, None, None),
        ({'vm_state': 'stopped'}, 'guest-state', None, None),
        ({'vm_state': 'paused'}, None, 'guest-state', 'guest-state'),
        ({'vm_state': 'error'}, 'guest-state', 'guest-state', None),
        ({'vm_state': 'suspended'}, *['guest-state'] * 3),
        ({'vm_state': 'shelved_offloaded'}, *['no-host'] * 3),
        ({'task_state': 'rebooting'}, 'guest-busy', 'guest-busy', None),
        ({'migration': MOVE}, None, None, None),
        ({'accelerated_ports': True}, *['accelerated-port'] * 3),
        (
            {'specs': {'accel:device_profile': 'p'}},
            *['device-profile'] * 2,
            None,
        ),
        ({'specs': TPM}, 'vtpm', None, 'vtpm'),
        (
            {'image_properties': {'hw_tpm_version': '2.0'}},
            'vtpm',
            None,
            'vtpm',
        ),
        (
            {'specs': {**TPM, 'hw:tpm_secret_security': 'host'}},
            None,
            None,
            'vtpm',
        ),
        (
            {'specs': {'hw:mem_encryption': 'True'}},
            'memory-encryption',
            None,
            None,
        ),
        ({'specs': {'hw:mem_encryption': 'false'}}, None, None, None),
        ({'specs': {'pci_passthrough:alias': 'nic:2'}}, None, None, None),
        (
            {'specs': {'pci_passthrough:alias': 'nic:1, gpu:1'}},
            'pci-alias',
            None,
            None,
        ),
        (
            {'specs': {'pci_passthrough:alias': 'unknown:1'}},
            'pci-alias',
            None,
            None,
        ),
    ],
)
def test_guests(given, live, cold, evacuated):
    cloud = cloud_with(guest=given)
    (guest,) = cloud.cloud.guests
    assert [
        code(mobility.why_not_movable(cloud, guest, action))
        for action in ACTIONS
    ] == [live, cold, evacuated]


@pytest.mark.parametrize(
    ('source', 'live', 'cold', 'evacuated'),
    [
        ({'up': False}, 'source-down', 'source-down', None),
        ({'disabled': True}, None, None, None),
        ({'hypervisor_type': 'ironic'}, *['bare-metal'] * 3),
        ({'hypervisor_version': 6002000}, 'mdev-hypervisor', None, None),
        ({'hypervisor_version': 8001000}, None, None, None),
    ],
)
def test_sources_of_a_vgpu_guest(source, live, cold, evacuated):
    cloud = cloud_with(source, mdev=True)
    (guest,) = cloud.cloud.guests
    assert [
        code(mobility.why_not_movable(cloud, guest, action))
        for action in ACTIONS
    ] == [live, cold, evacuated]


@pytest.mark.parametrize(
    ('destination', 'skip', 'live', 'cold'),
    [
        ({'hypervisor_version': 9000000}, False, None, None),
        ({'hypervisor_version': 7000000}, False, 'older-hypervisor', None),
        ({'hypervisor_version': 7000000}, True, None, None),
        ({'hypervisor_type': 'zvm'}, True, 'other-hypervisor', None),
        ({'cell': 'far'}, False, 'other-cell', 'other-cell'),
    ],
)
def test_destinations(destination, skip, live, cold):
    workarounds = {'skip_hypervisor_version_check_on_lm': skip}
    cloud = cloud_with(destination=destination, workarounds=workarounds)
    assert [
        code(
            mobility.why_not_to(
                cloud, *cloud.cloud.guests, *cloud.hosts, action
            )
        )
        for action in ACTIONS
    ] == [live, cold, cold]
