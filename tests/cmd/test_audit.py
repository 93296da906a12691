"""``audit`` in an operator's day: its flags, formats and statuses."""

import dataclasses
import json

from prometheus_client import parser
import pytest

from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd import status
from tests import clouds

NAME = 'a"b\'c\\d | [red]e{f}%s'
CONTROLS = '\x1b[31m\nOK\r\u202e😀'
SPELT_OUT = r'\x1b[31m\nOK\r\u202e😀'


def troubled(name='vm'):
    """Warnings on a server and a group, and a failure on a host."""
    plan = clouds.Plan()
    plan.modern('a')
    plan.modern('twice')
    plan.guest('first', 'twice', pins=(0, 1))
    plan.guest('second', 'twice', pins=(1, 2))
    group = plan.group(name, 'anti-affinity')
    plan.guest('peer', 'a', group=group)
    plan.guest(name, 'a', {'VCPU': 2}, pins=(0, 1), group=group)
    return dataclasses.replace(plan.cloud(), read_at='2026-01-02T03:04:05Z')


@pytest.fixture
def audit(tmp_path):
    def audit(*argv, cloud=None):
        file.save(cloud or troubled(), tmp_path / 'cloud.yaml')
        return clouds.command(
            'audit', '--snapshot', tmp_path / 'cloud.yaml', *argv
        )

    return audit


def samples(text):
    return {
        (
            each.name.removeprefix('nova_sched_ext_audit_'),
            *sorted(each.labels.values()),
        ): each.value
        for family in parser.text_string_to_metric_families(text)
        for each in family.samples
    }


def test_check_chooses_what_runs(audit):
    result = audit('--check', 'smt', '--check=cpus,owners', '--format=json')
    assert result.json['checks'] == {
        'cpus': 'failure',
        'owners': 'success',
        'smt': 'success',
    }
    assert result.json['read_at'] == '2026-01-02T03:04:05Z'
    wrong = audit('--check', 'cpu')
    assert wrong.status == 1
    assert "no check 'cpu'" in wrong.err


@pytest.mark.parametrize(
    ('argv', 'plain', 'nagios'),
    [
        ('--check owners', 0, 0),
        ('--check spread', 3, 1),
        ('--check spread --fail-on failure', 0, 0),
        ('--check cpus --fail-on failure', 3, 2),
        ('--check nothing', 1, 3),
        ('--accept /no/such/file', 1, 3),
    ],
)
def test_statuses(audit, argv, plain, nagios):
    for form in 'table', 'json', 'prometheus':
        assert audit(*argv.split(), '--format', form).status == plain
    result = audit(*argv.split(), '--format', 'nagios')
    word = ('OK', 'WARNING', 'CRITICAL', 'UNKNOWN')[nagios]
    assert (result.status, result.out.count('\n')) == (nagios, 1)
    assert result.out.startswith(f'AUDIT {word} - ')


def test_nagios_takes_no_error_for_a_verdict(audit):
    usage = audit('--format', 'nagios', '--fail-on', 'a|b\nc')
    assert (usage.status, usage.out.count('\n')) == (3, 1)
    assert '|' not in usage.out
    down = model.Cloud(gaps=(model.Gap('api-database', 'api'),))
    assert audit('--format=nagios', cloud=down).status == 3


def test_a_findings_commands_are_printed_whole(audit):
    cloud = troubled()
    leaked = {clouds.uuid_of('gone'): {cloud.hosts[0].uuid: {'VCPU': 1}}}
    cloud = dataclasses.replace(cloud, other_allocations=leaked)
    findings = audit('--format=json', cloud=cloud).json['findings']
    commands = {c for f in findings for c in f['facts'].get('commands', ())}
    assert commands
    assert commands <= set(map(str.strip, audit(cloud=cloud).out.split('\n')))


def test_prometheus(audit):
    found = samples(audit('--format', 'prometheus').out)
    assert found['findings', 'cpu-pinned-twice', 'cpus', 'failure'] == 1
    assert (found['check_status', 'cpus'], found['check_status', 'smt']) == (
        2,
        0,
    )
    assert found['read_timestamp_seconds',] == 1767323045


