"""Each finding, planted in nova's databases and Placement and read back."""

import dataclasses
from unittest import mock

import pytest

from nova_sched_ext.checks import base
from nova_sched_ext.checks import config as config_check
from nova_sched_ext.checks import runner
from nova_sched_ext.checks.scheduler import weighing
from nova_sched_ext.cloud import db
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.db import config
from nova_sched_ext.policy import multipliers
from nova_sched_ext.scheduler.hook import wrappers
from tests import clouds
from tests.clouds import uuid_of


def findings(cloud):
    return [f for result in runner.run(cloud) for f in result.findings]


def codes(cloud):
    return sorted(f.code for f in findings(cloud))


@pytest.fixture(scope='module')
def cloud():
    return clouds.faulty().read()


@pytest.fixture(scope='module')
def found(cloud):
    return {(f.code, f.subject): f for f in findings(cloud)}


def ids(*names):
    return {uuid_of(name) for name in names}


EXPECTED = {
    'legacy-host': {
        'legacy-empty',
        'legacy-full',
        'legacy-mixed',
        'legacy-pinned',
    },
    'pinned-floating-conflict': {'legacy-full', 'legacy-mixed'},
    'cpu-pinned-twice': {'twice'},
    'pinned-holds-vcpu': ids('fallback'),
    'cpus-undercounted': ids('isolated', 'emulator', 'unallocated'),
    'smt-forbidden': ids('isolated'),
    'smt-required': ids('wants-smt', 'by-image'),
    'smt-trait-mismatch': {'half-cores'},
    'flavor-stranded': {'big-isolate', 'legacy-only', 'torn'},
    'flavor-invalid': {
        'bad-cap',
        'bad-value',
        'both-ways',
        'no-policy',
        'torn',
        'unequal',
    },
    'flavor-misspelt': {'shouted', 'spaced', 'thread', 'threads'},
    'flavor-uses-compute-smt': {'alias', 'torn'},
    'server-uses-compute-smt': ids('aliased', 'by-image'),
    'owner-missing': {'gpu_0000:84:00.0', 'gpu_mystery'},
    'owner-conflict': {'gpu_both', 'gpu_mistagged'},
    'pci-address-shared': {'gpu'},
    'mdev-class-shared': {'gpu'},
    'wrong-owner': ids('took-cyborgs', 'took-novas'),
    'overcommit-limit': {'over'},
    'invalid-ratio': {'junk'},
    'invalid-hint': ids('junk-hint'),
    'group-over-cap': ids('capped', 'hard', 'stuck'),
    'group-crowded': ids('soft'),
    # A trait group without resources, and a legacy host without the fallback.
    'flavor-fits-nowhere': {'alias', 'legacy-only'},
    'zone-lopsided': {'nova'},
    'host-starved': {'starved'},
}


def test_healthy_cloud_is_clean():
    assert findings(clouds.healthy().read()) == []


def test_empty_cloud_is_clean():
    assert findings(clouds.Plan().read()) == []


@pytest.mark.parametrize('code', EXPECTED)
def test_fault_is_found_where_it_was_planted(found, code):
    assert {s for c, s in found if c == code} == EXPECTED[code]


def test_nothing_else_is_found(found):
    assert {code for code, _ in found} == set(EXPECTED)


@pytest.mark.parametrize(
    'host, dedicated, shared, must_move',
    [
        ('legacy-empty', None, '0-7', []),
        ('legacy-pinned', '0-7', None, []),
        ('legacy-mixed', '0-3', '4-7', []),
        ('legacy-full', '0-5', '6-7', [uuid_of('wide')]),
    ],
)
def test_proposed_cpu_sets(found, host, dedicated, shared, must_move):
    facts = found['legacy-host', host].facts
    assert facts['cpu_dedicated_set'] == dedicated
    assert facts['cpu_shared_set'] == shared
    assert facts['must_move'] == must_move


def test_facts(found):
    def facts(code, subject):
        return found[code, subject].facts

    assert facts('cpus-undercounted', uuid_of('isolated'))['due'] == {
        'VCPU': 4
    }
    assert facts('cpu-pinned-twice', 'twice')['cpus'] == '1'
    assert facts('flavor-stranded', 'big-isolate') == {'when': 'enforcing'}
    assert facts('flavor-stranded', 'legacy-only') == {'when': 'converted'}
    assert facts('flavor-misspelt', 'threads')['meant'] == (
        'hw:cpu_thread_policy'
    )
    assert facts('overcommit-limit', 'over')['limit'] == 4
    unallocated = found['cpus-undercounted', uuid_of('unallocated')]
    assert 'heal_allocations' in unallocated.remedy


