"""``explain`` names the first thing that stops each host."""

import dataclasses
import json

import pytest

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import main
from nova_sched_ext.evaluator import declared_guests
from nova_sched_ext.filters import base as filter_base
from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler.rules import base as rule_base
from nova_sched_ext.simulator import launch
from nova_sched_ext.simulator.explain import explanation
from tests.simulator import running

CLOUD = """
aggregates: [{name: tight, metadata: {cpu_allocation_ratio: 0.25}}]
hosts:
- {name: good, count: 2, zone: z, rack: r1, traits: [CUSTOM_SSD]}
- {name: elsewhere, zone: y, traits: [CUSTOM_SSD], cell: far}
- {name: no-ssd, zone: z}
- {name: disabled, zone: z, traits: [CUSTOM_SSD], disabled: true}
- {name: down, zone: z, traits: [CUSTOM_SSD], up: false}
- {name: tiny, zone: z, traits: [CUSTOM_SSD], cores: 2}
- {name: no-ram, zone: z, traits: [CUSTOM_SSD], memory_mb: 1024}
- {name: pinned, zone: z, traits: [CUSTOM_SSD]}
- {name: tight, zone: z, traits: [CUSTOM_SSD], aggregates: [tight]}
- {name: pcpu, zone: z, traits: [CUSTOM_SSD], cpu_dedicated_set: 0-7}
flavors:
- {name: ssd, vcpus: 4, extra_specs: {"trait:CUSTOM_SSD": required}}
- {name: pin, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
- {name: huge, vcpus: 64}
groups: [{name: apart, policy: anti-affinity}]
guests:
- {flavor: pin, host: pinned}
- {name: member, flavor: ssd, host: good-1, group: apart, zone: z}
"""


@pytest.fixture
def explain(capsys, monkeypatch):
    """The command, with its worker's job done in this process."""

    def call(self, module, function, *arguments, **options):
        return explanation.explain(*arguments, running.quietly, **options)

    monkeypatch.setattr(launch.Simulator, '_call', call)

    def explain(path, *argv, as_json=True):
        argv = ['explain', '--snapshot', str(path), *argv]
        status = main.main([*argv, '--format', 'json'] if as_json else argv)
        out, err = capsys.readouterr()
        return status, json.loads(out) if as_json and out else out or err

    return explain


def stops(result):
    return {
        each['host']: each['stop'] and tuple(each['stop'].values())
        for each in result['hosts']
    }


def test_each_host_has_its_first_cause_with_numbers(explain, write):
    status, result = explain(write(CLOUD), '--flavor', 'ssd', '--zone', 'z')
    assert (status, result['fits']) == (0, True)
    found = stops(result)
    assert {host: stop and stop[:2] for host, stop in found.items()} == {
        'good-1': None,
        'good-2': None,
        'elsewhere': ('placement', 'aggregate-required'),
        'no-ssd': ('placement', 'trait-required'),
        'disabled': ('placement', 'host-disabled'),
        'down': ('ComputeFilter', 'host-down'),
        'tiny': ('placement', 'amount-not-allowed'),
        'no-ram': ('placement', 'provider-full'),
        'pinned': ('CPUAccountingFilter', 'pinned-floating-conflict'),
        'tight': ('OvercommitFilter', 'overcommit-limit'),
        'pcpu': ('placement', 'resource-missing'),
    }
    assert found['elsewhere'][2]['zone'] == 'z'
    assert found['no-ssd'][2] == {'trait': 'CUSTOM_SSD'}
    assert found['tight'][2]['limit'] == 2
    assert found['no-ram'][2] == {
        'resource': 'MEMORY_MB',
        'used': 0,
        'wanted': 1024,
        'capacity': 512,
    }
    # The empty legacy host is kept, since pinned guests may need it.
    assert [each['host'] for each in result['ranking']] == ['good-1', 'good-2']
    for each in result['ranking']:
        assert sum(each['shares'].values()) == pytest.approx(each['weight'])
    assert result['ranking'][0]['shares']['LoadSpreadWeigher'] == 1000


