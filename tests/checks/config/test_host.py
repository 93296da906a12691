"""``check-config --host``. ../hosts/test_conversion.py has nova's verdicts."""

import dataclasses

import pytest

from nova_sched_ext.checks import config
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from tests import clouds
from tests.checks.config import cases

GOOD = cases.SETS + cases.MDEV + cases.SWTPM + cases.REPORTED


@pytest.fixture(scope='module')
def plan():
    plan = clouds.Plan()
    plan.host('legacy')
    plan.guest(
        'db\x1b[2J', 'legacy', {'VCPU': 2}, pins=(0, 1), project_id='shop'
    )
    plan.guest('web', 'legacy')
    plan.modern('split')
    gpu = plan.device('split', '_pci_0000_81_00_0', 'OWNER_NOVA')
    plan.guest('pinned', 'split', pins=(0, 1))
    plan.guest('cad', 'split', devices={gpu: {'VGPU': 1}})
    plan.modern('secure')
    plan.device(
        'secure',
        '_0000:82:00.0',
        'COMPUTE_MANAGED_PCI_DEVICE',
        holds='CUSTOM_A',
    )
    plan.guest('vault', 'secure', image_properties={'hw_tpm_version': '2.0'})
    return plan


def verdict(plan, name, path):
    found = config.check_files(
        [path], (index.Index(plan.cloud()), plan.hosts[name])
    )
    return [(finding.code, finding.severity) for finding in found]


@pytest.mark.parametrize('host, text, code, severity', cases.AGAINST_HOST)
def test_mistake_shows_only_against_the_host(
    plan, tmp_path, host, text, code, severity
):
    path = cases.write(tmp_path, text)
    assert config.check_files([path]) == []
    assert verdict(plan, host, path) == [(code, severity)]
    assert verdict(plan, host, cases.write(tmp_path, GOOD)) == []


def test_sets_that_nova_refuses_are_not_judged_further(plan, tmp_path):
    path = cases.write(tmp_path, cases.DEDICATED + '6-4')
    assert verdict(plan, 'legacy', path) == [('invalid-cpu-set', 'failure')]


def test_live_cloud_is_read_with_the_controllers_file(plan, tmp_path):
    controller = cases.write(tmp_path, '[DEFAULT]\nvcpu_pin_set = 1', 'ctl')
    path = cases.write(tmp_path, cases.AGAINST_HOST[0][1])
    with plan.running():
        outcome = clouds.command(
            'check-config', '--config-file', controller, '--host=legacy', path
        )
    assert outcome.status == 2
    assert outcome.out.startswith(f'{path}:2: failure: pinned-cpu-omitted')
    assert 'lacks CPUs 1, which are pinned to db\\x1b[2J (' in outcome.out
    assert 'project shop' in outcome.out
    assert 'Files: 1, failures: 1, warnings: 0' in outcome.out


@pytest.mark.parametrize(
    'gaps, host, status, words',
    [
        ((), 'legacy', 0, 'failures: 0'),
        ((), 'legacyy', 1, "did you mean 'legacy'?"),
        ((model.Gap('cell', 'far'),), 'legacy', 0, 'failures: 0'),
        ((model.Gap('cell', 'far'),), 'other', 1, 'Cell far cannot be read'),
        ((model.Gap('host-topology', 'nova'),), 'legacy', 1, 'NUMA'),
    ],
)
def test_snapshot(plan, tmp_path, gaps, host, status, words):
    snapshot = tmp_path / 'cloud.yaml'
    cloud = dataclasses.replace(
        plan.cloud(), guests=tuple(plan.guests[1:]), gaps=gaps
    )
    file.save(cloud, snapshot)
    outcome = clouds.command(
        'check-config',
        '--host',
        host,
        '--snapshot',
        snapshot,
        cases.write(tmp_path, GOOD),
    )
    assert outcome.status == status
    assert words in outcome.out + outcome.err