@pytest.mark.parametrize(
    'code, group, loss, after, moves, mended',
    [
        ('group-over-cap', 'capped', 3, 1, 2, True),
        ('group-over-cap', 'hard', 2, 1, 1, True),
        ('group-over-cap', 'stuck', 2, 2, 0, False),
        ('group-crowded', 'soft', 3, 1, 2, True),
    ],
)
def test_migrations_are_few(found, code, group, loss, after, moves, mended):
    facts = found[code, uuid_of(group)].facts
    assert (facts['worst_loss'], facts['worst_loss_after']) == (loss, after)
    assert (len(facts['migrations']), facts['mended']) == (moves, mended)


def test_migrations_mend_the_groups(cloud, found):
    moved = {
        move['server']: move['destination']
        for finding in found.values()
        for move in finding.facts.get('migrations', ())
    }
    guests = tuple(
        dataclasses.replace(g, host=moved[g.uuid], node=moved[g.uuid])
        if g.uuid in moved
        else g
        for g in cloud.guests
    )
    after = findings(dataclasses.replace(cloud, guests=guests))
    assert {f.subject for f in after if f.kind == 'group'} == ids('stuck')


def test_no_migration_to_a_host_that_cannot_take_the_guest():
    plan = clouds.Plan(
        filter_scheduler={
            'enabled_filters': [
                'ComputeFilter',
                'CPUAccountingFilter',
                'OvercommitFilter',
                'AggregateMultiTenancyIsolation',
                'AggregateInstanceExtraSpecsFilter',
            ]
        }
    )
    plan.modern('home')
    plan.modern('disabled', disabled=True)
    plan.modern('down', up=False)
    plan.modern('other-cell', cell='cell2')
    plan.modern('small', memory_mb=900)
    plan.modern('threaded', smt=True)
    plan.host('floating-only', shared='0-7')
    plan.guest('floats', plan.host('legacy'))
    plan.aggregate('theirs', plan.modern('private'), filter_tenant_id='x')
    plan.aggregate('tight', plan.modern('capped'), ram_allocation_ratio='1e-3')
    plan.aggregate('far', plan.modern('elsewhere'), availability_zone='far')
    plan.aggregate('fast', plan.modern('ssd'), disk='ssd')
    for name in sorted(plan.hosts.keys() - {'ssd'}):
        plan.aggregate(f'slow-{name}', name, disk='hdd')
    group = plan.group('group')
    specs = {**clouds.ISOLATE, 'aggregate_instance_extra_specs:disk': 'hdd'}
    for name, pins in (('one', (0, 1)), ('two', (2, 3))):
        plan.guest(
            name, 'home', pins=pins, specs=specs, group=group, zone='nova'
        )
    assert codes(plan.read()) == ['legacy-host', 'server-filter-off']
    plan.aggregate('slow', plan.modern('free'), disk='hdd')
    (crowded,) = (f for f in findings(plan.read()) if f.kind == 'group')
    assert [m['destination'] for m in crowded.facts['migrations']] == ['free']


def test_default_zone_is_one_zone_however_a_host_is_in_it():
    plan = clouds.Plan(DEFAULT={'default_availability_zone': 'home'})
    plan.aggregate(
        'rack', plan.modern('a'), plan.modern('b'), failure_domain='r'
    )
    plan.aggregate('zone', 'a', availability_zone='home')
    fields = {
        'group': plan.group('g'),
        'hints': {'max_per_failure_domain': ('1',)},
    }
    for host in 'ab':
        plan.guest(f'on-{host}', host, **fields)
    assert codes(plan.read()) == ['group-over-cap']


def small(**options):
    plan = clouds.Plan(**options)
    plan.modern('host')
    return plan


MULTIPLIER = 'multiplier-defeats-spreading'


@pytest.mark.parametrize(
    'section, name, value, expected',
    [
        (
            'workarounds',
            'disable_fallback_pcpu_query',
            False,
            ['vcpu-fallback-unneeded'],
        ),
        (
            'filter_scheduler',
            'enabled_filters',
            ['ComputeFilter'],
            ['plugin-not-enabled'],
        ),
        (
            'filter_scheduler',
            'host_subset_size',
            3,
            ['host-subset-defeats-spreading'],
        ),
        ('filter_scheduler', 'ram_weight_multiplier', 10, [MULTIPLIER]),
        ('filter_scheduler', 'ram_weight_multiplier', -10, []),
        ('filter_scheduler', weighing.FAILURES, 1000, [MULTIPLIER]),
        ('filter_scheduler', weighing.FAILURES, 0, []),
        ('nova_sched_ext', weighing.LOAD, -1000, []),
        ('nova_sched_ext', weighing.LOAD, 0, []),
        ('nova_sched_ext', weighing.LOAD, 100, [MULTIPLIER]),
        ('filter_scheduler', 'pci_weight_multiplier', 10000, []),
        ('filter_scheduler', 'pci_weight_multiplier', 100, [MULTIPLIER]),
        ('nova_sched_ext', weighing.GROUP, 1000, [MULTIPLIER]),
        ('nova_sched_ext', 'smt_trait', 'CUSTOM_HT', ['smt-trait-unknown']),
    ],
)
def test_options(section, name, value, expected):
    assert codes(small(**{section: {name: value}}).read()) == expected


