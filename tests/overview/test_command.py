"""``overview`` without a browser: its file, its errors and saved plans."""

import dataclasses
import json
import re

import pytest

from nova_sched_ext import errors
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd.page import wording
from nova_sched_ext.evaluator import after_plan
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.operations.apply import plan_file
from nova_sched_ext.simulator import launch
from nova_sched_ext.simulator import replay
from nova_sched_ext.simulator.play import simulation
from tests import clouds
from tests.overview.page import TUTORIAL
from tests.simulator import running

DRAIN = running.EXAMPLES / 'plans' / 'drain.yaml'


@pytest.fixture
def planned(tmp_path):
    def planned(path, *goal):
        done = clouds.command(
            'plan', *goal, '--snapshot', path, '--format=json'
        )
        (tmp_path / 'plan.json').write_text(done.out)
        cloud = plugin_switch.completed(launch.load_cloud(path))
        return cloud, plan_file.load(str(tmp_path / 'plan.json'))

    return planned


def test_only_its_owner_can_read_the_page(tmp_path):
    page = tmp_path / 'page.html'
    page.write_text('an older page')
    done = clouds.command(
        'overview', page, '--snapshot', TUTORIAL, '--format=json'
    )
    assert done.status == 0
    assert done.json['file'] == str(page)
    assert done.json['failures'] == 1
    assert done.json['survives'] == {'host': 'yes', 'rack': 'no'}
    assert page.read_text('utf-8').startswith('<!DOCTYPE html>')
    assert page.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    'argv, message',
    [
        (['cloud.yaml'], 'it was left alone'),
        (['no/page.html'], 'its folder does not exist'),
        (['page.html', '--plan', 'cloud.yaml'], 'this is no plan'),
        (['page.html', '--plan', 'plan.json'], 'for another cloud'),
    ],
)
def test_an_error_changes_no_file(
    argv, message, tmp_path, monkeypatch, planned, write
):
    planned(DRAIN, 'drain', 'old')
    write('hosts: [{name: other}]')
    (tmp_path / 'page.html').write_text('an older page')
    monkeypatch.chdir(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = clouds.command('overview', *argv, '--snapshot', 'cloud.yaml')
    assert done.status == 1 and message in done.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_with_a_cell_down_no_loss_is_called_survived(tmp_path):
    page, partial = tmp_path / 'page.html', tmp_path / 'partial.yaml'
    gap = model.Gap('cell', 'cell2', 'it timed out')
    cloud = launch.load_cloud(TUTORIAL)
    file.save(dataclasses.replace(cloud, gaps=(gap,)), partial)
    done = clouds.command(
        'overview', page, '--snapshot', partial, '--format=json'
    )
    assert done.status == 0 and 'Capacity was not judged' in done.err
    assert set(done.json['survives'].values()) == {'not-judged'}
    assert b'Survived' not in page.read_bytes()


def test_the_forecast_is_what_the_real_scheduler_leaves(planned):
    cloud, plan = planned(TUTORIAL, 'drain', 'db-2', 'gpu-2', 'web-a-1')
    played = after_plan.play(cloud, plan)
    assert plan.moves and not any(played.omissions)
    given = replay.scenario_of(cloud, plan)
    (real,) = simulation.simulate(given, False, 0, running.quietly)
    after = index.Index(played.cloud)
    for host in after.hosts:
        assert host.disabled == (host.name in (*plan.disable, 'web-c-3'))
        for name in ('VCPU', 'PCPU', 'MEMORY_MB', 'DISK_GB', 'VGPU'):
            assert running.used(real, name).get(host.name, 0) == sum(
                after.usage[provider.uuid, name]
                for provider in after.trees[host.uuid]
            )


def test_an_evacuation(planned, write):
    path = write("""
        hosts: [{name: a, up: false}, {name: b}]
        flavors: [{name: small, vcpus: 1}]
        guests: [{flavor: small, host: a}]
    """)
    played = after_plan.play(*planned(path, 'evacuate'))
    assert [guest.host for guest in played.cloud.guests] == ['b']


def test_a_cloud_that_has_changed_since_the_plan(planned, tmp_path):
    cloud, plan = planned(DRAIN, 'drain', 'old')
    begun = dataclasses.replace(plan, moves=plan.moves[:1])
    partly = after_plan.play(cloud, begun).cloud
    assert after_plan.play(partly, plan).omissions == [
        'done already',
        *[None] * (len(plan.moves) - 1),
    ]

    closed = tuple(dataclasses.replace(h, disabled=True) for h in cloud.hosts)
    played = after_plan.play(dataclasses.replace(cloud, hosts=closed), plan)
    assert all(why.startswith('refused now') for why in played.omissions)
    assert set(map(repr, played.cloud.guests)) == set(map(repr, cloud.guests))

    emptied = tmp_path / 'emptied.yaml'
    file.save(dataclasses.replace(cloud, guests=()), emptied)
    page = tmp_path / 'page.html'
    done = clouds.command(
        'overview',
        page,
        f'--snapshot={emptied}',
        f'--plan={tmp_path / "plan.json"}',
    )
    assert done.status == 0 and 'moves were left out' in done.err
    assert json.dumps('the guest is on no host now') in page.read_text('utf-8')

    renamed = dataclasses.replace(
        plan, nodes={**plan.nodes, 'old': plan.moves[0].server}
    )
    with pytest.raises(errors.Error, match='is not compute node'):
        after_plan.play(cloud, renamed)


def test_each_code_of_the_manual_has_a_meaning_on_the_page():
    text = (running.ROOT / 'doc/source/codes.rst').read_text()
    # The codes before this heading are those of a boot's fault.
    text = text.partition('What the operator sees')[2]
    codes = re.findall(r'(?m)^(?:   \* - )?``([a-z-]+)``(?:,|  |$)', text)
    assert len(codes) > 50
    assert [code for code in codes if not wording.meaning(code)] == []
