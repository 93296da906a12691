"""``nova-sched-ext check-config`` as an operator meets it."""

import json
import pathlib
import random
import re
import subprocess
import sys
import typing

import pytest

from nova_sched_ext.checks import config
from nova_sched_ext.checks.config import setting
from nova_sched_ext.cmd import main
from tests import wiring
from tests.checks.config import cases
from tests.checks.config import start_up

DOCS = pathlib.Path(__file__).parents[3] / 'doc/source/check-config.rst'


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main.main(['check-config', *map(str, arguments)])
        return status, ''.join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ('text', 'status', 'result'),
    [
        (cases.RECOMMENDED, 0, 'fine'),
        ('[DEFAULT]\nvcpu_pin_set = 1', 1, 'warning'),
        ('[DEFAULT]\nvcpu_pin_set = 6-4', 2, 'failure'),
    ],
    ids=['fine', 'warning', 'failure'],
)
def test_exit_status_is_the_worst_finding(tmp_path, run, text, status, result):
    path = cases.write(tmp_path, text)
    assert run(path)[0] == status
    json_status, printed = run('--format', 'json', path)
    assert (json_status, json.loads(printed)['result']) == (status, result)


def test_finding_has_file_line_cause_and_remedy(tmp_path, run):
    shared = cases.write(tmp_path, '[compute]\n\ncpu_shared_set = 0-5,9', 'a')
    path = cases.write(tmp_path, cases.DEDICATED + '4-9')
    (finding,) = json.loads(run('--format=json', shared, path)[1])['findings']
    assert finding == {
        'code': 'cpu-sets-overlap',
        'severity': 'failure',
        'file': path,
        'line': 2,
        'message': f'cpu_dedicated_set and cpu_shared_set ({shared}:3) both '
        'hold 4-5,9, so nova-compute does not start.',
        'remedy': 'Keep each CPU in one of the sets.',
    }
    printed = run(shared, path)[1]
    assert printed.startswith(f'{path}:2: failure: cpu-sets-overlap\n')
    assert finding['message'] in printed
    assert finding['remedy'] in printed


def test_unreadable_files_are_failures_and_spoil_no_verdict(tmp_path, run):
    # Alone this file fails, but the missing one may offer the filter.
    path = cases.write(tmp_path, cases.ENABLED + 'SMTPolicyFilter')
    for unreadable in tmp_path / 'missing.conf', tmp_path:
        found = config.check_files([unreadable, path])
        assert [(f.code, f.line) for f in found] == [('unreadable-file', None)]
    assert run(tmp_path / 'missing.conf')[0] == 2
    assert run('--config-dir', tmp_path / 'missing')[0] == 2


def test_config_dir_is_read_last_and_in_order(tmp_path, run):
    base = cases.write(tmp_path, cases.DEDICATED + 'x', 'base')
    cases.write(tmp_path, cases.DEDICATED + '1', '20.conf')
    cases.write(tmp_path, cases.DEDICATED + 'y', '10.conf')
    assert run('--config-dir', tmp_path, '--config-file', base)[0] == 0


def test_no_file_is_an_error(run):
    status, printed = run()
    assert status == 1
    assert 'at least one file' in printed


def test_checking_goes_on_past_a_byte_order_mark(tmp_path):
    path = cases.write(tmp_path, '\ufeff' + cases.DEDICATED + '6-4')
    codes = [finding.code for finding in config.check_files([path])]
    assert codes == ['byte-order-mark', 'invalid-cpu-set']


@pytest.mark.parametrize(
    ('offer', 'name', 'codes'),
    [
        ('acme.AcmeFilter', 'AcmeFilter', []),
        ('acme.AcmeFilter', 'OtherFilter', ['unknown-filter']),
        ('acme.all_filters', 'OtherFilter', []),
        ('acme.all_filters', 'RetryFilter', ['unknown-filter']),
        ('acme.all_filters', 'NumaTopologyFilter', ['unknown-filter']),
    ],
)
def test_other_packages_are_taken_on_trust(tmp_path, offer, name, codes):
    text = f'{cases.ENABLED}{name}\n{cases.NOVA}available_filters = {offer}'
    found = config.check_files([cases.write(tmp_path, text)])
    assert [finding.code for finding in found] == codes