def test_an_earlier_audit_is_accepted_and_what_is_gone_is_told(
    audit, tmp_path
):
    path = tmp_path / 'accepted.json'
    cloud = troubled(CONTROLS)
    before = audit('--format=json', cloud=cloud)
    path.write_text(before.out, encoding='utf-16')
    after = audit('--accept', path, '--format=json', cloud=cloud)
    assert (after.status, after.json['findings']) == (0, [])
    assert after.json['accepted'] == before.json['findings']
    assert after.json['gone'] == []

    guests = tuple(g for g in cloud.guests if g.name != 'second')
    mended = dataclasses.replace(cloud, guests=guests)
    result = audit('--accept', path, cloud=mended)
    assert result.status == 0
    assert 'Accepted, but gone: cpu-pinned-twice twice' in result.out
    # What was not looked for is not gone.
    partial = dataclasses.replace(mended, gaps=(model.Gap('cell', 'c'),))
    assert 'gone' not in audit('--accept', path, cloud=partial).out
    assert (
        'gone' not in audit('--accept', path, '--check=smt', cloud=mended).out
    )


@pytest.mark.parametrize(
    ('entry', 'accepted'),
    [
        ('code: cpu-pinned-twice, subject: twice, why: ticket 7', 1),
        ('code: cpu-pinned-twice, subject: "*"', 1),
        ('code: cpu-pinned-twice, subject: a', 0),
        (
            'code: cpu-pinned-twice, subject: twice, security: reviewed, '
            'checked: 2026-01-02, severity_note: low, coder: me, since: 3',
            1,
        ),
        (
            'code: cpu-pinned-twice, subject: twice, was: warning, '
            'severity: failure',
            1,
        ),
        ('code: cpu-pinned-twice, subject: twice, severity: Warning', 0),
    ],
)
def test_accepted_by_hand(audit, tmp_path, entry, accepted):
    path = tmp_path / 'accepted.yaml'
    path.write_text(f'# Known.\n- {{{entry}}}\n')
    result = audit('--accept', path, '--format=json')
    assert len(result.json['accepted']) == accepted


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('- {code: x, subjet: y}', ":1: [0]: the key 'subject' is miss"),
        *(
            (f'- {{code: x, subject: y, {pair}}}', "mean 'severity'?")
            for pair in ('severty: warning', 'Serverity: x', 'level: Warning')
        ),
        ('- {code: x, subject: y, severity: warnig}', 'one of warning'),
        ('- {code: legacy-hots, subject: y}', "mean 'legacy-host'?"),
        ('- {code: CPU_pinned_twice, subject: y}', "mean 'cpu-pinned-twice'"),
        ('legacy-host a', 'expected the JSON that audit prints'),
        ('version: 1', 'expected the JSON that audit prints'),
        ('- {code: x\n- y', 'bad YAML'),
    ],
)
def test_bad_accept_file(audit, tmp_path, text, cause):
    (tmp_path / 'bad').write_text(text)
    result = audit('--accept', tmp_path / 'bad')
    assert result.status == 1
    assert cause in result.err


def test_a_check_that_could_not_run_is_not_accepted(audit, tmp_path):
    (tmp_path / 'all').write_text('- {code: api-database-down, subject: "*"}')
    down = model.Cloud(gaps=(model.Gap('api-database', 'api'),))
    result = audit('--accept', tmp_path / 'all', '--format=json', cloud=down)
    assert (result.status, result.json['accepted']) == (1, [])


def test_an_unread_placement_is_not_accepted(audit, tmp_path):
    gaps = (model.Gap('placement', 'placement'),)
    cloud = dataclasses.replace(troubled(), gaps=gaps)
    (tmp_path / 'all').write_text(audit('--format=json', cloud=cloud).out)
    result = audit('--accept', tmp_path / 'all', '--format=json', cloud=cloud)
    assert (result.status, result.json['saw_all']) == (3, False)
    assert {f['code'] for f in result.json['findings']} == {
        'placement-unavailable'
    }


def test_only_a_code_that_a_check_has_is_gone(audit, tmp_path, monkeypatch):
    path = tmp_path / 'accepted.yaml'
    path.write_text("""
        - {code: legacy-host, subject: a}
        - {code: repeated-option, subject: a}
        - {code: no-licence, subject: a}
        - {code: legacy-hosts, subject: a, check: acme}
    """)

    def listed():
        result = audit('--accept', path, '--format=json')
        assert "code 'no-licence'" in result.err
        return [len(result.json[key]) for key in ('gone', 'unknown')]

    assert listed() == [2, 2]
    monkeypatch.setattr(runner, 'foreign_checks', lambda: {'acme'})
    assert listed() == [3, 1]


