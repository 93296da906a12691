"""``capacity --count`` and ``--like``, held against the real scheduler."""

import collections
import itertools
import json
import os
import random

import pytest

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity import growth
from nova_sched_ext.capacity import sizing
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests import clouds as command_line
from tests.planner import playing

CLOUDS = int(os.environ.get('NSE_SIZING_CLOUDS', 3))
PINNED = {'hw:cpu_policy': 'dedicated'}
SPECS = (
    {},
    {},
    PINNED,
    {**PINNED, 'hw:numa_nodes': '2'},
    {'hw:mem_page_size': '2048'},
    {'resources:VGPU': '1'},
)


def seeded(rng):
    """A cloud file's content. The first host is the one to buy more of."""
    hosts = [
        {
            'name': f'h{number}',
            'zone': 'east',
            'rack': f'r{number % rng.choice([2, 3])}',
            'cores': 16,
            'numa_nodes': 2,
            'cpu_shared_set': '0-3,8-11',
            'cpu_dedicated_set': '4-7,12-15',
            'memory_mb': rng.choice([12, 16, 20]) * 1024,
            'huge_pages_2m': 2048,
            'gpus': [{'owner': 'nova'}],
            'aggregates': ['capped'] * rng.randint(0, 1),
        }
        for number in range(3)
    ]
    flavors = [
        {
            'name': name,
            'vcpus': rng.choice([2, 4]),
            'memory_mb': rng.choice([2, 4]) * 1024,
            'extra_specs': rng.choice(SPECS),
        }
        for name in ('wanted', 'old-1', 'old-2')
    ]
    return {
        'hosts': hosts,
        'flavors': flavors,
        'aggregates': [
            {'name': 'capped', 'metadata': {'cpu_allocation_ratio': '2'}}
        ],
        'guests': [
            {'flavor': rng.choice(flavors)['name'], 'host': host['name']}
            for host in hosts
        ],
    }


@pytest.fixture
def load(tmp_path):
    def load(content, racks=()):
        """With new hosts written into the file, as an operator would."""
        new = [
            {**content['hosts'][0], 'name': f'new-{number}', 'rack': rack}
            for number, rack in enumerate(racks, 1)
        ]
        grown = {**content, 'version': 1, 'hosts': content['hosts'] + new}
        (tmp_path / 'cloud.json').write_text(json.dumps(grown))
        return playing.load(tmp_path / 'cloud.json')

    return load


def really_holds(cloud, demand):
    """Nova's scheduler boots the guests, and then each loss is judged."""
    with services.running(cloud) as nova:
        player = conductor.Conductor(nova)
        for flavor, count in demand.wants:
            for number in range(count):
                guest = hypothetical_guest.guest(flavor, number=number)
                if playing.boot(player, guest).vm_state != 'active':
                    return False
        filled = player.computes.state.current()
    return not demand.survive or all(
        loss.survives for loss in host_loss.run(filled, demand.survive)[0]
    )


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_hosts_to_add_is_exact(load, seed):
    rng, unit = random.Random(seed), (None, 'host', 'rack')[seed % 3]
    content = seeded(rng)
    cloud = load(content)
    flavor = cloud.flavors[0]
    count = flavor_room.run(cloud, [flavor])[0][0].fits + rng.randint(1, 4)
    demand = growth.Demand([growth.Want(flavor, count)], survive=unit)
    _, purchase, _ = sizing.run(cloud, demand, cloud.hosts[0])
    if purchase.hosts_to_add is None:
        many = ['r0', 'r1'] * count
        assert not really_holds(load(content, many), demand)
        return

    chosen = collections.Counter(purchase.racks).elements()
    racks = [name.removeprefix('east/') for name in chosen]
    assert len(racks) == purchase.hosts_to_add
    assert really_holds(load(content, racks), demand)
    assert not really_holds(load(content, racks[1:]), demand)
    # Nor does one host fewer do in any other racks, by the quicker evaluator.
    for fewer in itertools.combinations_with_replacement(
        sorted({host['rack'] for host in content['hosts']}), len(racks) - 1
    ):
        assert not growth.run(load(content, fewer), demand)[0].is_yes