@pytest.mark.parametrize(
    'text',
    [
        '[database]\nconnection mysql//nova.hunter2@db',
        '[database]\n  password = hunter2',
        'password = hunter2',
        '[database] password = hunter2',
        '[nova_sched_ext]\nhunter2==',
        '[DEFAULT]\nHunter2==',
        '[nova_sched_ext]\nmode = hunter2',
        '[nova_sched_ext]\nmode = report\n password = hunter2',
        cases.DEDICATED + '4-7 # hunter2',
        cases.DEDICATED + '4-7\n password = hunter2',
        cases.ENABLED + 'ComputeFilter,\n password = hunter2',
        cases.ENABLED + 'ComputeFilter,\n hunter2',
        cases.ENABLED + '${a.password}\n[a]\npassword = hunter2',
        cases.FS + 'weight_classes = rabbit://nova:hunter2@mq',
        '[a]\npassword = hunter2é'.encode('latin-1'),
    ],
)
def test_no_secret_is_printed(tmp_path, run, text):
    path = cases.write(tmp_path, text)
    for style in 'table', 'json':
        status, printed = run('--format', style, path)
        assert status
        assert 'hunter2' not in printed.replace(path, '').lower()


def test_damaged_files_give_findings_with_real_lines(tmp_path):
    rng = random.Random(0)
    for _ in range(300):
        data = bytearray(cases.RECOMMENDED.encode())
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(len(data))] = rng.choice(b'\0\n\r $#,.[]="\xe9')
        for finding in config.check_files([cases.write(tmp_path, data)]):
            assert 1 <= finding.line <= len(data.splitlines())


def test_huge_range_and_circular_reference_end_at_once(tmp_path):
    text = cases.DEDICATED + '0-99999999999\ncpu_shared_set = $cpu_shared_set'
    found = config.check_files([cases.write(tmp_path, text)])
    assert [f.code for f in found] == [
        'invalid-cpu-set',
        'unresolved-reference',
    ]


def test_works_without_nova(tmp_path):
    script = (
        'import sys; sys.modules["nova"] = None; '
        'from nova_sched_ext.cmd import main; sys.exit(main.main())'
    )
    text = cases.RECOMMENDED.replace('ComputeFilter', 'ComputFilter')
    path = cases.write(tmp_path, text)
    done = subprocess.run(
        [sys.executable, '-c', script, 'check-config', path],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (2, '')
    assert 'Did you mean ComputeFilter?' in done.stdout
    assert 'Nova is not installed here' in done.stdout
    assert 'failures: 1, warnings: 0' in done.stdout


def test_docs_list_every_code_with_its_severities():
    rows = re.findall(r'(?m)^``([a-z-]+)`` : (.+)', DOCS.read_text())
    documented = {
        (code, severity)
        for code, severities in rows
        for severity in severities.split(' or ')
    }
    shown_by_tests = {
        ('unreadable-file', 'failure'),
        *((code, severity) for *_, code, severity in cases.AGAINST_HOST),
        *((code, 'warning') for _, code, _ in cases.WARNINGS),
        *((code, 'failure') for _, code, _ in cases.FAILURES),
        *((code, 'warning') for _, code, _ in start_up.WARNINGS),
        *((code, 'failure') for _, code, _ in start_up.FAILURES),
        ('options-conflict', 'warning'),
    }
    assert documented == shown_by_tests
    assert {code for code, _ in rows} == set(typing.get_args(setting.Code))


def test_another_packages_weigher_is_outvoted(tmp_path, run, monkeypatch):
    path = cases.write(tmp_path, cases.RECOMMENDED)
    assert run(path)[0] == 0
    wiring.install_entry_point(
        tmp_path, 'nova_sched_ext.weighers', 'Cool', 'theirs.weights:Cool'
    )
    monkeypatch.syspath_prepend(tmp_path)
    status, printed = run(path)
    assert status == 1 and 'theirs.weights.Cool' in printed
