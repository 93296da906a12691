"""Findings about hosts, and their remedies followed."""

import argparse
import dataclasses
import shlex
import types

from nova import context
from nova import exception
from nova import objects
from nova.cmd import manage
from nova.compute import provider_tree
from nova.compute import resource_tracker
import pytest

from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import db
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from tests import clouds
from tests.clouds import uuid_of


def found(cloud, *codes):
    return [
        finding
        for result in runner.run(cloud)
        for finding in result.findings
        if finding.code in codes
    ]


def follow(site, command):
    """Send what ``openstack resource provider allocation`` would."""
    parser = argparse.ArgumentParser()
    parser.add_argument('action')
    parser.add_argument('uuid')
    for name in ('--project-id', '--user-id'):
        parser.add_argument(name)
    for name in ('--allocation', '--provider'):
        parser.add_argument(name, action='append')
    words = shlex.split(command)
    args = parser.parse_args(words[words.index('allocation') + 1 :])
    url = f'/allocations/{args.uuid}'
    if args.action == 'delete':
        assert site.placement.delete(url).ok
        return
    body = placement.Client(site.placement).get(url, '1.28')
    if args.action == 'unset':
        for uuid in args.provider:
            del body['allocations'][uuid]
    else:
        body.update(project_id=args.project_id, user_id=args.user_id)
        body.setdefault('consumer_generation', None)
        body['allocations'] = {}
        for text in args.allocation:
            amounts = dict(pair.split('=') for pair in text.split(','))
            uuid = amounts.pop('rp')
            body['allocations'][uuid] = {
                'resources': {name: int(n) for name, n in amounts.items()}
            }
    response = site.placement.put(url, body, version='1.28')
    assert response.ok, response.text


def heal_allocations(site, uuid):
    admin = context.get_admin_context()
    mapping = objects.InstanceMapping.get_by_instance_uuid(admin, uuid)
    with context.target_cell(admin, mapping.cell_mapping) as cell:
        instance = objects.Instance.get_by_uuid(cell, uuid)
        manage.PlacementCommands()._heal_allocations_for_instance(
            cell,
            instance,
            {},
            print,
            site.placement,
            False,
            False,
            None,
            False,
        )


def test_lost_allocations_come_back():
    plan = clouds.Plan()
    plan.host('legacy')
    plan.modern('split')
    gpu = plan.device('split', '_pci_0000_81_00_0', 'OWNER_NOVA')
    vgpu = {'resources:VGPU': '1'}
    nova_can = {
        plan.guest('floating', 'split', {}),
        plan.guest('pinned', 'split', {}, pins=(0, 1)),
    }
    by_hand = {
        plan.guest('old', 'legacy', {}, pins=(0, 1), project_id="a 'b'; c"),
        plan.guest(
            'half', 'split', {}, specs=vgpu, devices={gpu: {'VGPU': 1}}
        ),
    }
    with_devices = {
        plan.guest('vgpu', 'split', {}, specs=vgpu),
        plan.guest('accel', 'split', {}, specs={'accel:device_profile': 'p'}),
    }
    with plan.running() as site:
        lost = {f.subject: f for f in found(db.read(), 'cpus-undercounted')}
        assert set(lost) == nova_can | by_hand | with_devices
        for uuid, finding in lost.items():
            assert ('heal_allocations' in finding.remedy) == (uuid in nova_can)
            assert ('each device' in finding.remedy) == (uuid in with_devices)
            if uuid in nova_can:
                heal_allocations(site, uuid)
            else:
                with pytest.raises(exception.NovaException):
                    heal_allocations(site, uuid)
                follow(site, *finding.facts['commands'])
        after = db.read()
        assert not found(after, 'cpus-undercounted')
        record = site.placement.get(f'/allocations/{uuid_of("old")}', '1.28')
        assert record.json()['project_id'] == "a 'b'; c"
    (half,) = (guest for guest in after.guests if guest.name == 'half')
    assert half.allocations == {
        plan.hosts['split'].uuid: {'VCPU': 2, 'MEMORY_MB': 512},
        plan.providers[gpu].uuid: {'VGPU': 1},
    }


