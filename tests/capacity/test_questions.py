"""Several flavors at once, retired hosts, and which hosts are counted."""

import dataclasses
import os
import random

import pytest

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.evaluator.room import counting
from tests import clouds as command_line
from tests.planner import clouds
from tests.planner import playing
from tests.planner import test_failover_packing

CLOUDS = int(os.environ.get('NSE_WANT_CLOUDS', 4))
HOST = 'cores: 16, cpu_shared_set: 0-15, reserved_host_memory_mb: 0'
FLAVORS = """
flavors:
  - {name: small, vcpus: 1, memory_mb: 2048, root_gb: 10}
  - {name: huge, vcpus: 4, memory_mb: 7168}
  - {name: gpu, vcpus: 1, memory_mb: 1024, extra_specs: {"resources:VGPU": 1}}
"""


@pytest.fixture
def ask(write):
    def ask(hosts, flags, rest='', form='json'):
        entries = ', '.join(
            f'{{{host}, {HOST}, memory_mb: 8192}}' for host in hosts
        )
        path = write(f'hosts: [{entries}]{FLAVORS}{rest}')
        return command_line.command(
            'capacity', '--snapshot', path, '--format', form, *flags.split()
        )

    return ask


def test_flavors_that_fit_alone_may_not_fit_together(ask):
    hosts = ['name: h, count: 4']
    said = ask(hosts, '--want 8 small --want 2 huge', form='table').out
    assert 'boot 2 of huge, then boot 8 of small' in said
    flags = '--want 5 small --want 2 huge --want 4 small'
    result = ask(hosts, flags)
    assert (result.status, result.json['fits']) == (3, 8)
    assert 'room for 8 more of small' in ask(hosts, flags, form='table').out
    bought = ask(hosts, f'{flags} --like h-1').json
    assert bought['hosts_to_add'] == 1
    assert bought['afterwards']['order'][0]['flavor'] == 'huge'


OLD_AND_NEW = 'name: old, count: 2, aggregates: [gen1]', 'name: new, count: 2'
GUESTS = """aggregates: [{name: gen1}]
guests: [{flavor: small, host: old, count: %d}]
"""


@pytest.mark.parametrize(
    ('each', 'flags', 'status', 'hosts_to_add'),
    [
        (4, '', 0, None),
        (4, '--without-host new-1', 3, None),
        (4, '--survive host', 3, None),
        (4, '--want 1 small', 3, None),
        (4, '--survive host --like old-1', 0, 1),
        (4, '--survive host --want 5 small --like new-1', 0, 3),
        # A drain would leave a small guest on each host.
        (2, '--want 1 huge', 0, None),
    ],
)
def test_retired_hosts(ask, each, flags, status, hosts_to_add):
    result = ask(
        OLD_AND_NEW, f'--without-aggregate gen1 {flags}', GUESTS % each
    )
    assert result.status == status
    assert result.json.get('hosts_to_add') == hosts_to_add


def test_a_guest_that_no_new_host_takes_is_named(ask):
    hosts = 'name: g, gpus: [{owner: nova}]', 'name: h'
    rest = 'guests: [{name: trainer, flavor: gpu, host: g}]'
    result = ask(hosts, '--without-host g --like h', rest, 'table')
    assert result.status == 3
    assert 'trainer' in result.out.partition('would help.')[2]


def test_an_aggregate_keeps_other_hosts_out_of_the_answer(ask):
    hosts = (
        'name: g, gpus: [{owner: nova}]',
        'name: h, count: 2, aggregates: [a]',
    )
    rest = 'aggregates: [{name: a}]\nguests: [{flavor: gpu, host: g}]'
    assert ask(hosts, '--survive host', rest).status == 3
    assert ask(hosts, '--survive host --aggregate a', rest).status == 0
    flags = '--aggregate a --survive host --want 12 small --like h-1'
    assert ask(hosts, flags, rest).json['hosts_to_add'] == 2
    (room,) = ask(hosts, '--aggregate a --flavor small', rest).json['flavors']
    assert room['hosts'] == {'h-1': 4, 'h-2': 4}


POOL = 'aggregates: [{name: ceph, metadata: {shared_disk_pool: vms}}]'


def test_a_disk_pool_is_counted_once(ask):
    hosts = ['name: h, count: 3, disk_gb: 50, aggregates: [ceph]']
    (room,) = ask(hosts, '--flavor small', POOL).json['flavors']
    assert (room['fits'], room['limited_by']) == (5, 'DISK_GB')
    result = ask(hosts, '--want 6 small --like h-1', POOL)
    assert (result.status, result.json['hosts_to_add']) == (3, None)
    assert result.json['obstacle']['limited_by'] == 'DISK_GB'
    assert ask(hosts, '--want 12 small --volume-backed', POOL).status == 0


