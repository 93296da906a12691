"""The flags that every goal of ``plan`` takes."""

import json

import pytest

from nova_sched_ext.cloud import file
from nova_sched_ext.cmd import main
from tests.planner import playing

CLOUD = """
aggregates: [{name: blue}]
hosts:
  - {name: a, count: 2, memory_mb: 16896, aggregates: [blue]}
  - {name: b, count: 3, memory_mb: 16896}
flavors:
  - {name: m, vcpus: 1, memory_mb: 4096, root_gb: 10}
  - {name: whole, vcpus: 1, memory_mb: 16384}
guests:
  - {name: app, flavor: m, host: a-2}
  - {name: db, flavor: m, host: a-1, project: bank}
  - {name: web, flavor: m, host: a-1, count: 3}
  - {name: ci, flavor: m, host: b}
"""
GOALS = (
    ['drain', 'a-1'],
    ['rebalance'],
    ['consolidate', '--survive=none', '--hosts=2'],
    ['make-room', '--flavor=whole'],
)


@pytest.fixture
def plan(capsys, write):
    path = str(write(CLOUD))

    def run(*argv, format='json'):
        status = main.main(
            ['plan', *argv, '--snapshot', path, '--format', format]
        )
        printed = capsys.readouterr()
        if status == 1 or format == 'table':
            return printed.out + printed.err
        return json.loads(printed.out)

    return run


@pytest.mark.parametrize('goal', GOALS, ids=lambda goal: goal[0])
def test_what_is_excluded_is_left_alone(plan, goal):
    flags = '--exclude-project=bank', '--exclude-server=web-1'
    moves = plan('--exclude-host=b-1', *goal, *flags)['moves']
    assert moves and not {'db', 'web-1'} & {move['name'] for move in moves}
    assert 'b-1' not in {
        m[k] for m in moves for k in ('source', 'destination')
    }
    for move in plan(*goal, '--aggregate=blue')['moves']:
        assert {move['source'], move['destination']} == {'a-1', 'a-2'}


def test_an_excluded_guest_keeps_a_drain_incomplete(plan):
    found = plan('drain', 'a-1', '--exclude-server=db')
    assert [(x['name'], x['code']) for x in found['unplaced']] == [
        ('db', 'excluded')
    ]


@pytest.mark.parametrize(
    'argv, message',
    [
        (['mend', '--exclude-host=c'], "--exclude-host: there is no host 'c'"),
        (['mend', '--exclude-server=bd'], 'there is no server'),
        (['mend', '--exclude-project=x'], 'there is no project'),
        (['mend', '--aggregate=red'], 'there is no aggregate'),
        (['mend', '--live-only', '--allow-cold'], 'not allowed with'),
        (['drain', 'a-1', '--exclude-host=a-1'], 'is a host to drain'),
        (['evacuate', 'a-1'], 'only hosts that are down'),
    ],
)
def test_bad_input_is_named(plan, argv, message):
    assert message in plan(*argv)


def test_the_table_shows_what_the_plan_costs(plan):
    printed = ' '.join(plan('drain', 'b-1', format='table').split())
    assert '| live | no | 4096 | 10 |' in printed
    assert 'Moves: 1, the fewest possible. Guests stopped: 0.' in printed


def test_watcher_disables_the_host_first_and_cannot_evacuate(plan):
    disabling, move = plan('drain', 'b-1', format='watcher')['actions']
    assert disabling['action_type'] == 'change_nova_service_state'
    assert disabling['input_parameters']['resource_name'] == 'b-1'
    assert disabling['input_parameters']['state'] == 'disabled'
    assert move['action_type'] == 'migrate'
    assert 'cannot evacuate' in plan('evacuate', format='watcher')


def test_watcher_gets_no_move_of_a_paused_guest(write, capsys):
    path = write(CLOUD)
    file.save(
        playing.changed(playing.load(path), 'db', vm_state='paused'), path
    )
    argv = 'plan', 'drain', 'a-1', '--format=watcher', '--snapshot', str(path)
    assert main.main(list(argv)) == 3
    printed = capsys.readouterr()
    assert len(json.loads(printed.out)['actions']) == 4
    assert 'cannot move a paused guest' in printed.err


def test_an_aggregate_is_drained_onto_the_other_hosts(plan):
    found = plan('drain', '--aggregate=blue')
    assert (found['complete'], found['disable']) == (True, ['a-1', 'a-2'])
    assert {move['destination'][0] for move in found['moves']} == {'b'}
    assert 'Name a host' in plan('drain')


def test_a_drain_keeps_the_room_that_a_loss_needs(plan):
    assert plan('drain', 'b-1', 'b-2', '--survive=host')['complete']
    hosts = 'b-1', 'b-2', 'b-3'
    assert plan('drain', *hosts)['complete']
    found = plan('drain', *hosts, '--survive=host')
    assert not found['complete']
    assert 'survive the loss of host' in ' '.join(found['notes'])


def test_a_guest_on_a_volume_needs_no_room_for_its_root_disk(write, capsys):
    path = write("""
        hosts: [{name: h, disk_gb: 10}]
        flavors: [{name: big, vcpus: 1, root_gb: 20}]
        """)
    argv = ['plan', 'make-room', '--flavor=big', '--snapshot', str(path)]
    assert main.main(argv) == 3
    assert main.main([*argv, '--volume-backed']) == 0