FOUR_EACH = 'cores: 16, cpu_shared_set: 0-15, memory_mb: 16896'
FLAVORS = """
flavors:
  - {name: m, vcpus: 2, memory_mb: 4096}
  - {name: gpu, vcpus: 2, extra_specs: {"resources:VGPU": 1}}
"""


@pytest.fixture
def ask(write):
    def ask(hosts, flags, rest='', form='json'):
        entries = ', '.join(f'{{{host}, {FOUR_EACH}}}' for host in hosts)
        path = write(f'hosts: [{entries}]{FLAVORS}{rest}')
        return command_line.command(
            'capacity', '--snapshot', path, '--format', form, *flags.split()
        )

    return ask


@pytest.mark.parametrize(
    ('flags', 'status', 'hosts_to_add'),
    [
        ('--count 12', 0, None),
        ('--count 13', 3, None),
        ('--count 8 --survive host', 0, None),
        ('--count 9 --survive host', 3, None),
        ('--count 12 --like h-1', 0, 0),
        ('--count 9 --like h-1 --survive host', 0, 1),
        ('--count 401 --like h-1', 0, 98),
        ('--count 280 --like h-1 --survive rack', 0, 68),
    ],
)
def test_equal_hosts(ask, flags, status, hosts_to_add):
    result = ask(['name: h, count: 3'], f'--flavor m {flags}')
    assert (result.status, result.json.get('hosts_to_add')) == (
        status,
        hosts_to_add,
    )


def test_new_hosts_go_to_the_small_racks(ask):
    hosts = (
        'name: a, count: 3, rack: big, disabled: true',
        'name: b, count: 4, rack: big',
        'name: c, rack: small',
        'name: d, count: 2, rack: middle',
    )
    flags = '--flavor m --count 24 --survive rack --like a-1'
    found = ask(hosts, flags).json
    assert (found['verdict'], found['hosts_to_add']) == ('no', 3)
    assert found['racks'] == {'middle': 1, 'small': 2}
    assert '\n  2 in rack small\n' in ask(hosts, flags, form='table').out


def test_a_capped_group_needs_its_host_in_a_certain_rack(ask):
    hosts = 'name: a, rack: r1', 'name: b, count: 3, rack: r2'
    rest = """groups: [{name: g, policy: anti-affinity}]
guests:
  - {flavor: m, host: %s, group: g, hints: {max_per_failure_domain: 1}}
  - {flavor: m, host: b-1, group: g, hints: {max_per_failure_domain: 1}}
"""
    flags = '--flavor m --count 1 --survive host --like b-1'
    assert ask(hosts, flags, rest % 'a').json['racks'] == {'r1': 1}
    # Now the rack that lacks a spare host is the larger one.
    hosts = (
        'name: a, rack: r1',
        'name: off, count: 4, rack: r1, disabled: true',
        hosts[1],
    )
    assert ask(hosts, flags, rest % 'a').json['racks'] == {'r1': 1}


@pytest.mark.parametrize(
    ('hosts', 'flags', 'cause'),
    [
        (['name: h'], '--flavor gpu', 'resource-missing:VGPU'),
        (['name: h, rack: r'], '--flavor m --survive rack', 'strands guests'),
        (
            ['name: h, zone: east', 'name: w, zone: west'],
            '--flavor m --zone west',
            'other-zone',
        ),
        (
            ['name: h', 'name: g, gpus: [{owner: nova, count: 8}]'],
            '--flavor gpu --survive host',
            'strands guests',
        ),
    ],
)
def test_says_why_no_host_would_help(ask, hosts, flags, cause):
    flags += ' --count 5 --like h'
    result = ask(hosts, flags)
    assert (result.status, result.json['hosts_to_add']) == (3, None)
    advice = ask(hosts, flags, form='table').out.partition('would help.')[2]
    assert cause in advice


@pytest.mark.parametrize(
    ('flags', 'cause'),
    [
        ('--count 2', 'exactly one --flavor'),
        ('--flavor m --like h', '--like needs'),
        ('--flavor m --count 2 --like x', "--like: there is no host 'x'"),
        ('--flavor m --count 999999999 --like h', 'more than 10,000 new'),
    ],
)
def test_bad_input_is_named(ask, flags, cause):
    result = ask(['name: h'], flags)
    assert result.status == 1 and cause in result.err
