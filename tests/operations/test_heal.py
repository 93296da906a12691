"""``heal`` against real Placement, alone and racing another writer."""

import dataclasses

import pytest

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from tests import clouds
from tests.clouds import command
from tests.clouds import uuid_of

GUEST = uuid_of('guest')
MOVE = model.Migration(uuid_of('move'), 'migration', 'migrating')


def heal(*options):
    outcome = command('heal', '--format', 'json', *options)
    statuses = {c['server']: c['status'] for c in outcome.json['changes']}
    return outcome.status, statuses, outcome.json['projects']


def record(site, uuid):
    return placement.Client(site.placement).get(f'/allocations/{uuid}', '1.38')


def held(site, uuid):
    """Amounts by provider name, without the memory that all guests hold."""
    name_of = {p.uuid: p.name for p in site.cloud.providers}
    return {
        name_of[provider]: {
            name: n for name, n in amounts.items() if name != 'MEMORY_MB'
        }
        for provider, amounts in placement.amounts(record(site, uuid)).items()
    }


def allocate(site, uuid, **by_name):
    uuid_by_name = {p.name: p.uuid for p in site.cloud.providers}
    response = site.placement.put(
        f'/allocations/{uuid}',
        {
            'allocations': {
                uuid_by_name[name]: {'resources': amounts}
                for name, amounts in by_name.items()
            },
            'project_id': 'project',
            'user_id': 'user',
            'consumer_type': 'INSTANCE',
            'consumer_generation': record(site, uuid).get(
                'consumer_generation'
            ),
        },
        version='1.38',
    )
    assert response.status_code == 204, response.text


def one_guest():
    plan = clouds.Plan()
    plan.modern('host')
    plan.modern('other')
    plan.guest('guest', 'host', {'VCPU': 2}, pins=(0, 1))
    return plan


def once(action):
    pending = [action]
    return lambda url: pending and pending.pop()()


def test_plan_then_apply_then_nothing():
    plan = clouds.Plan()
    plan.host('host', '0-5', '6-7', smt=True)
    plan.host('legacy', smt=True)
    gpu = plan.device('host', '_gpu', 'OWNER_NOVA')
    isolate = {'specs': clouds.ISOLATE, 'pins': (0, 2)}
    moved = plan.guest(
        'moved',
        'host',
        {'VCPU': 2, 'DISK_GB': 7},
        devices={gpu: {'VGPU': 1}},
        project_id='a',
        **isolate,
    )
    mixed = plan.guest('mixed', 'host', {'VCPU': 2}, pins=(4,), project_id='a')
    raised = plan.guest(
        'raised', 'legacy', {'VCPU': 2}, emulator=(4,), **isolate
    )
    plan.guest('fine', 'host')
    with plan.running() as site:
        before = record(site, moved)
        assert heal() == (
            0,
            dict.fromkeys([moved, mixed, raised], 'planned'),
            {'a': {'VCPU': -3, 'PCPU': 5}, 'project': {'VCPU': 4, 'PCPU': 0}},
        )
        assert '| a       |   -3 |   +5 |    +2 |' in command('heal').out
        assert record(site, moved) == before
        assert heal('--apply')[0] == 0
        assert held(site, moved) == {
            'host': {'PCPU': 4, 'DISK_GB': 7},
            gpu: {'VGPU': 1},
        }
        assert held(site, mixed) == {'host': {'VCPU': 1, 'PCPU': 1}}
        assert held(site, raised) == {'legacy': {'VCPU': 6}}
        for kept in ('project_id', 'user_id', 'consumer_type'):
            assert record(site, moved)[kept] == before[kept]
        assert heal('--apply') == (0, {}, {})


def test_busy_and_unfitting_guests_are_reported():
    plan = clouds.Plan()
    plan.host('host', '0-6', '7')
    wrong = {'holds': {'VCPU': 1}, 'vcpus': 1}
    busy = [
        plan.guest('new', 'host', pins=(0,), vm_state='building', **wrong),
        plan.guest('moving', 'host', pins=(1,), migration=MOVE, **wrong),
        plan.guest('resized', 'host', pins=(2,), vm_state='resized', **wrong),
        plan.guest('bare', 'host', {}, pins=(3,), vcpus=1),
    ]
    plan.modern('full')
    plan.guest('hog', 'full', {'PCPU': 3}, pins=(0, 1))
    first, second = sorted(
        plan.guest(f'rival{cpu}', 'full', pins=(cpu,), **wrong)
        for cpu in (2, 3)
    )
    with plan.running() as site:
        assert heal()[0] == 3
        assert heal('--apply')[:2] == (
            1,
            {
                **dict.fromkeys(busy, 'skipped'),
                first: 'done',
                second: 'no-room',
            },
        )
        assert held(site, second) == {'full': {'VCPU': 1}}
        assert held(site, busy[1]) == {'host': {'VCPU': 1}}