@pytest.mark.parametrize('hook', ['true', 'false'])
def test_group_and_hint(explain, write, hook):
    path = write(
        f'options: {{nova_sched_ext: {{placement_hook: {hook}}}}}{CLOUD}'
    )
    status, result = explain(
        path,
        *('--flavor', 'ssd', '--zone', 'z', '--group', 'apart'),
        *('--hint', 'max_per_failure_domain=1'),
    )
    found = stops(result)
    assert status == 3
    assert found['good-1'][1:] == (
        'anti-affinity-full',
        {'members': 1, 'limit': 1},
    )
    assert found['good-2'] == (
        'SpreadConstraintFilter',
        'failure-domain-full',
        {'domain': 'z/r1', 'members': 1, 'cap': 1},
    )


@pytest.mark.parametrize('filters', ['OvercommitFilter', 'ComputeFilter'])
def test_count_that_runs_out_of_room(explain, write, filters):
    path = write(f"""
        options: {{filter_scheduler: {{enabled_filters: {filters}}}}}
        hosts: [{{name: a, cores: 2}}]
        flavors: [{{name: f, vcpus: 2}}]
        """)
    assert explain(path, '--flavor', 'f', '--count', '4')[0] == 0
    status, result = explain(path, '--flavor', 'f', '--count', '5')
    assert (status, result['placed'], result['hosts'][0]['takes']) == (3, 4, 4)
    assert stops(result)['a'][1:] == (
        'provider-full',
        {'resource': 'VCPU', 'used': 8, 'wanted': 2, 'capacity': 8},
    )


def test_pinned_request_is_explained_by_the_pool_of_each_host(explain, write):
    path = write("""
        hosts:
        - {name: full, cpu_dedicated_set: 0-1, cpu_shared_set: 2-7}
        - {name: smt, threads_per_core: 2}
        - {name: split, cores: 2, numa_nodes: 2, cpu_dedicated_set: 0-1}
        flavors:
        - {name: f, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
        guests: [{flavor: f, host: full}]
        """)
    policy = 'hw_cpu_thread_policy=isolate'
    status, result = explain(path, '--flavor', 'f', '--image-property', policy)
    found = stops(result)
    assert (status, len(result['queries'])) == (3, 2)
    assert found['full'][:2] == ('placement', 'provider-full')
    assert found['full'][2]['resource'] == 'PCPU'
    assert found['smt'][:2] == ('placement', 'smt-forbidden')
    assert found['split'][1] == 'numa-no-fit'
    assert found['split'][2]['free_pcpus'] == [1, 1]


def test_ironic_nodes_and_shared_disk(explain, write):
    path = write("""
        snapshot:
          hosts:
          - &node
            uuid: &one 0a0a0a0a-0000-4000-8000-000000000001
            name: ironic
            node: one
            vcpus: 0
            memory_mb: 0
            disk_gb: 0
          - <<: *node
            uuid: &two 0a0a0a0a-0000-4000-8000-000000000002
            node: two
          providers:
          - uuid: *one
            root: *one
            name: one
            traits: [OWNER_NOVA]
            inventories: {CUSTOM_METAL: {total: 1, reserved: 1}}
          - uuid: *two
            root: *two
            name: two
            traits: [OWNER_NOVA]
            inventories: {CUSTOM_METAL: {total: 1}}
            aggregates: &storage [0a0a0a0a-0000-4000-8000-000000000004]
          - uuid: &nfs 0a0a0a0a-0000-4000-8000-000000000003
            root: *nfs
            name: nfs
            traits: [MISC_SHARES_VIA_AGGREGATE]
            inventories: {DISK_GB: {total: 5}}
            aggregates: *storage
        flavors:
        - name: metal
          vcpus: 1
          root_gb: 6
          extra_specs:
            resources:CUSTOM_METAL: 1
            resources:VCPU: 0
            resources:MEMORY_MB: 0
        """)
    status, result = explain(path, '--flavor', 'metal')
    one, two = (host['stop'] for host in result['hosts'])
    assert (status, one['code']) == (3, 'resource-missing')
    assert (two['facts']['provider'], two['facts']['capacity']) == ('nfs', 5)
    status, result = explain(path, '--flavor', 'metal', '--volume-backed')
    assert (status, result['ranking'][0]['node']) == (0, 'two')
    assert result['hosts'][0]['stop']['code'] == 'provider-full'


