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


def assert_mended_by(plan, code, name):
    (finding,) = findings(plan)
    assert (finding.code, finding.facts) == (code, {'filter': name})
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
    ],
)
def test_aggregate(key, name):
    plan = plan_with()
    plan.aggregate('special', 'host', **{key: '2'})
    assert_mended_by(plan, 'aggregate-filter-off', name)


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
