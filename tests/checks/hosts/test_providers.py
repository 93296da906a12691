"""Where nova and Placement disagree, and the remedies followed."""

import dataclasses
import shlex

from nova import context
from nova.cmd import manage

from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import db
from nova_sched_ext.cloud import model
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests import clouds
from tests.checks.hosts import test_advice
from tests.clouds import uuid_of


def findings(cloud=None):
    results = runner.run(cloud or db.read())
    return {f.code: f for result in results for f in result.findings}


def follow(site, finding):
    """Send what ``openstack resource provider`` would."""
    for command in finding.facts['commands']:
        _, _, _, action, *names, uuid = shlex.split(command)
        url = f'/resource_providers/{uuid}'
        if action == 'delete':
            assert site.placement.delete(url).ok
        else:
            body = {'name': names[0].removeprefix('--name=')}
            assert site.placement.put(url, body).ok


def report(site, provider):
    """What nova-compute does each minute. Returns whether it could."""
    body = {'uuid': provider.uuid, 'name': provider.name}
    if not site.placement.post('/resource_providers', body).ok:
        return False
    admin = context.get_admin_context()
    site.placement.get_provider_tree_and_ensure_root(admin, provider.uuid)
    inventories = {n: vars(i) for n, i in provider.inventories.items()}
    site.placement.set_inventory_for_provider(
        admin, provider.uuid, inventories
    )
    return True


def test_provider_under_an_old_uuid():
    plan = clouds.Plan()
    plan.guest('vm', plan.modern('back'))
    plan.device('back', '_pci_0000_81_00_0', 'OWNER_NOVA')
    uuid = uuid_of('reinstalled')
    plan.hosts['back'] = dataclasses.replace(plan.hosts['back'], uuid=uuid)
    new = dataclasses.replace(plan.providers['back'], uuid=uuid)
    with plan.running() as site:
        (old,) = findings().values()
        assert (old.code, old.subject) == ('provider-has-old-uuid', 'back')
        assert not report(site, new)
        follow(site, old)
        assert 'provider-missing' in findings()
        assert report(site, new)
        (command,) = findings()['cpus-undercounted'].facts['commands']
        test_advice.follow(site, command)
        follow(site, findings()['provider-without-host'])
        assert findings() == {}


def test_host_in_no_cell():
    plan = clouds.Plan()
    plan.modern('new')
    unmapped = frozenset({'new'})
    cloud = dataclasses.replace(plan.cloud(), unmapped_hosts=unmapped)
    with services.running(cloud):
        (finding,) = findings(cloud).values()
        assert (finding.code, finding.subject) == ('host-not-mapped', 'new')
        assert 'discover_hosts --by-service' in finding.remedy
        manage.CellV2Commands().discover_hosts(by_service=True)
        assert findings() == {}


def test_a_cell_that_is_down_leaves_no_provider_without_a_host():
    plan = clouds.Plan()
    plan.modern('far')
    gaps = (model.Gap('cell', 'cell2'),)
    cloud = dataclasses.replace(plan.cloud(), hosts=(), gaps=gaps)
    assert set(findings(cloud)) == {'cell-down'}


def test_aggregate_that_is_not_mirrored():
    plan = clouds.Plan()
    plan.aggregate('az', plan.modern('a'), plan.modern('b'))
    plan.change_provider('b', aggregates=frozenset())
    with plan.running() as site:
        (finding,) = findings().values()
        assert (finding.subject, finding.facts['hosts']) == ('az', ['b'])
        assert 'placement sync_aggregates' in finding.remedy
        assert manage.PlacementCommands().sync_aggregates() == 0
        assert findings() == {}

        admin, other = context.get_admin_context(), uuid_of('other')
        site.placement.aggregate_add_host(admin, other, host_name='a')
        assert findings() == {}


