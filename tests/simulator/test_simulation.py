"""The parts of nova that the simulator plays, and its options."""

import pytest

from nova_sched_ext import errors
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd.printing import simulate_report
from nova_sched_ext.evaluator import declared_guests
from tests.simulator import running
from tests.simulator.running import per_host
from tests.simulator.running import used

STOCK = """
options:
  filter_scheduler:
    enabled_filters: ComputeFilter, ServerGroupAntiAffinityFilter
    weight_classes: nova.scheduler.weights.ram.RAMWeigher
"""
FLAVORS = """
flavors:
- {name: small, vcpus: 1}
- {name: pin2, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
- {name: pin4, vcpus: 4, extra_specs: {"hw:cpu_policy": dedicated}}
"""


def test_a_compute_that_cannot_claim_passes_the_guest_on(write):
    path = write(
        STOCK
        + FLAVORS
        + """
hosts:
- {name: roomy, cores: 2, memory_mb: 131072}
- {name: spare, cores: 2}
requests:
- {flavor: pin2, count: 3}
"""
    )
    run = running.simulate(path)
    assert run.scheduler == 'stock'
    assert [(o.host, list(o.failed_claims)) for o in run.outcomes] == [
        ('roomy', []),
        ('spare', ['roomy']),
        (None, ['roomy', 'spare']),
    ]
    assert 'Exhausted all hosts' in run.outcomes[2].error
    assert used(run, 'VCPU') == {'roomy': 2, 'spare': 2}


def test_only_the_plugin_sees_group_members_that_are_building(write):
    path = write(
        FLAVORS
        + """
options: {filter_scheduler: {track_instance_changes: false}}
hosts:
- {name: a, rack: one, memory_mb: 131072}
- {name: b, rack: one, memory_mb: 100000, cell: cell1}
- {name: c, rack: two, cell: cell2}
groups: [{name: g, policy: anti-affinity}]
requests:
- flavor: small
  count: 2
  mode: burst
  group: g
  hints: {different_failure_domain: true}
"""
    )
    stock, plugin = running.simulate(path, compare=True)
    assert [(o.host, list(o.failed_claims)) for o in stock.outcomes] == [
        ('a', []),
        ('b', ['a']),
    ]
    assert running.codes(stock) == {'group-over-cap'}
    assert per_host(plugin)['c'] == 1
    assert not any(o.failed_claims or o.error for o in plugin.outcomes)


def test_moves_free_the_source_and_failed_ones_change_nothing(write):
    path = write(
        FLAVORS
        + """
hosts:
- {name: h, count: 2, cores: 4, cpu_dedicated_set: 0-3}
- {name: far, cores: 4, cpu_dedicated_set: 0-3, cell: other, zone: far}
guests: [{name: vm, flavor: pin2, host: h-1}]
requests:
- {action: migrate, guest: vm}
- {action: live-migrate, guest: vm}
- {action: resize, guest: vm, flavor: pin4}
- {name: away, flavor: pin4, zone: far}
- {name: filler, flavor: pin4}
- {action: delete, guest: away}
- {action: migrate, guest: vm}
- {action: evacuate, guest: vm}
- {action: delete, guest: filler}
- {action: evacuate, host: h-2}
"""
    )
    run = running.simulate(path)
    assert [(o.guest, o.host, bool(o.error)) for o in run.outcomes] == [
        ('vm', 'h-2', False),
        ('vm', 'h-1', False),
        ('vm', 'h-2', False),
        ('away', 'far', False),
        ('filler', 'h-1', False),
        ('away', None, False),
        # The free host is in another cell.
        ('vm', 'h-2', True),
        ('vm', 'h-2', True),
        ('filler', None, False),
        ('vm', 'h-1', False),
    ]
    assert used(run, 'PCPU') == {'h-1': 4, 'h-2': 0, 'far': 0}
    assert run.problems == ()