def leaky():
    plan = clouds.Plan()
    for name in ('home', 'former'):
        plan.modern(name)
    plan.modern('dead', up=False)
    cpus = {'VCPU': 2}
    plan.guest('strayed', 'home', devices={'former': cpus})
    plan.guest('evacuated', 'home', devices={'dead': cpus})
    plan.guest(
        'busy', 'home', devices={'former': cpus}, task_state='rebuilding'
    )
    leak = {uuid_of('leak'): {plan.hosts['former'].uuid: {'VCPU': 14}}}
    return dataclasses.replace(plan.cloud(), other_allocations=leak)


def test_releasing_leaks_ends_the_overdraft():
    with clouds.services.running(leaky()) as site:
        before = db.read()
        (over,) = found(before, 'over-capacity')
        assert (over.subject, over.facts['used']) == ('former', 18)
        leaks = found(before, 'leaked-allocation')
        assert {f.subject for f in leaks} == {
            uuid_of('leak'),
            uuid_of('strayed'),
        }
        for finding in leaks:
            follow(site, *finding.facts['commands'])
        after = db.read()
    assert not found(
        after, 'over-capacity', 'leaked-allocation', 'cpus-undercounted'
    )


def test_leaks_beside_the_hosts_and_a_doubled_share_are_released():
    plan = clouds.Plan()
    for name in ('home', 'deleted'):
        plan.modern(name)
    plan.aggregate('storage', 'home')
    for name, holds in (('pool', 'DISK_GB'), ('segment', 'IPV4_ADDRESS')):
        plan.providers[name] = model.Provider(
            uuid_of(name),
            name,
            uuid_of(name),
            traits=frozenset({'MISC_SHARES_VIA_AGGREGATE'}),
            inventories={holds: model.Inventory(100)},
            aggregates=frozenset({uuid_of('storage')}),
        )
    disk, twice = {'pool': {'DISK_GB': 1}}, {'VCPU': 4, 'MEMORY_MB': 1024}
    plan.guest('sound', 'home', devices=disk)
    plan.guest('strayed', 'home', devices={'deleted': {'VCPU': 2}})
    plan.guest('doubled', 'home', {}, devices={**disk, 'home': twice})
    plan.guest(
        'generous',
        'home',
        {},
        specs={'resources:MEMORY_MB': '1024'},
        devices={'home': twice},
    )
    gone = plan.hosts.pop('deleted').uuid
    others = {
        uuid_of('disk'): {uuid_of('pool'): {'DISK_GB': 5}},
        uuid_of('orphan'): {gone: {'VCPU': 1}},
        uuid_of('port'): {uuid_of('segment'): {'IPV4_ADDRESS': 1}},
    }
    cloud = dataclasses.replace(plan.cloud(), other_allocations=others)
    with clouds.services.running(cloud) as site:
        leaks = found(db.read(), 'leaked-allocation')
        assert {f.subject for f in leaks} == set(
            map(uuid_of, ('strayed', 'doubled', 'disk', 'orphan'))
        )
        for finding in leaks:
            follow(site, *finding.facts['commands'])
        after = db.read()
    assert not found(after, 'leaked-allocation', 'cpus-undercounted')
    held = {guest.name: guest.allocations for guest in after.guests}
    assert held['doubled'] == held['sound']


def test_guests_of_a_cell_that_is_down_are_no_leaks():
    cloud = dataclasses.replace(leaky(), gaps=(model.Gap('cell', 'far'),))
    assert not found(cloud, 'leaked-allocation')


@pytest.mark.parametrize(
    'reserved_mb, guests, exhausted',
    [(512, 3, False), (512, 4, True), (6656, 3, False), (6656, 4, True)],
)
def test_small_pages(reserved_mb, guests, exhausted):
    plan = clouds.Plan()
    plan.modern('host', memory_mb=8192, huge_pages_1g=6)
    inventories = plan.providers['host'].inventories
    memory = model.Inventory(8192, reserved_mb)
    plan.change_provider(
        'host', inventories={**inventories, 'MEMORY_MB': memory}
    )
    for number in range(guests + 1):
        plan.guest(f'guest{number}', 'host')
    on_huge_pages = model.GuestCell(
        0, 512, frozenset({0, 1}), pagesize_kb=1 << 20
    )
    plan.guests[0] = dataclasses.replace(
        plan.guests[0], numa_cells=(on_huge_pages,)
    )
    assert bool(found(plan.cloud(), 'small-pages-exhausted')) == exhausted


