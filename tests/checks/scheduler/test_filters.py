"""What the options leave unenforced, outvoted or unseen."""

import dataclasses
import re

import pytest

from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.scheduler import filters
from nova_sched_ext.checks.scheduler import setup
from nova_sched_ext.cloud import index
from tests import clouds

BOTH_WEIGHERS = [classes.NOVA_ALL_WEIGHERS, classes.OUR_ALL_WEIGHERS]


def plan_with(**options):
    bare = {'enabled_filters': ['ComputeFilter', 'CPUAccountingFilter']}
    plan = clouds.Plan(filter_scheduler={**bare, **options})
    plan.modern('host')
    return plan


def findings(plan):
    cloud = index.Index(plan.cloud())
    return [*filters.FilterCheck().run(cloud), *setup.SetupCheck().run(cloud)]


def assert_mended_by(plan, code, name, **facts):
    (finding,) = findings(plan)
    assert (finding.code, finding.facts) == (code, {'filter': name, **facts})
    assert name in finding.remedy
    assert name in classes.filters().nova | classes.filters().ours
    plan.options['filter_scheduler']['enabled_filters'].append(name)
    assert findings(plan) == []


@pytest.mark.parametrize(
    'specs, name',
    [
        (clouds.PINNED, 'NUMATopologyFilter'),
        ({'resources:PCPU': '2'}, 'NUMATopologyFilter'),
        ({'hw:mem_page_size': 'large'}, 'NUMATopologyFilter'),
        ({'hw:numa_nodes': '2'}, 'NUMATopologyFilter'),
        ({'pci_passthrough:alias': 'a:1'}, 'PciPassthroughFilter'),
        ({'capabilities:cpu_info:arch': 'x'}, 'ComputeCapabilitiesFilter'),
        ({'hw:maxphysaddr_bits': '42'}, 'ComputeCapabilitiesFilter'),
        ({'disk': 'ssd'}, 'AggregateInstanceExtraSpecsFilter'),
        (
            {'aggregate_instance_extra_specs:a': 'b'},
            'AggregateInstanceExtraSpecsFilter',
        ),
        ({'spread:max_per_failure_domain': '1'}, 'SpreadConstraintFilter'),
    ],
)
def test_flavor(specs, name):
    plan = plan_with()
    plan.aggregate('fast', 'host', disk='ssd')
    plan.flavor('plain', {'hw:cpu_policy': 'shared', 'tier': 'gold'})
    plan.flavor('special', specs)
    assert_mended_by(plan, 'flavor-filter-off', name)


@pytest.mark.parametrize(
    'key, name',
    [
        ('filter_tenant_id2', 'AggregateMultiTenancyIsolation'),
        ('instance_type', 'AggregateTypeAffinityFilter'),
        ('max_instances_per_host', 'AggregateNumInstancesFilter'),
        ('cpu_allocation_ratio', 'OvercommitFilter'),
        ('os_distro', 'AggregateImagePropertiesIsolation'),
    ],
)
def test_aggregate(key, name):
    plan = plan_with()
    plan.aggregate('special', 'host', **{key: '2'})
    assert_mended_by(plan, 'aggregate-filter-off', name)


def test_an_image_property_that_flavors_match_needs_no_image_filter():
    plan = plan_with()
    plan.aggregate('licensed', 'host', os_type='windows')
    plan.flavor('windows', {'os_type': 'windows'})
    plan.guest('desktop', 'host')
    (flavor,) = plan.flavors
    plan.guests[0] = dataclasses.replace(plan.guests[0], flavor=flavor)
    assert_mended_by(
        plan, 'flavor-filter-off', 'AggregateInstanceExtraSpecsFilter'
    )


@pytest.mark.parametrize(
    'field, asked, name',
    [
        ('image_properties', {'hw_numa_nodes': '1'}, 'NUMATopologyFilter'),
        (
            'image_properties',
            {'architecture': 'x86_64'},
            'ImagePropertiesFilter',
        ),
        ('specs', {'pci_passthrough:alias': 'a:1'}, 'PciPassthroughFilter'),
        ('hints', {'different_host': ('a',)}, 'DifferentHostFilter'),
        ('hints', {'same_host': ('a',)}, 'SameHostFilter'),
        ('hints', {'query': ('[]',)}, 'JsonFilter'),
        (
            'hints',
            {'max_per_failure_domain': ('1',)},
            'SpreadConstraintFilter',
        ),
    ],
)
def test_server(field, asked, name):
    plan = plan_with()
    plan.guest('plain', 'host', image_properties={'hw_disk_bus': 'scsi'})
    plan.guest('junk', 'host', image_properties={'hw_cpu_policy': 'x'})
    uuid = plan.guest('special', 'host', **{field: asked})
    assert f'special ({uuid}' in findings(plan)[0].message
    assert_mended_by(plan, 'server-filter-off', name, servers=[uuid])


@pytest.mark.parametrize(
    'option, value, name',
    [
        ('isolated_hosts', ['host'], 'IsolatedHostsFilter'),
        ('max_instances_per_host', '10', 'NumInstancesFilter'),
        ('max_io_ops_per_host', 0, 'IoOpsFilter'),
    ],
)
def test_option(option, value, name):
    defaults = {'max_instances_per_host': 50, 'isolated_images': []}
    plan = plan_with(**{**defaults, option: value})
    assert_mended_by(plan, 'option-filter-off', name)