def test_a_named_host_cannot_use_its_shared_disk(explain, write):
    path = write("""
        snapshot:
          hosts:
          - uuid: &host 0a0a0a0a-0000-4000-8000-000000000001
            name: h
            node: h
            vcpus: 8
            memory_mb: 8192
            disk_gb: 0
          providers:
          - uuid: *host
            root: *host
            name: h
            traits: [OWNER_NOVA]
            inventories: {VCPU: {total: 8}, MEMORY_MB: {total: 8192}}
            aggregates: &storage [0a0a0a0a-0000-4000-8000-000000000002]
          - uuid: &nfs 0a0a0a0a-0000-4000-8000-000000000003
            root: *nfs
            name: nfs
            traits: [MISC_SHARES_VIA_AGGREGATE]
            inventories: {DISK_GB: {total: 50}}
            aggregates: *storage
        flavors: [{name: f, vcpus: 1, root_gb: 6}]
        """)
    assert explain(path, '--flavor', 'f')[0] == 0
    status, result = explain(path, '--flavor', 'f', '--host', 'h')
    assert (status, stops(result)['h'][1]) == (3, 'shared-pool-hidden')


@pytest.mark.parametrize(
    ('name', 'limit'),
    [('NumInstancesFilter', 2), ('AggregateNumInstancesFilter', 1)],
)
def test_a_filter_gives_its_limit_for_the_host(explain, write, name, limit):
    path = write(f"""
        options:
          filter_scheduler:
            enabled_filters: {name}
            max_instances_per_host: 2
        aggregates: [{{name: few, metadata: {{max_instances_per_host: 1}}}}]
        hosts: [{{name: h, aggregates: [few]}}]
        flavors: [{{name: f, vcpus: 1}}]
        guests: [{{flavor: f, host: h, count: 2}}]
        """)
    _, result = explain(path, '--flavor', 'f')
    facts = {'used': 2, 'limit': limit}
    assert stops(result) == {'h': (name, 'instance-limit', facts)}


def test_result_limit_and_report_mode(explain, write):
    path = write("""
        options:
          scheduler: {max_placement_results: 1}
          nova_sched_ext: {mode: report}
        hosts: [{name: h, count: 2, gpus: [{owner: cyborg}]}]
        flavors: [{name: f, vcpus: 1, extra_specs: {"resources:VGPU": 1}}]
        """)
    status, result = explain(path, '--flavor', 'f')
    fits, hidden = sorted(result['hosts'], key=lambda h: bool(h['stop']))
    assert (status, hidden['stop']['code']) == (0, 'result-limit')
    assert fits['reported']['code'] == 'wrong-owner'


def test_server_that_failed_or_is_moving(explain, write):
    with file.opened(write(CLOUD)) as given:
        cloud = declared_guests.settle(given, running.quietly).cloud
    pinned, member = cloud.guests
    source, destination = (host.uuid for host in cloud.hosts[:2])
    failed = model.Guest(
        '0a0a0a0a-0000-4000-8000-000000000001',
        'failed',
        cloud.flavors[2],
        vm_state='error',
    )
    moving = dataclasses.replace(
        member,
        task_state='migrating',
        # Enough to fill the destination, were it counted twice.
        allocations={destination: {'VCPU': 32}},
        migration=model.Migration(
            '0a0a0a0a-0000-4000-8000-000000000002',
            'live-migration',
            'running',
            'good-1',
            'good-2',
            {source: member.allocations[source]},
        ),
    )
    path = write('')
    file.save(
        dataclasses.replace(cloud, guests=(pinned, moving, failed)), path
    )

    status, result = explain(path, '--server', failed.uuid.upper())
    assert (status, result['action'], result['flavor']) == (3, 'boot', 'huge')
    assert stops(result)['good-2'][2]['wanted'] == 64

    status, result = explain(path, '--server', moving.uuid)
    assert status == 0, result
    found = stops(result)
    assert result['action'] == 'live-migrate'
    assert (found['good-1'][1], found['good-2']) == ('source-host', None)
    assert 'elsewhere' not in found

    status, result = explain(path, '--server', 'member', '--flavor', 'huge')
    assert (status, result['action']) == (3, 'resize')