def test_not_checked_is_no_success(audit):
    gaps = (model.Gap('host-topology', 'hosts'), model.Gap('options', 'nova'))
    cloud = dataclasses.replace(troubled(), gaps=gaps)
    shown = {
        form: audit('--check=cpus', '--format', form, cloud=cloud)
        for form in ('table', 'json', 'prometheus', 'nagios')
    }
    assert shown['json'].json['checks'] == {'cpus': 'not checked'}
    assert 'not checked' in shown['table'].out
    assert 'NUMA nodes' in shown['table'].err
    assert samples(shown['prometheus'].out)['check_status', 'cpus'] == 3
    assert {each.status for each in shown.values()} == {3}
    assert 'there may be more: cpus.' in shown['table'].out


def test_checks_that_cannot_run_count_until_left_out(audit, tmp_path):
    gaps = (model.Gap('host-topology', 'hosts'), model.Gap('options', 'nova'))
    plan = clouds.Plan()
    plan.modern('a')
    cloud = dataclasses.replace(plan.cloud(), gaps=gaps)
    first = audit('--format=json', cloud=cloud)
    assert (first.status, first.json['findings']) == (3, [])
    assert audit('--check=owners', cloud=cloud).status == 0
    for name, text, expected in (
        ('earlier.json', first.out, 0),
        ('earlier', first.out, 0),
        ('all.yaml', '- {code: not-checked, subject: "*"}', 0),
        ('one.yaml', '- {code: not-checked, subject: cpus}', 3),
    ):
        (tmp_path / name).write_text(text)
        for form in 'table', 'nagios':
            argv = '--accept', tmp_path / name, '--format', form
            assert audit(*argv, cloud=cloud).status == expected
    nothing_ran = '--accept', tmp_path / 'all.yaml', '--check=cpus'
    assert audit(*nothing_ran, cloud=cloud).status == 3


def test_equal_findings_are_said_once(audit):
    plan = clouds.Plan()
    for name in 'abc':
        plan.guest(f'on-{name}', plan.host(name))
    text = audit(cloud=plan.cloud()).out
    assert '  hosts a, b, c\n' in text
    assert text.count('cpu_shared_set') == 1 and 'PCPU' not in text
    assert len(audit('-f', 'json', cloud=plan.cloud()).json['findings']) == 3


def test_upgrade_check_says_what_it_did_not_see(monkeypatch):
    gaps = (model.Gap('options', 'nova'), model.Gap('cyborg', 'cyborg', 'no'))
    reader = type('Reader', (), {'read': lambda _: model.Cloud(gaps=gaps)})()
    monkeypatch.setattr(source, 'connect', lambda *_: reader)
    result = clouds.command('upgrade', 'check', program=status)
    assert result.status == 1 and 'Not checked.' in result.out
    assert 'Cyborg cannot be read' in result.err


def test_names_stay_text_in_every_format(audit, monkeypatch):
    name, label = NAME + CONTROLS, NAME + SPELT_OUT
    cloud = troubled(name)
    shown = {
        form: audit('--format', form, cloud=cloud).out
        for form in ('table', 'json', 'prometheus', 'nagios')
    }
    findings = json.loads(shown['json'])['findings']
    named = {f['kind'] for f in findings if f['name'] == name}
    assert named == {'server', 'group'}
    assert f'  server {label} (' in shown['table']
    assert f'  group {label} (' in shown['table']
    assert shown['nagios'].count('|') == shown['nagios'].count('\n') == 1
    assert samples(shown['prometheus']) == samples(
        audit('--format', 'prometheus').out
    )

    reader = type('Reader', (), {'read': lambda self: cloud})()
    monkeypatch.setattr(source, 'connect', lambda *_: reader)
    shown['status'] = clouds.command('upgrade', 'check', program=status).out
    assert SPELT_OUT in shown['status']
    for text in shown.values():
        assert text.replace('\n', '').isprintable()
