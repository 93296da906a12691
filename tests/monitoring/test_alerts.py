"""The example alert rules, and audit's metrics, judged by promtool."""

import dataclasses
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from nova_sched_ext.cloud import file
from tests import clouds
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


def test_rules_fire_when_they_should(promtool):
    cases = pathlib.Path(__file__).with_name('alerts_test.yaml')
    for argv in ('check', 'rules', RULES), ('test', 'rules', cases):
        status, said = promtool(*argv)
        assert status == 0, said


def test_audits_metrics_are_well_formed(promtool, audit_metrics):
    assert 'code="legacy-host"' in audit_metrics
    assert promtool('check', 'metrics', given=audit_metrics) == (0, '')


def test_rules_use_only_metrics_that_exist(audit_metrics):
    name = r'nova_sched_ext_audit_\w+'
    used = set(re.findall(name, RULES.read_text()))
    assert used
    assert used <= set(re.findall(f'^{name}', audit_metrics, re.MULTILINE))