def test_table(explain, write):
    status, text = explain(
        write(CLOUD), '--flavor', 'ssd', '--all-hosts', as_json=False
    )
    rows = [[cell.strip() for cell in r.split('|')] for r in text.split('\n')]
    assert status == 0
    assert ['no-ssd', 'placement', 'trait-required', 'trait=CUSTOM_SSD'] in [
        row[1:-1] for row in rows
    ]
    assert any(row[1:3] == ['LoadSpreadWeigher', '1000.00'] for row in rows)
    assert 'Fits (boot 1 x ssd, with nova_sched_ext): 3 of 11 hosts.' in text


@pytest.mark.parametrize(
    ('argv', 'cause'),
    [
        ('', 'Give --flavor or --server'),
        ('--flavor sdd', "--flavor: there is no flavor 'sdd'; did you mean"),
        ('--flavor ssd --zone x', "--zone: there is no zone 'x'"),
        ('--flavor ssd --group x', "--group: there is no server group 'x'"),
        ('--flavor ssd --count 0', '--count: expected 1 to'),
        ('--flavor ssd --image-property hw_cpu_policy=x', '--image-property'),
        ('--flavor ssd --host x', "--host: there is no host 'x'"),
        ('--flavor ssd --project web', '--project takes an ID'),
        ('--server x', "--server: there is no guest 'x'"),
        ('--server member --zone z', '--zone does not go with --server'),
    ],
)
def test_bad_question(explain, write, argv, cause):
    status, text = explain(write(CLOUD), *argv.split())
    assert status == 1
    assert cause in text


def test_unknown_is_not_a_verdict(explain, write):
    path = write(
        'snapshot: {gaps: [{kind: placement, name: placement}]}\n'
        'flavors: [{name: f, vcpus: 1}]'
    )
    status, text = explain(path, '--flavor', 'f')
    assert status == 1
    assert 'Placement cannot be read' in text


def test_server_shows_its_fault_and_group_and_only_its_zone(explain, write):
    with file.opened(write(CLOUD)) as given:
        cloud = declared_guests.settle(given, running.quietly).cloud
    name = 'a"b\\c | [red]\x1b[0m\n'
    (group,) = cloud.groups
    failed = model.Guest(
        '0a0a0a0a-0000-4000-8000-000000000001',
        name,
        cloud.flavors[0],
        vm_state='error',
        zone='z',
        group=group.uuid,
        fault=model.Fault(f'No host for {name}', '2026-01-02T03:04:05Z'),
    )
    path = write('')
    cloud = dataclasses.replace(
        cloud,
        guests=(*cloud.guests, failed),
        groups=(dataclasses.replace(group, name=name),),
        read_at='2026-01-03T00:00:00Z',
    )
    file.save(cloud, path)
    _, result = explain(path, '--server', failed.uuid)
    assert result['read_at'] == cloud.read_at
    assert result['server']['fault'] == vars(failed.fault)
    assert result['server']['group']['members'] == {'good-1': 1}
    assert (result['hosts_in_other_zones'], len(result['hosts'])) == (1, 10)
    _, text = explain(path, '--server', failed.uuid, as_json=False)
    shown = r'a"b\c | [red]\x1b[0m\n'
    assert f'Stored fault (2026-01-02T03:04:05Z): No host for {shown}' in text
    assert f'Group: {shown} ({group.uuid}), anti-affinity' in text
    assert 'elsewhere' not in text
    assert '\x1b' not in text


def test_disabled_cell(explain, write):
    path = write(f'disabled_cells: far{CLOUD}')
    status, result = explain(path, '--flavor', 'ssd', '--zone', 'y')
    assert status == 3
    assert stops(result)['elsewhere'][1:] == ('cell-disabled', {'cell': 'far'})


def test_host_on_which_the_spawn_would_fail(explain, write):
    path = write(running.SHARED_MDEV_CLASS)
    _, text = explain(path, '--flavor', 'accel', as_json=False)
    assert 'But the spawn would fail on mixed [mdev-class-shared].' in text
    _, result = explain(path, '--flavor', 'vgpu')
    assert [host['spawn_fails'] for host in result['hosts']] == [None]


def test_move_that_novas_api_refuses(explain, write):
    guests = 'guests: [{name: vm, flavor: accel, host: mixed}]'
    path = write(running.SHARED_MDEV_CLASS + guests)
    status, result = explain(path, '--server', 'vm')
    assert (status, result['error']) == (3, 'Forbidden with a device profile.')


