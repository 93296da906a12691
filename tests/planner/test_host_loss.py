"""``capacity --survive``: down hosts, odd states, and what is unknown."""

import dataclasses

import pytest

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity.scope import Scope
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import host_loss
from tests import clouds as command_line
from tests.planner import clouds
from tests.planner import playing

API_GAPS = model.Gap('host-topology', 'hosts'), model.Gap('options', 'nova')


def with_down(cloud, *names):
    hosts = tuple(
        dataclasses.replace(host, up=host.name not in names)
        for host in cloud.hosts
    )
    return dataclasses.replace(cloud, hosts=hosts)


def survived(cloud, unit='host', zone=None):
    """The names of the losses that are, by both ways of asking."""
    among = Scope(zone).hosts(index.Index(cloud))
    losses, _ = host_loss.run(cloud, unit, among)
    with evaluator.opened(cloud) as asking:
        draft, version = Draft(asking, evacuating=True), asking.state.version
        units = host_loss.units(asking.state, unit, among)
        down = host_loss.waiting(draft)
        one_by_one = [
            n for n in units if host_loss.evacuation(draft, units[n], down)
        ]
        assert asking.state.version == version
    assert sorted(one_by_one) == [x.lost for x in losses if x.survives]
    return sorted(one_by_one)


def test_room_is_not_promised_twice():
    cloud = clouds.by_memory([(8, 4, 4), (8, 4), (8, 4)])
    assert survived(cloud) == ['h0', 'h1', 'h2']
    down = with_down(cloud, 'h0')
    assert survived(down) == ['h0']
    assert 'Down already: h0.' in host_loss.run(down, 'host')[1][0]
    assert 'that are down: 2.' in flavor_room.run(down, down.flavors)[1][0]


def test_waiting_guests_are_placed_anew_for_a_loss():
    # The emptiest host suits h0's guest, but only it has room for h1's.
    cloud = with_down(clouds.by_memory([(4, 2), (6, 6), (6,), (2,)]), 'h0')
    assert 'h1' in survived(cloud)


def test_a_guest_that_is_stranded_already_fails_only_its_own_host():
    cloud = with_down(clouds.by_memory([(16, 16), (8, 2), (8, 2)]), 'h0')
    assert survived(cloud) == ['h1', 'h2']
    assert host_loss.verdict(host_loss.run(cloud, 'host')[0]) == 'no'


def test_a_down_host_has_no_room_even_without_compute_filter():
    cloud = dataclasses.replace(
        with_down(clouds.by_memory([(8, 4), (8,)]), 'h1'),
        options={'filter_scheduler': {'enabled_filters': ['JsonFilter']}},
    )
    assert survived(cloud) == ['h1']
    rooms, _ = flavor_room.run(cloud, cloud.flavors)
    assert {host for room in rooms for host in room.hosts} == {'h0'}


@pytest.mark.parametrize(
    'fields',
    [
        *({'vm_state': s} for s in ('paused', 'suspended', 'rescued')),
        {'vm_state': 'building', 'task_state': 'spawning', 'launched': False},
        {
            'vm_state': 'resized',
            'migration': model.Migration('m', 'resize', 'finished'),
        },
    ],
)
def test_a_guest_in_any_state_needs_room_and_no_more(fields):
    roomy = playing.changed(clouds.by_memory([(8, 4), (4,)]), 'vm0', **fields)
    assert survived(roomy) == ['h0', 'h1']
    assert '--state error' in host_loss.run(roomy, 'host')[1][0]
    tight = playing.changed(clouds.by_memory([(8, 4), (3,)]), 'vm0', **fields)
    assert survived(tight) == ['h1']


def test_a_soft_deleted_guest_needs_no_room_but_keeps_what_it_has():
    cloud = clouds.by_memory([(4, 4), (4, 4)])
    cloud = playing.changed(cloud, 'vm0', vm_state='soft-delete')
    assert survived(cloud) == ['h0']


def through_the_apis(write, hosts, guests):
    cloud = playing.load(
        write(f"""
        hosts: {hosts}
        flavors:
          - {{name: f, vcpus: 2}}
          - {{name: p, vcpus: 2, extra_specs: {{"hw:cpu_policy": dedicated}}}}
        guests: {guests}
        """)
    )
    hosts = tuple(dataclasses.replace(h, numa_cells=()) for h in cloud.hosts)
    return dataclasses.replace(cloud, hosts=hosts, gaps=API_GAPS)


MODERN = 'cpu_shared_set: 0-3, cpu_dedicated_set: 4-7'


def test_what_is_not_judged_is_neither_stranded_nor_a_yes(write, tmp_path):
    cloud = through_the_apis(
        write,
        f'[{{name: h, count: 3, {MODERN}}}]',
        '[{name: pin, flavor: p, host: h-1}]',
    )
    file.save(cloud, tmp_path / 'api.yaml')

    def run(form):
        result = command_line.command(
            *('capacity', '--survive=host', f'--format={form}'),
            *('--snapshot', tmp_path / 'api.yaml'),
        )
        assert result.status == 3
        return result

    found = run('json').json
    first = found['losses'][0]
    assert (found['survives'], found['verdict']) == (False, 'not-judged')
    assert (first['stranded'], first['not_judged'][0]['name']) == ([], 'pin')
    assert 'could not be judged: 1.' in run('table').out
    assert 'stranded{host="h-1"' not in run('prometheus').out
    assert survived(cloud) == ['h-2', 'h-3']
    # Once its host is down, it takes an unknown amount of the others' room.
    assert survived(with_down(cloud, 'h-1')) == []


def test_a_host_that_is_not_judged_strands_nobody(write):
    cloud = through_the_apis(
        write,
        f'[{{name: a, {MODERN}}}, {{name: old, vcpu_pin_set: 0-7}}]',
        '[{flavor: f, host: a}, {flavor: p, host: old}]',
    )
    losses, _ = host_loss.run(cloud, 'host')
    assert [(len(x.stranded), len(x.not_judged)) for x in losses] == [
        (0, 1),
        (0, 1),
    ]
    assert flavor_room.run(cloud, cloud.flavors)[0][0].hosts_not_judged == [
        'old'
    ]


def test_a_cloud_without_hosts_is_no_yes():
    losses, _ = host_loss.run(model.Cloud(), 'rack')
    assert host_loss.verdict(losses) == 'not-judged'