def test_existing_guests_hold_what_stock_nova_gave_them(write):
    path = write(
        FLAVORS
        + """
- {name: gpu, vcpus: 1, extra_specs: {"resources:VGPU": 1}}
hosts:
- {name: old, count: 2}
- name: new
  cpu_dedicated_set: 4-7
  cpu_shared_set: 0-3
  gpus: [{owner: cyborg, tagged: false}, {owner: nova}]
guests:
- {flavor: pin2, host: old, count: 2}
- {flavor: pin2, host: new}
- {flavor: gpu, host: new}
"""
    )
    with file.opened(path) as given:
        cloud = declared_guests.settle(given, running.quietly).cloud
    names = {provider.uuid: provider.name for provider in cloud.providers}
    held = [
        {names[p]: set(amounts) - {'MEMORY_MB'} for p, amounts in pairs}
        for pairs in (guest.allocations.items() for guest in cloud.guests)
    ]
    assert held[3:] == [
        {'old-2': {'VCPU'}},
        {'new': {'PCPU'}},
        {'new': {'VCPU'}, 'new_pci_0000_41_00_0': {'VGPU'}},
    ]
    pins = [len(host.numa_cells[0].pinned_cpus) for host in cloud.hosts]
    assert pins == [4, 4, 2]


def test_snapshot_with_appended_requests_hosts_and_options(write, tmp_path):
    path = write(
        FLAVORS
        + """
hosts:
- {name: a, cores: 8, memory_mb: 131072}
guests:
- {name: old, flavor: pin2, host: a}
- {name: older, flavor: small, host: a}
"""
    )
    with file.opened(path) as given:
        file.save(declared_guests.settle(given, running.quietly).cloud, path)
    path.write_text(
        path.read_text()
        + 'hosts: [{name: b}]\nrequests: [{flavor: small}, {flavor: small}]\n'
    )
    # The snapshot is of a cloud without the plugin, and runs as such.
    alone = running.simulate(path)
    assert (alone.scheduler, alone.outcomes[0].host) == ('stock', 'a')
    _, plugin = running.simulate(path, compare=True)
    assert per_host(plugin) == {'b': 2}
    # The conflict on host a is older than this run.
    assert plugin.problems == ()
    path.write_text(
        path.read_text().replace(
            'options: {}',
            'options: {filter_scheduler: {ram_weight_multiplier: -99}}',
        )
    )
    assert per_host(running.simulate(path)) == {'b': 2}


@pytest.mark.parametrize(
    ('chosen', 'stock', 'plugin'),
    [
        ('ComputeFilter', ['ComputeFilter'], 7),
        ('FastNUMATopologyFilter, SMTPolicyFilter', ['NUMATopologyFilter'], 2),
    ],
)
def test_compare_keeps_the_files_own_filters(write, chosen, stock, plugin):
    path = write(
        f'options:\n  filter_scheduler:\n    enabled_filters: {chosen}'
    )
    runs = running.simulate(path, compare=True)
    assert list(runs[0].enabled_filters) == stock
    assert len(runs[1].enabled_filters) == plugin


def test_pci_devices_of_a_snapshot_run_out(write):
    path = write("""
        options:
          pci: {alias: [{name: nic, vendor_id: '8086', product_id: '0010'}]}
        hosts: [{name: a}]
        """)
    cloud = file.load(path)
    pool = model.PCIPool('8086', '0010', 1, 0, {'dev_type': 'type-PCI'})
    host = model.Host(**{**vars(cloud.hosts[0]), 'pci_pools': (pool,)})
    file.save(model.Cloud(**{**vars(cloud), 'hosts': (host,)}), path)
    with path.open('a') as stream:
        stream.write(
            'flavors:\n'
            '- {name: f, vcpus: 1, extra_specs: {"pci_passthrough:alias": '
            '"nic:1"}}\nrequests: [{flavor: f, count: 2}]\n'
        )
    first, second = running.simulate(path).outcomes
    assert first.host == 'a'
    assert 'PCI' in second.failed_claims['a']