@pytest.mark.parametrize('cells, short', [((0, 1), []), ((1, 1), [1])])
def test_small_pages_of_one_cell(cells, short):
    plan = clouds.Plan()
    plan.modern('host', memory_mb=8192, numa_nodes=2, huge_pages_1g=2)
    for number, cell in enumerate(cells):
        plan.guest(f'guest{number}', 'host')
        plan.guests[-1] = dataclasses.replace(
            plan.guests[-1],
            flavor=model.Flavor('bound', 2, 1536),
            numa_cells=(model.GuestCell(cell, 1536, frozenset({0, 1})),),
        )
    exhausted = found(plan.cloud(), 'small-pages-exhausted')
    assert [finding.facts['numa_cell'] for finding in exhausted] == short


@pytest.mark.parametrize('reserved', [0, 1])
def test_huge_pages(reserved):
    plan = clouds.Plan()
    plan.modern('host')
    (cell,) = plan.hosts['host'].numa_cells
    pool = model.Pages(2048, total=4, used=4, reserved=reserved)
    plan.hosts['host'] = dataclasses.replace(
        plan.hosts['host'],
        numa_cells=(dataclasses.replace(cell, pages=(*cell.pages, pool)),),
    )
    assert len(found(plan.cloud(), 'huge-pages-exhausted')) == reserved


def test_legacy_host_names_what_is_reserved_and_what_is_spare():
    plan = clouds.Plan()
    plan.host('old', smt=True)
    inventories = plan.providers['old'].inventories
    vcpu = dataclasses.replace(inventories['VCPU'], reserved=2)
    plan.change_provider('old', inventories={**inventories, 'VCPU': vcpu})
    plan.guest('db', 'old', {'VCPU': 2}, pins=(0, 1))
    plan.guest('web', 'old')
    wide = plan.guest('wide', 'old', vcpus=6, project_id='shop')
    (finding,) = found(plan.cloud(), 'legacy-host')
    assert finding.facts == {
        'cpu_dedicated_set': '0-1',
        'cpu_shared_set': '4-7',
        'must_move': [wide],
        'must_release': [],
        'moving': [],
        'reserved_host_cpus': 2,
        'spare_pcpus': 0,
    }
    assert f'First move wide ({wide}, project shop).' in finding.message
    assert 'leave 2-3 to the host' in finding.message
    assert 'fill that cpu_dedicated_set' in finding.message
    assert 'reserved_host_cpus' in finding.remedy


def test_provider_yaml_is_named_where_nova_may_stamp_the_trait():
    plan = clouds.Plan()
    plan.modern('host')
    name = plan.device('host', '_0000:84:00.0', 'OWNER_CYBORG', cyborg=True)
    device, root = plan.providers[name], plan.providers['host']
    tree = provider_tree.ProviderTree()
    tree.new_root(root.name, root.uuid)
    tree.new_child(name, root.uuid, device.uuid)
    tree.add_traits(name, *device.traits)
    tracker = types.SimpleNamespace(
        _get_providers_to_update=lambda *_: [tree.data(name)]
    )
    resource_tracker.ResourceTracker._merge_provider_configs(
        tracker, {name: {'__source_file': 'provider.yaml'}}, tree
    )
    if 'OWNER_NOVA' not in tree.data(name).traits:
        pytest.skip('this nova stamps nothing')
    plan.change_provider(name, traits=frozenset(tree.data(name).traits))
    plan.device('host', '_pci_0000_81_00_0', 'OWNER_NOVA', 'OWNER_CYBORG')
    assert {
        finding.subject: 'provider.yaml' in finding.remedy
        for finding in found(plan.cloud(), 'owner-conflict')
    } == {name: True, 'host_pci_0000_81_00_0': False}