def test_ironic_nodes_do_not_fail(write):
    hosts = 'hosts: [{name: h, count: 2}, {name: metal}]'
    path = write(f'{hosts}{FLAVORS}guests: [{{flavor: huge, host: metal}}]')
    cloud = playing.with_hosts(
        playing.load(path),
        hypervisor_type=lambda h: 'ironic' if h.name == 'metal' else 'QEMU',
    )
    file.save(cloud, path)
    argv = 'capacity', '--snapshot', path, '--survive=host', '--format=json'
    losses = command_line.command(*argv).json['losses']
    assert [loss['lost'] for loss in losses] == ['h-1', 'h-2']


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        ('--want small 3', '--want N FLAVOR: expected a whole number'),
        ('--want 3 smal', "--want: there is no flavor 'smal'"),
        ('--want 3 small --count 2', 'not allowed with --count'),
        ('--without-host x', "--without-host: there is no host 'x'"),
        ('--without-aggregate x', '--without-aggregate: there is no'),
        ('--without-host h --flavor small', 'or add --count'),
        ('--project physics', 'openstack project show -f value -c id physics'),
    ],
)
def test_bad_input_is_named(ask, flags, cause):
    result = ask(['name: h'], flags)
    assert result.status == 1 and cause in result.err


@pytest.mark.parametrize('filled', ['open', 'kept', 'open, kept'])
def test_limited_by_names_what_stops_the_closest_hosts(ask, filled):
    hosts = (
        'name: open, count: 3, disk_gb: 10',
        'name: kept, disk_gb: 10, aggregates: [a]',
    )
    rest = """  - name: med
    vcpus: 1
    root_gb: 10
    extra_specs: {"aggregate_instance_extra_specs:pool": med}
aggregates: [{name: a, metadata: {pool: med, filter_tenant_id: project}}]
options:
  filter_scheduler:
    enabled_filters:
      [AggregateInstanceExtraSpecsFilter, AggregateMultiTenancyIsolation]
guests:
"""
    rest += ''.join(
        f'  - {{flavor: small, host: {name}}}\n' for name in filled.split(', ')
    )

    def limited_by(flags=''):
        result = ask(hosts, f'--flavor med {flags}', rest)
        return result.json['flavors'][0]['limited_by']

    assert limited_by() == 'DISK_GB'
    assert 'tenan' in limited_by(f'--project {"a" * 32}').lower()


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_counting_by_sums_agrees_with_the_filters(seed, monkeypatch):
    cloud = clouds.filled(random.Random(seed), 20, kinds=('plain', 'ssd'))
    cloud = test_failover_packing.without_instance_limit(cloud)
    quickly = flavor_room.run(cloud, cloud.flavors)
    monkeypatch.setattr(counting, '_by_sums', lambda question, hosts: {})
    assert flavor_room.run(cloud, cloud.flavors) == quickly


@pytest.mark.parametrize(('guests', 'survives'), [(3, True), (4, False)])
def test_a_loss_cannot_overfill_a_disk_pool(ask, guests, survives):
    hosts = 'name: local', 'name: h, count: 3, disk_gb: 30, aggregates: [ceph]'
    rest = f'{POOL}\nguests: [{{flavor: small, host: local, count: {guests}}}]'
    assert ask(hosts, '--survive host', rest).json['survives'] is survives


def test_an_unknown_count_is_no_success(write):
    path = write("""
    hosts: [{name: h, numa_nodes: 0}]
    flavors: [{name: p, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}]
    """)
    gaps = (model.Gap('host-topology', 'hosts'),)
    file.save(dataclasses.replace(playing.load(path), gaps=gaps), path)
    result = command_line.command('capacity', '--snapshot', path)
    assert result.status == 3 and 'not-judged' in result.out


def test_a_host_in_no_cell_has_no_room(write):
    cloud = playing.load(write(f'hosts: [{{name: a}}, {{name: b}}]{FLAVORS}'))
    cloud = dataclasses.replace(cloud, unmapped_hosts=frozenset('b'))
    (room,), _ = flavor_room.run(cloud, cloud.flavors[:1])
    assert list(room.hosts) == ['a'] and room.limits['host-not-mapped'] == 1


def test_retired_hosts_are_disabled_before_an_early_boot(ask):
    flags = '--without-aggregate gen1 --want 1 huge'
    said = ask(OLD_AND_NEW, flags, GUESTS % 2, 'table').out
    assert 'disable the retired hosts, then boot 1 of huge, then drain' in said


def test_the_progress_of_sizing_only_moves_forward(ask, monkeypatch):
    shown = []
    monkeypatch.setattr(
        progress.Progress, '__call__', lambda _, *step: shown.append(step)
    )
    ask(['name: h, count: 3'], '--want 30 small --survive host --like h-1')
    done = [step[1] for step in shown if step[0] == 'Judging capacity']
    assert done == sorted(done) and len(set(done)) > 5
    assert shown[-1][0] == 'Judging capacity'