def test_stock_scheduler_that_raises_is_a_fault_not_a_crash(write):
    path = write("""
        hosts: [{name: a, cores: 2, cpu_dedicated_set: 0-1}]
        flavors:
        - name: f
          vcpus: 2
          extra_specs:
            hw:cpu_policy: dedicated
            trait:COMPUTE_SMT: forbidden
        requests: [{flavor: f}]
        """)
    stock, plugin = running.simulate(path, compare=True)
    assert (per_host(stock), per_host(plugin)) == ({None: 1}, {'a': 1})


ONE = 'hosts: [{name: a}]\nrequests: [{flavor: f}]\nflavors:\n- name: f\n  '
MISTAKES = [
    ('options:\n  database: {connection: x}', 3, 'no options from this'),
    ('options:\n  DEFAULT: {transport_url: x}', 3, 'unknown option'),
    ('options:\n  scheduler: {enabled_filters: x}', 3, 'in filter_scheduler'),
    ('options:\n  scheduler: {max_attempts: many}', 3, "bad value 'many'"),
    ('options:\n  nova_sched_ext: {mode: x}', 3, "bad value 'x'"),
    (
        'options:\n  filter_scheduler:\n    enabled_filters: RetryFilter',
        4,
        'does not know RetryFilter',
    ),
    (
        'options:\n  filter_scheduler: {weight_classes: no.such.Weigher}',
        3,
        'cannot load its filters and weighers',
    ),
    (
        ONE + 'vcpus: 1\n  extra_specs: {"hw:cpu_policy": pinned}',
        3,
        "nova rejects the flavor 'f'",
    ),
    (
        ONE + 'vcpus: 1\n  extra_specs: {"accel:device_profile": x}',
        3,
        'not among device_profiles',
    ),
    (
        FLAVORS.lstrip() + 'requests:\n- flavor: small\n'
        '  image_properties: {hw_cpu_policy: x}',
        8,
        'nova rejects an image property',
    ),
    (
        FLAVORS.lstrip() + 'hosts: [{name: a, cores: 2}]\n'
        'guests: [{flavor: pin2, host: a, count: 2}]',
        7,
        "pin2-2 cannot be on a: it does not fit the host's NUMA",
    ),
]


@pytest.mark.parametrize(
    ('body', 'line', 'cause'), MISTAKES, ids=[m[2] for m in MISTAKES]
)
def test_mistake_that_only_nova_can_see(write, body, line, cause):
    path = write(body)
    with pytest.raises(errors.Error) as raised:
        running.simulate(path)
    assert str(raised.value).startswith(f'{path}:{line}: ')
    assert cause in str(raised.value)


def test_report_hides_no_failure_and_lists_destinations(write):
    name = 'a"b\\c | [red]'
    path = write(f"""
        hosts: [{{name: a}}, {{name: b, cell: closed, zone: z}}]
        disabled_cells: closed
        flavors: [{{name: f, vcpus: 1}}]
        requests:
        - {{name: '{name}', flavor: f}}
        - {{name: lost, flavor: f, zone: z}}
        """)
    lines = simulate_report.lines('', [running.simulate(path)])
    lines = [' '.join(line.split()) for line in lines]
    assert f'{name} boot a' in lines
    assert 'lost boot (failed)' in lines
    assert 'Disabled cells, which take no boots: closed' in lines
    assert 'with nova_sched_ext: 1 of 2 placed, 1 failed' in lines


def test_a_spawn_that_would_fail_is_a_problem(write):
    requests = 'requests: [{flavor: accel}, {flavor: vgpu}]'
    run = running.simulate(write(running.SHARED_MDEV_CLASS + requests))
    assert [(p.code, p.place, p.guests) for p in run.problems] == [
        ('mdev-class-shared', 'mixed', ('accel-1',))
    ]


def test_bars_show_the_resource_that_is_short(write):
    run = running.simulate(
        write("""
        hosts: [{name: h, count: 2, memory_mb: 8192}]
        flavors: [{name: f, vcpus: 1, memory_mb: 6144}]
        requests: [{flavor: f}]
        """)
    )
    bars = [row.split() for row in simulate_report.lines('', [run])][1:3]
    assert [row[1] for row in bars] == ['MEMORY_MB', 'MEMORY_MB']
