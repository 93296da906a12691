"""The moves that nova refuses around its scheduler."""

import dataclasses
import json

from nova import context
from nova import exception
import pytest

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.scheduler import releases
from tests import clouds

ACTIONS = ('live-migrate', 'migrate', 'evacuate')
ALIASES = [
    '{"name": "nic", "live_migratable": "yes"}',
    {'name': 'gpu', 'vendor_id': '10de'},
]
TPM = {'hw:tpm_version': '2.0'}
NIC = {'pci_passthrough:alias': 'nic:1'}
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
        ({'power_state': 'shutdown'}, 'power-state', None, None),
        ({'launched': False}, *['never-launched'] * 3),
        ({'has_shares': True}, 'share', None, 'share'),
        (
            {'specs': NIC, 'pci_aliases': {'nic': False}},
            'pci-alias',
            None,
            None,
        ),
        ({'accelerated_ports': True}, *['accelerated-port'] * 3),
        (
            {'specs': {'accel:device_profile': 'p'}},
            *['device-profile'] * 2,
            None,
        ),
        ({'specs': TPM}, *['vtpm'] * 3),
        (
            {'specs': {**TPM, 'hw:tpm_secret_security': 'deployment'}},
            'vtpm',
            None,
            'vtpm',
        ),
        (
            {'image_properties': {'hw_tpm_version': '2.0'}},
            'vtpm',
            'vtpm',
            'vtpm',
        ),
        (
            {'specs': {**TPM, 'hw:tpm_secret_security': 'host'}},
            None,
            'vtpm',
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


def cpu(name, *features, vendor='Intel', arch='x86_64'):
    info = {'arch': arch, 'vendor': vendor, 'model': name}
    return {'cpu_info': json.dumps({**info, 'features': features})}


NEW = cpu('Skylake', 'avx2', 'avx512f')
OLD = cpu('Haswell', 'avx2')
AMD = cpu('EPYC', 'avx2', 'avx512f', vendor='AMD')
ARM = cpu('Neoverse', 'asimd', vendor='ARM', arch='aarch64')


def live_verdict(cloud):
    move = cloud, cloud.cloud.guests[0], *cloud.hosts, 'live-migrate'
    return code(mobility.why_not_to(*move)) or mobility.doubt(*move)


@pytest.mark.parametrize(
    ('source', 'destination', 'named', 'expected'),
    [
        (NEW, cpu('Skylake', 'avx512f', 'avx2'), None, None),
        (NEW, OLD, None, 'cpu-lacks-features'),
        (OLD, NEW, None, 'cpu-model'),
        (NEW, AMD, None, 'other-cpu'),
        (NEW, ARM, 'qemu64', 'other-cpu'),
        (ARM, cpu('A72', arch='aarch64'), None, 'cpu-model'),
        (NEW, OLD, 'Haswell', None),
        (NEW, OLD, 'Nehalem', 'cpu-model'),
        (NEW, AMD, 'Nehalem', 'cpu-unproven'),
        (NEW, AMD, 'qemu64', None),
        (NEW, {'cpu_info': '?'}, None, 'cpu-model'),
        ({'cpu_info': '[]'}, {'cpu_info': ''}, None, None),
    ],
)
def test_cpus(source, destination, named, expected):
    guest = {'cpu': named and model.GuestCPU(named)}
    assert live_verdict(cloud_with(source, destination, guest)) == expected


def test_a_running_guest_proves_that_a_cpu_provides_its_model():
    cloud = cloud_with(NEW, AMD, {'cpu': model.GuestCPU('Nehalem')}).cloud
    (guest,) = cloud.guests
    there = dataclasses.replace(guest, uuid='other', host='b', node='b')
    cloud = dataclasses.replace(cloud, guests=(guest, there))
    assert live_verdict(index.Index(cloud)) is None


def test_traits_show_that_a_host_gives_its_guests_an_older_model():
    cloud = cloud_with(NEW, OLD).cloud
    traits = frozenset({'HW_CPU_X86_SSE2', 'HW_CPU_X86_AVX2'})
    providers = [
        dataclasses.replace(p, traits=traits) for p in cloud.providers
    ]
    cloud = index.Index(dataclasses.replace(cloud, providers=providers))
    assert live_verdict(cloud) == 'cpu-model'
    (note,) = mobility.notes_on([(cloud.cloud.guests[0], 'cpu-model')])
    assert 'may refuse the live move of vm' in note


def test_what_depends_on_the_computes_versions_is_open_through_the_apis():
    specs = {**TPM, 'hw:tpm_secret_security': 'host'}
    cloud = cloud_with(guest={'has_shares': True, 'specs': specs}).cloud
    gaps = (model.Gap('host-topology', 'hosts'),)
    cloud = index.Index(dataclasses.replace(cloud, gaps=gaps))
    refusal = mobility.why_not_movable(cloud, *cloud.cloud.guests, 'migrate')
    assert (code(refusal), live_verdict(cloud)) == (
        'not-judged',
        'service-version',
    )


def test_a_ports_pci_device_is_a_doubt_on_every_move():
    cloud = cloud_with(guest={'pci_ports': True})
    move = cloud, *cloud.cloud.guests, *cloud.hosts
    assert {mobility.doubt(*move, a) for a in ACTIONS} == {'pci-port'}


def test_a_controllers_skip_cpu_compare_on_dest_counts_for_nothing():
    cloud = cloud_with(
        NEW, OLD, workarounds={'skip_cpu_compare_on_dest': True}
    )
    assert live_verdict(cloud) == 'cpu-model'
    read = dataclasses.replace(cloud.cloud, nova_version='34.0.0')
    assert live_verdict(index.Index(read)) == 'cpu-lacks-features'


@pytest.mark.core
def test_a_guest_leaves_an_overfull_host_only_if_placement_lets_it():
    plan = clouds.Plan()
    for number in range(5):
        uuid = plan.guest(f'vm{number}', plan.modern('a'), vcpus=4)
    with plan.running() as site:
        try:
            moved = site.placement.move_allocations(
                context.get_admin_context(), uuid, clouds.uuid_of('move')
            )
        except exception.AllocationMoveFailed:
            moved = False
    cloud = dataclasses.replace(
        plan.cloud(), nova_version=releases.installed()
    )
    for action in ACTIONS:
        refusal = mobility.why_not_movable(
            index.Index(cloud), cloud.guests[-1], action
        )
        assert code(refusal) == (None if moved else 'source-over-capacity')