def race(rival):
    """Heal, with a rival that writes between heal's read and its write."""
    with (
        one_guest().running() as site,
        clouds.before_writes(site, once(lambda: rival(site))),
    ):
        status, statuses, _ = heal('--apply')
        return status, statuses[GUEST], held(site, GUEST)


def replace_guest(site, **fields):
    (guest,) = site.cloud.guests
    site.databases.remove_guest(guest)
    site.databases.add_guests([dataclasses.replace(guest, **fields)])


def test_concurrent_change_is_kept():
    def rival(site):
        allocate(site, GUEST, host={'VCPU': 2, 'DISK_GB': 9})

    assert race(rival) == (0, 'done', {'host': {'PCPU': 2, 'DISK_GB': 9}})


def test_consumer_type_is_kept():
    with one_guest().running() as site:
        allocate(site, GUEST, host={'VCPU': 2})
        assert heal('--apply')[1] == {GUEST: 'done'}
        assert record(site, GUEST)['consumer_type'] == 'INSTANCE'


def test_guest_deleted_meanwhile_is_not_brought_back():
    def rival(site):
        site.databases.remove_guest(site.cloud.guests[0])
        allocate(site, GUEST)

    assert race(rival) == (3, 'skipped', {})


def test_move_begun_meanwhile_keeps_its_claim():
    def rival(site):
        replace_guest(site, migration=MOVE, task_state='resize_prep')
        allocate(site, GUEST, other={'PCPU': 2})

    assert race(rival) == (3, 'skipped', {'other': {'PCPU': 2}})


def test_host_converted_meanwhile():
    plan = clouds.Plan()
    plan.host('host', smt=True)
    plan.guest('guest', 'host', {'VCPU': 2}, pins=(0, 2), specs=clouds.ISOLATE)

    def reshape():
        client = placement.Client(site.placement)
        path = f'/resource_providers/{plan.hosts["host"].uuid}/inventories'
        body = client.get(path)
        body['inventories']['PCPU'] = {'total': 8}
        client.put(path, body)
        allocate(site, GUEST, host={'PCPU': 2})

    with plan.running() as site, clouds.before_writes(site, once(reshape)):
        assert heal('--apply')[1] == {GUEST: 'done'}
        assert held(site, GUEST) == {'host': {'PCPU': 4}}


def test_room_taken_meanwhile():
    def rival(site):
        allocate(site, uuid_of('newcomer'), host={'PCPU': 3})

    assert race(rival) == (1, 'no-room', {'host': {'VCPU': 2}})


def test_move_that_defeats_the_generation_is_reported():
    def begin_move():
        replace_guest(site, migration=MOVE, task_state='resize_prep')
        allocate(site, MOVE.uuid, host={'VCPU': 2})
        allocate(site, GUEST)
        allocate(site, GUEST, other={'PCPU': 2})

    with one_guest().running() as site:
        # Start from a consumer that Placement itself made.
        allocate(site, GUEST)
        allocate(site, GUEST, host={'VCPU': 2})
        with clouds.before_writes(site, once(begin_move)):
            outcome = command('heal', '--apply', '--format', 'json')
    (change,) = outcome.json['changes']
    assert (outcome.status, change['status']) == (1, 'failed')
    assert MOVE.uuid in change['reason']


def test_interrupted_run_is_finished_by_the_next():
    plan = one_guest()
    plan.guest('second', 'host', {'VCPU': 2}, pins=(2, 3))
    writes = []

    def interrupt(url):
        writes.append(url)
        if len(writes) == 2:
            raise KeyboardInterrupt

    def pools():
        return sorted(
            pool for g in plan.guests for pool in held(site, g.uuid)['host']
        )

    with plan.running() as site, clouds.before_writes(site, interrupt):
        assert command('heal', '--apply').status == 130
        assert pools() == ['PCPU', 'VCPU']
        assert heal('--apply')[0] == 0
        assert pools() == ['PCPU', 'PCPU']


@pytest.mark.parametrize(
    'options, words',
    [
        ({}, None),
        ({'quota': {'count_usage_from_placement': True}}, 'cores change'),
        (
            {'quota': {'driver': 'nova.quota.UnifiedLimitsDriver'}},
            'class:PCPU',
        ),
    ],
)
def test_quota_note(options, words):
    plan = one_guest()
    plan.options.update(options)
    with plan.running():
        note = command('heal', '--format', 'json').json['quota_note']
    assert words in note if words else note is None
