"""``plan`` and ``capacity`` as an operator runs them."""

import json
import textwrap

import pytest

from nova_sched_ext.cmd import main
from nova_sched_ext.operations.apply import plan_file
from tests.simulator import running

DRAIN = str(running.EXAMPLES / 'plans' / 'drain.yaml')
ODD = 'a "b" \\ | [red]'


@pytest.fixture
def run(capsys):
    def run(*argv, status=0):
        assert main.main(list(map(str, argv))) == status
        return capsys.readouterr()

    return run


def test_the_readme_shows_what_is_printed(run):
    printed = run('plan', 'drain', 'old', '--snapshot', DRAIN).out
    readme = (running.ROOT / 'README.rst').read_text()
    assert textwrap.indent(printed, '    ') in readme


def test_options_go_before_or_after_the_goal_and_apply_reads_it(run, tmp_path):
    options = '--snapshot', DRAIN, '--format', 'json'
    printed = run('plan', 'drain', 'old', *options).out
    assert run('plan', *options, 'drain', 'old').out == printed
    (tmp_path / 'plan.json').write_text(printed)
    assert len(plan_file.load(str(tmp_path / 'plan.json')).moves) == 3


def test_verify_and_the_watcher_format(run):
    argv = 'plan', 'drain', 'old', '--snapshot', DRAIN, '--format'
    last = json.loads(run(*argv, 'json').out)['moves'][-1]
    printed = run(*argv, 'watcher', '--verify')
    assert json.loads(printed.out)['actions'][-1] == {
        'action_type': 'migrate',
        'resource_id': last['server'],
        'input_parameters': {
            'migration_type': 'live',
            'source_node': 'old',
            'destination_node': last['destination'],
        },
    }
    assert 'Verified' in printed.err


@pytest.mark.parametrize(
    'argv, message',
    [
        (['plan', 'drain'], 'Name a host'),
        (['plan', 'drain', 'olde'], "did you mean 'old'?"),
        (['plan', 'drain', '--rack', 'r'], "there is no rack 'r'"),
        (['plan', 'rebalance', '--zone', 'z'], "--zone: there is no zone 'z'"),
        (['plan', 'make-room', '--flavor', 'x'], '--flavor: there is no'),
        (['capacity', '--survive=host', '--flavor=p2'], 'Leave --flavor'),
    ],
)
def test_bad_input_is_named(run, argv, message):
    assert message in run(*argv, '--snapshot', DRAIN, status=1).err


def test_a_rack_name_that_two_zones_use(run, write):
    cloud = write("""
    hosts: [{name: a, zone: east, rack: r}, {name: b, zone: west, rack: r}]
    """)
    argv = 'plan', 'drain', '--snapshot', cloud, '--format=json', '--rack'
    assert 'write it as east/r' in run(*argv, 'r', status=1).err
    assert json.loads(run(*argv, 'west/r').out)['disable'] == ['b']


def test_a_cell_that_is_down_stops_it(run, write):
    cloud = write('snapshot: {gaps: [{kind: cell, name: two}]}')
    assert 'Cell two' in run('capacity', '--snapshot', cloud, status=1).err


def test_names_stay_text(run, write):
    name = json.dumps(ODD)
    cloud = write(f"""
    hosts: [{{name: only, cpu_shared_set: 0-7}}]
    flavors: [{{name: {name}, vcpus: 8}}]
    guests: [{{name: {name}, flavor: {name}, host: only}}]
    """)
    capacity = 'capacity', '--snapshot', cloud
    (room,) = json.loads(run(*capacity, '--format=json').out)['flavors']
    assert (room['flavor'], room['fits'], room['limited_by']) == (
        ODD,
        3,
        'VCPU',
    )
    assert (
        r'nova_sched_ext_capacity_fits{flavor="a \"b\" \\ | [red]",'
        'zone="nova"} 3.0'
    ) in run(*capacity, '--format=prometheus').out
    assert ODD in run(*capacity).out
    printed = run(*capacity, '--survive=host', status=3).out
    assert f'{ODD}: no-other-host' in printed
    assert ODD in run('plan', 'drain', 'only', *capacity[1:], status=3).out
