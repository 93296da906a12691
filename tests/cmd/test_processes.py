"""The commands as processes of their own, with nothing but a nova.conf."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks import audit_site
from nova_sched_ext.checks import runner
from tests import clouds

#: The check of measured use runs only on a cloud that has measurements.
CHECKS = runner.select() - {'usage'}


def run(program, *argv, stderr=subprocess.PIPE):
    return subprocess.run(
        [sys.executable, '-m', f'nova_sched_ext.cmd.{program}', *argv],
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env={k: v for k, v in os.environ.items() if not k.startswith('OS_')},
    )


@pytest.fixture(scope='module')
def nova_conf(tmp_path_factory):
    folder = tmp_path_factory.mktemp('site')
    with (
        clouds.healthy().running(folder) as site,
        audit_site.serving(site.placement_app) as url,
    ):
        path = audit_site.write_nova_conf(folder, site, url)
        # This cloud has an anti-affinity group.
        filters = 'ComputeFilter,ServerGroupAntiAffinityFilter,'
        path.write_text(path.read_text().replace('ComputeFilter,', filters))
        yield path


def test_status_of_a_healthy_cloud_with_an_untidy_file(nova_conf, tmp_path):
    text = nova_conf.read_text().replace('[placement]', '# Zoë\n[Placement]')
    path = tmp_path / 'nova.conf'
    path.write_bytes(text.replace('\n', ' \r\n').encode())
    done = run('status', '--config-file', path, 'upgrade', 'check', '--json')
    assert done.returncode == 0, done.stdout
    assert 'Warning' not in done.stderr
    rows = json.loads(done.stdout)['checks']
    assert [row['result'] for row in rows] == [0] * len(CHECKS)
    assert {row['check'] for row in rows} >= {
        'CPUs',
        'Flavors',
        'Owners',
        'SMT',
        'Spread',
        'Wiring',
    }


def test_audit_reads_a_directory_and_shows_progress(nova_conf, tmp_path):
    extra = tmp_path / 'late.conf'
    extra.write_text('[filter_scheduler]\nhost_subset_size = many\n')
    terminal, its_other_end = os.openpty()
    try:
        done = run(
            'main',
            *('--config-file', nova_conf, '--config-dir', tmp_path, 'audit'),
            stderr=its_other_end,
        )
        shown = os.read(terminal, 65536).decode()
    finally:
        os.close(terminal)
        os.close(its_other_end)
    assert done.returncode == 3
    assert 'invalid-value' in done.stdout
    assert f'{extra}:2' in done.stdout
    assert 'Reading allocations [' in shown


def test_byte_order_mark_is_named(nova_conf, tmp_path):
    path = tmp_path / 'nova.conf'
    path.write_text(nova_conf.read_text(), encoding='utf-8-sig')
    done = run('main', '--config-file', path, 'heal', '--apply')
    assert (done.returncode, done.stdout) == (1, '')
    assert 'byte order mark' in done.stderr.lower().replace('-', ' ')
    assert 'Traceback' not in done.stderr


def test_unparsable_file_fails_every_check_and_keeps_its_secret(tmp_path):
    path = tmp_path / 'nova.conf'
    path.write_text('[placement]\npassword hunter2\n')
    done = run('status', 'upgrade', 'check', '--config-file', path)
    assert done.returncode == 2
    assert done.stdout.count('Result: Failure') == len(CHECKS)
    assert f'{path}:2' in done.stdout
    assert 'hunter2' not in done.stdout + done.stderr


def test_usage_error_is_no_verdict():
    assert run('status', 'upgrade', 'chekc').returncode == 255


@pytest.mark.skipif(os.path.isdir('/etc/nova'), reason='this is a controller')
def test_a_workstation_is_told_of_the_apis(tmp_path, monkeypatch):
    monkeypatch.setenv('HOME', str(tmp_path))
    done = run('main', 'audit')
    assert done.returncode == 1 and 'give --os-cloud' in done.stderr