def test_required_aggregates_need_the_tenant_prefilter():
    plan = plan_with()
    plan.options['scheduler'] = {
        'placement_aggregate_required_for_tenants': True
    }
    (finding,) = findings(plan)
    plan.options['scheduler'][finding.facts['filter']] = True
    assert findings(plan) == []


def test_host_that_is_down():
    plan = plan_with(enabled_filters=['CPUAccountingFilter'])
    assert findings(plan) == []
    plan.modern('dead', up=False)
    assert_mended_by(plan, 'option-filter-off', 'ComputeFilter')


def test_isolated_aggregate():
    plan = plan_with()
    plan.aggregate('windows', 'host', **{'trait:CUSTOM_LICENSED': 'required'})
    (finding,) = findings(plan)
    plan.options['scheduler'] = {finding.facts['filter']: True}
    assert findings(plan) == []


@pytest.mark.parametrize(
    'policy, name',
    [
        ('affinity', 'ServerGroupAffinityFilter'),
        ('anti-affinity', 'ServerGroupAntiAffinityFilter'),
    ],
)
def test_group(policy, name):
    plan = plan_with()
    plan.group('group', policy)
    assert_mended_by(plan, 'group-filter-off', name)


def test_soft_group():
    plan = plan_with(weight_classes=[classes.OUR_ALL_WEIGHERS])
    plan.group('group', 'soft-affinity')
    assert [f.code for f in findings(plan)] == ['group-filter-off']
    plan.options['filter_scheduler']['weight_classes'] = BOTH_WEIGHERS
    assert findings(plan) == []


def test_soft_group_beside_chosen_weighers_gets_only_its_own():
    chosen = ['nova.scheduler.weights.ram.RAMWeigher']
    plan = plan_with(weight_classes=chosen)
    plan.group('group', 'soft-affinity')
    (finding,) = findings(plan)
    chosen.append(finding.remedy.split()[1])
    assert chosen[1].endswith('.ServerGroupSoftAffinityWeigher')
    assert findings(plan) == []


def test_each_gpu_counts_against_placements_limit():
    plan = plan_with()
    plan.modern('off', disabled=True)
    for host in ('host', 'off'):
        for number in range(3):
            plan.device(host, f'_gpu{number}')
    plan.options['scheduler'] = {'max_placement_results': 2}
    (finding,) = findings(plan)
    assert finding.facts == {'limit': 2, 'candidates': 3}
    plan.options['scheduler'] = {'max_placement_results': 3}
    assert findings(plan) == []


def test_hosts_that_no_request_shares_do_not_add_up():
    plan = plan_with()
    plan.host('pinned', dedicated='0-7')
    plan.host('floating', shared='0-7')
    plan.options['scheduler'] = {'max_placement_results': 2}
    assert findings(plan) == []


def test_each_choice_of_gpus_counts_as_in_placement():
    plan = plan_with()
    plan.modern('twin')
    for host in plan.hosts:
        for number in range(3):
            plan.device(host, f'_gpu{number}', 'OWNER_NOVA')
    specs = {'resources1:VGPU': '1', 'resources2:VGPU': '1'}
    plan.flavor('pair', {**specs, 'group_policy': 'isolate'})
    with plan.running() as site:
        answer = site.placement.get(
            '/allocation_candidates?resources=VCPU:2&resources1=VGPU:1'
            '&resources2=VGPU:1&group_policy=isolate',
            '1.36',
        )
    count = len(answer.json()['allocation_requests'])
    plan.options['scheduler'] = {'max_placement_results': count - 1}
    (finding,) = findings(plan)
    assert (finding.facts['flavor'], finding.facts['candidates']) == (
        'pair',
        count,
    )
    plan.options['scheduler'] = {'max_placement_results': count}
    assert findings(plan) == []


def test_both_remedies_for_an_outvoted_weigher_draw_no_finding():
    plan = plan_with(weight_classes=BOTH_WEIGHERS, io_ops_weight_multiplier=-3)
    (finding,) = findings(plan)
    assert (finding.code, finding.subject) == (
        'weigher-outvoted',
        'IoOpsWeigher',
    )
    settings = re.findall(r'\[(\w+)\] (\w+) = (-?\d+)', finding.remedy)
    assert len(settings) == 2
    given = plan.options
    for section, name, value in settings:
        changed = {**given.get(section, {}), name: value}
        plan.options = {**given, section: changed}
        assert findings(plan) == []


@pytest.mark.parametrize(
    'ours, starved',
    [
        ({}, False),
        ({'build_failure_memory': 0}, True),
        ({'mode': 'report'}, True),
    ],
)
def test_host_starves_only_without_the_failure_memory(ours, starved):
    plan = plan_with(weight_classes=BOTH_WEIGHERS)
    plan.options['nova_sched_ext'] = ours
    plan.hosts['host'] = dataclasses.replace(
        plan.hosts['host'], failed_builds=1
    )
    assert [f.code for f in findings(plan)] == ['host-starved'] * starved