def test_a_cloud_without_dedicated_cpus_need_not_turn_the_fallback_off():
    plan = clouds.Plan(workarounds={})
    plan.host('fake', numa_nodes=0)
    assert codes(plan.cloud()) == []


def test_multiplier_in_an_aggregate():
    plan = small()
    plan.aggregate('loud', 'host', cpu_weight_multiplier='50')
    plan.aggregate('no-opinion', 'host', load_spread_weight_multiplier='0')
    (finding,) = findings(plan.read())
    assert (finding.code, finding.facts) == (
        MULTIPLIER,
        {'aggregate': 'loud'},
    )


def test_default_multipliers_are_novas():
    known = small().read().options['filter_scheduler']
    for name, default in (
        multipliers.NOVA_DEFAULTS | weighing.DEFAULTS
    ).items():
        assert known.get(name, default) == default


def test_old_placement():
    with (
        small().running(),
        mock.patch('placement.microversion.max_version_string') as highest,
    ):
        highest.return_value = '1.9'
        assert codes(db.read()) == ['placement-too-old']


def test_config_findings_are_included(tmp_path):
    path = tmp_path / 'nova.conf'
    path.write_text('[DEFAULT]\ncpu_shared_set = 0-3\n')
    with (
        mock.patch.object(config, '_loaded_paths', lambda: [str(path)]),
        small().running(),
    ):
        reader = db.Reader(check_files=config_check.check_files)
        (finding,) = findings(reader.read())
    assert finding.code == 'option-in-wrong-section'
    assert finding.subject == f'{path}:2'


def with_alias(**options):
    plan = small(**options)
    plan.flavor('alias', {'trait:COMPUTE_SMT': 'forbidden'})
    return {f.code: f.severity for f in findings(plan.read())}


def test_alias_fails_without_the_hook():
    alias = 'flavor-uses-compute-smt'
    assert with_alias() == {alias: 'warning'}
    assert with_alias(nova_sched_ext={'placement_hook': False}) == {
        alias: 'failure'
    }
    stock = {'available_filters': ['nova.scheduler.filters.all_filters']}
    assert with_alias(filter_scheduler=stock) == {alias: 'failure'}
    with mock.patch.object(
        wrappers._TARGETS[0].owner, wrappers._TARGETS[0].name, None
    ):
        assert with_alias() == {alias: 'failure', 'hook-mismatch': 'warning'}


def test_untagged_provider_fails_when_it_serves_nobody():
    plan = small(nova_sched_ext={'unowned_providers': 'refuse'})
    plan.device('host', '_pci_0000_81_00_0')
    (finding,) = findings(plan.read())
    assert (finding.code, finding.severity) == ('owner-missing', 'failure')


def test_broken_checks_hide_no_other(cloud, tmp_path, monkeypatch):
    info = tmp_path / 'other-1.dist-info'
    info.mkdir()
    (info / 'METADATA').write_text('Name: other\nVersion: 1\n')
    (info / 'entry_points.txt').write_text(
        f'[{runner.NAMESPACE}]\n'
        f'gone = no_such_module:Check\n'
        f'odd = os:path\n'
        f'raises = {__name__}:Raises\n'
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(
        runner.extension.ExtensionManager, 'ENTRY_POINT_CACHE', {}
    )
    results = {r.name: r.findings for r in runner.run(cloud)}
    for name in ('gone', 'odd', 'raises'):
        assert [f.code for f in results.pop(name)] == ['check-broken']
    assert {f.code for fs in results.values() for f in fs} == set(EXPECTED)


class Raises(base.Check):
    def run(self, cloud):
        raise KeyError('boom')


def test_junk_option_in_a_cloud_file_is_named():
    junk = model.Cloud(options={'filter_scheduler': {'host_subset_size': 'x'}})
    (finding,) = findings(junk)
    assert finding.code == 'check-broken'
    assert 'host_subset_size' in finding.message