class NotOnB(rule_base.Rule):
    filter_name = 'NotOnBFilter'
    codes = ('named-b',)

    def judge(self, host):
        return Refusal('named-b', {'why': 1}) if host.name == 'b' else None


class NotOnBFilter(filter_base.RuleFilter):
    rule = NotOnB


@pytest.mark.parametrize('hook', ['true', 'false'])
def test_another_packages_rule_is_named_by_its_code(explain, write, hook):
    path = write(f"""
        options:
          nova_sched_ext: {{placement_hook: {hook}}}
          filter_scheduler:
            available_filters: {__name__}.NotOnBFilter
            enabled_filters: NotOnBFilter
        hosts: [{{name: a}}, {{name: b}}]
        flavors: [{{name: f, vcpus: 1}}]
        """)
    allow = '--allow-class', f'{__name__}.NotOnBFilter'
    _, result = explain(path, '--flavor', 'f', *allow)
    assert stops(result) == {
        'a': None,
        'b': ('NotOnBFilter', 'named-b', {'why': 1}),
    }


def test_hosts_whose_last_room_would_go_are_named(explain, write):
    path = write("""
        hosts: [{name: h, count: 2, cores: 16, cpu_allocation_ratio: 1}]
        flavors: [{name: s, vcpus: 1}, {name: l, vcpus: 8}]
        guests: [{flavor: l, host: h-1}, {flavor: s, host: h-2, count: 10}]
    """)
    _, text = explain(path, '--flavor', 's', as_json=False)
    assert 'On h-1 it would take the last room for a guest of 8 vCPUs' in text


def test_hosts_are_grouped_by_reason_with_the_nearest_first(explain, write):
    path = write("""
        options:
          filter_scheduler: {enabled_filters: [AggregateMultiTenancyIsolation]}
        aggregates: [{name: own, metadata: {filter_tenant_id: clinic}}]
        hosts:
        - {name: closed, count: 30, memory_mb: 8192, aggregates: [own]}
        - {name: far, count: 20, memory_mb: 8192}
        - {name: near, memory_mb: 9216}
        flavors: [{name: f, vcpus: 1, memory_mb: 5000}]
        guests:
        - {flavor: f, host: closed}
        - {flavor: f, host: far}
        - {flavor: f, host: near}
        """)
    status, text = explain(path, '--flavor', 'f', as_json=False)
    rows = [[cell.strip() for cell in r.split('|')] for r in text.split('\n')]
    full, closed = (row for row in rows[3:] if row[3:4] not in ([], ['']))
    assert status == 3 and len(rows) < 25
    assert full[1].startswith('near, far-') and full[3] == 'provider-full'
    assert full[4].startswith('near: resource=MEMORY_MB')
    # These are full too, but room would not help.
    assert closed[2:4] == [
        'AggregateMultiTenancyIsolation',
        'tenant-isolation',
    ]
    assert 'allowed=clinic' in closed[4]
    _, text = explain(path, '--flavor', 'f', '--all-hosts', as_json=False)
    assert text.count('| provider-full') == 51


def test_isolation_and_hosts_that_are_too_small_are_named(explain, write):
    path = write("""
        options:
          scheduler:
            limit_tenants_to_placement_aggregate: true
            enable_isolated_aggregate_filtering: true
        aggregates:
        - {name: own, metadata: {filter_tenant_id: clinic}}
        - {name: licensed, metadata: {"trait:CUSTOM_WINDOWS": required}}
        hosts:
        - {name: public}
        - {name: windows, aggregates: [own, licensed]}
        - {name: small, memory_mb: 4096, aggregates: [own]}
        - {name: full, memory_mb: 8192, aggregates: [own]}
        flavors: [{name: f, vcpus: 1, memory_mb: 5000}]
        guests: [{flavor: f, host: full}]
        """)
    _, text = explain(path, '--flavor=f', '--project=clinic', as_json=False)
    assert 'aggregates=own, filter_tenant_id=clinic' in text
    assert 'aggregates=licensed, trait:CUSTOM_WINDOWS=required' in text
    assert text.index('| full ') < text.index('| small ')
    assert ' '.join(text.replace('|', '').split()).count('too small') == 1


