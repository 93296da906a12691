"""The example alert rules, and the metrics, judged by promtool."""

import dataclasses
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from nova_sched_ext.cloud import file
from nova_sched_ext.scheduler.hook import metrics
from tests import clouds
from tests.planner import playing
from tests.simulator import running

RULES = running.ROOT / 'monitoring' / 'alerts.yaml'


@pytest.fixture
def promtool():
    if not shutil.which('promtool'):
        stop = pytest.fail if os.environ.get('CI') else pytest.skip
        stop('promtool is missing: install the package prometheus')

    def run(*argv, given=''):
        done = subprocess.run(
            ['promtool', *argv], input=given, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.fixture(scope='module')
def audit_metrics(tmp_path_factory):
    path = tmp_path_factory.mktemp('audit') / 'cloud.yaml'
    cloud = clouds.faulty().cloud()
    file.save(dataclasses.replace(cloud, read_at='2026-01-02T03:04:05Z'), path)
    return clouds.command(
        'audit', '--snapshot', path, '--format=prometheus'
    ).out


@pytest.fixture(scope='module')
def capacity_metrics(tmp_path_factory):
    """What each of the three questions prints."""
    path = tmp_path_factory.mktemp('capacity') / 'cloud.yaml'
    cloud = playing.load(running.EXAMPLES / 'plans' / 'drain.yaml')
    file.save(dataclasses.replace(cloud, read_at='2026-01-02T03:04:05Z'), path)
    argv = 'capacity', '--snapshot', path, '--format=prometheus'
    return [
        clouds.command(*argv, *flags).out
        for flags in ([], ['--survive=host'], ['--survive=rack'])
    ]


@pytest.fixture
def scheduler_metrics(tmp_path):
    metrics.count(str(tmp_path), metrics.Ending(metrics.PLACED, 1), 0.2)
    return (tmp_path / metrics.FILE_NAME).read_text()


def test_rules_fire_when_they_should(promtool):
    cases = pathlib.Path(__file__).with_name('alerts_test.yaml')
    for argv in ('check', 'rules', RULES), ('test', 'rules', cases):
        status, said = promtool(*argv)
        assert status == 0, said


def test_metrics_are_well_formed(promtool, audit_metrics, scheduler_metrics):
    assert 'code="legacy-host"' in audit_metrics
    both = audit_metrics + scheduler_metrics
    assert promtool('check', 'metrics', given=both) == (0, '')


def test_capacity_files_share_no_series(promtool, capacity_metrics):
    for text in capacity_metrics:
        assert promtool('check', 'metrics', given=text) == (0, '')
    series = re.findall(r'(?m)^(nova.*) \S+$', ''.join(capacity_metrics))
    assert len(series) == len(set(series)) > 3


def test_rules_use_only_series_that_exist(
    audit_metrics, capacity_metrics, scheduler_metrics
):
    used = re.findall(r'(nova_sched_ext_\w+)(?:{(.*?)})?', RULES.read_text())
    assert used
    printed = ''.join([audit_metrics, *capacity_metrics, scheduler_metrics])
    for name, label in used:
        series = rf'^{name}\b.*' + label.replace('!=""', '="')
        assert re.search(series, printed, re.M), name