def test_host_that_is_in_an_aggregate_only_in_placement():
    plan = clouds.Plan()
    plan.aggregate('az', plan.modern('a'), plan.modern('b'))
    plan.aggregates[0] = dataclasses.replace(plan.aggregates[0], hosts=('a',))
    with plan.running() as site:
        (finding,) = findings().values()
        assert finding.facts == {'hosts': ['b'], 'only_in': 'placement'}
        url = f'/resource_providers/{plan.hosts["b"].uuid}/aggregates'
        assert site.placement.put(url, [], version='1.1').ok
        assert findings() == {}


def test_disk_pool_without_its_key():
    plan = clouds.Plan()
    for name, used in ('a', 900), ('b', 100):
        plan.hosts[name] = dataclasses.replace(
            plan.hosts[plan.modern(name, disk_gb=2000)],
            disk_gb_used=used,
            disk_available_least_gb=950,
        )
    (finding,) = findings(plan.cloud()).values()
    assert finding.code == 'disk-pool-undeclared'
    (command,) = finding.facts['commands']
    words = shlex.split(command)
    key, value = words[words.index('--property') + 1].split('=')
    plan.aggregate(value, *finding.facts['hosts'], **{key: value})
    assert findings(plan.cloud()) == {}


def test_list_of_tenants_that_the_request_filter_cannot_read():
    def hosts_of_two_boots():
        with plan.running() as site:
            flavor, player = plan.flavors[0], conductor.Conductor(site)
            boots = (model.Guest(uuid_of(p), p, flavor, p) for p in 'pq')
            return {
                task.selections[0].service_host
                for guest in boots
                for task in player.schedule_boot([guest])
            }

    plan = clouds.Plan(
        scheduler={'limit_tenants_to_placement_aggregate': True}
    )
    plan.flavor('f', {})
    plan.modern('public', memory_mb=1 << 20)
    plan.aggregate('physics', plan.modern('own'), filter_tenant_id='p, q')
    (finding,) = findings(plan.cloud()).values()
    assert finding.code == 'tenant-list-ignored'
    assert 'public' in hosts_of_two_boots()
    metadata = plan.aggregates[0].metadata
    for command in finding.facts['commands']:
        _, _, action, *properties, _ = shlex.split(command)
        for _, key, *value in (each.split('=') for each in properties):
            if action == 'set':
                (metadata[key],) = value
            else:
                del metadata[key]
    assert findings(plan.cloud()) == {}
    assert hosts_of_two_boots() == {'own'}


def test_ironic_nodes_cause_no_finding():
    plan = clouds.Plan(nova_sched_ext={'build_failure_memory': 0})
    plan.aggregate('az', plan.modern('kvm'), availability_zone='az')
    none = {f'resources:{n}': '0' for n in ('VCPU', 'MEMORY_MB', 'DISK_GB')}
    plan.flavor('metal', {**none, 'resources:CUSTOM_METAL': '1'})
    group = plan.group('apart')
    for node, service in ('n1', 'one'), ('n2', 'one'), ('n3', 'two'):
        uuid = uuid_of(node)
        plan.hosts[node] = model.Host(
            uuid, service, node, 0, 0, 0, hypervisor_type='ironic'
        )
        plan.providers[node] = model.Provider(
            uuid,
            node,
            uuid,
            traits=frozenset({'COMPUTE_NODE', 'OWNER_NOVA'}),
            inventories={'CUSTOM_METAL': model.Inventory(1, reserved=1)},
        )
        # The guest of n2 still names the service that had the node before.
        owner = 'two' if node == 'n2' else service
        plan.guests.append(
            model.Guest(
                uuid_of(f'on-{node}'),
                node,
                plan.flavors[0],
                host=owner,
                node=node,
                group=group,
                allocations={uuid: {'CUSTOM_METAL': 1}},
            )
        )
    plan.aggregates.append(model.Aggregate(uuid_of('bm'), 'bm', ('one',)))
    assert findings(plan.cloud()) == {}