RESIZES = """
hosts: [{name: h, count: 2}]
flavors:
- {name: now, vcpus: 1, root_gb: 20, ephemeral_gb: 5}
- {name: more, vcpus: 2, root_gb: 20, ephemeral_gb: 5}
- {name: less-root, vcpus: 2, root_gb: 10, ephemeral_gb: 5}
- {name: no-root, vcpus: 2, root_gb: 0, ephemeral_gb: 5}
- {name: less-ephemeral, vcpus: 2, root_gb: 20}
guests:
- {name: local, flavor: now, host: h-1}
- {name: volume, flavor: now, host: h-1, volume_backed: true}
"""


@pytest.mark.parametrize(
    ('server', 'flavor', 'cause'),
    [
        ('local', 'more', None),
        ('local', 'now', 'has that flavor already'),
        ('local', 'less-root', 'root disk would shrink'),
        ('local', 'no-root', 'root disk would shrink'),
        ('volume', 'no-root', None),
        ('volume', 'less-ephemeral', 'ephemeral disk would shrink'),
    ],
)
def test_resizes_that_nova_refuses(explain, write, server, flavor, cause):
    argv = '--server', server, '--flavor', flavor
    status, result = explain(write(RESIZES), *argv)
    assert status == (3 if cause else 0)
    assert cause in result['error'] if cause else not result['error']


def test_a_resize_needs_the_memory_that_the_image_asks_for(explain, write):
    cloud = launch.load_cloud(path := write(RESIZES))
    image = model.Image(min_ram_mb=2048)
    guests = tuple(dataclasses.replace(g, image=image) for g in cloud.guests)
    file.save(dataclasses.replace(cloud, guests=guests), path)
    status, result = explain(path, '--server', 'volume', '--flavor', 'more')
    assert status == 3 and 'its image needs 2048 MB' in result['error']


def test_the_scheduler_sees_metrics_and_addresses(explain, write):
    path = write("""
        options:
          filter_scheduler:
            enabled_filters: [SimpleCIDRAffinityFilter, MetricsFilter]
          metrics: {weight_setting: [cpu.percent=-1.0]}
        hosts:
        - {name: near, host_ip: 192.0.2.5, metrics: {cpu.percent: 10}}
        - {name: far, host_ip: 198.51.100.5, metrics: {cpu.percent: 10}}
        - {name: silent, host_ip: 192.0.2.6, metrics: {}}
        flavors: [{name: f, vcpus: 1}]
        """)
    hint = '--hint', 'build_near_host_ip=192.0.2.1'
    _, result = explain(path, '--flavor', 'f', *hint)
    assert {
        host: stop and stop[0] for host, stop in stops(result).items()
    } == {
        'near': None,
        'far': 'SimpleCIDRAffinityFilter',
        'silent': 'MetricsFilter',
    }


def test_the_host_that_was_named_comes_first(explain, write):
    argv = '--server', 'local', '--host', 'h-1'
    _, text = explain(write(RESIZES), *argv, as_json=False)
    assert text.index('source-host') < text.index('other-host-requested')


def test_a_boot_keeps_the_host_that_it_named(explain, write):
    def outcome(*argv, **fields):
        guest = dataclasses.replace(failed, **fields)
        file.save(dataclasses.replace(cloud, guests=(guest,)), path)
        status, result = explain(path, *argv)
        fitting = [host for host, stop in stops(result).items() if not stop]
        return status, result['judged'], fitting

    path = write(CLOUD)
    cloud = launch.load_cloud(path)
    failed = model.Guest(
        '0a0a0a0a-0000-4000-8000-000000000001',
        'failed',
        cloud.flavors[0],
        vm_state='error',
    )
    again = '--server', 'failed'
    assert outcome(*again, forced_host='no-ram') == (3, True, [])
    # ComputeFilter refuses this host, unless it is forced.
    assert outcome(*again, forced_host='down') == (0, True, ['down'])
    assert outcome('--flavor=ssd', '--zone=z:down') == (0, True, ['down'])
    assert outcome('--flavor=ssd', '--host=down') == (3, True, [])
    fault = model.Fault('No valid host. [requested-host-full]', '2026-01-02')
    assert outcome(*again, fault=fault) == (3, False, [])
    named = *again, '--host=good-2'
    assert outcome(*named, fault=fault) == (0, True, ['good-2'])
