"""``report`` on lines that oslo.log's own formatters wrote."""

import bz2
import dataclasses
import gzip
import json
import logging
import lzma

from hypothesis import given
from hypothesis import strategies as st
from oslo_config import cfg
from oslo_log import formatters
from oslo_log import log
import pytest

from nova_sched_ext.cmd import main
from nova_sched_ext.scheduler import log_lines

OURS = 'nova_sched_ext.scheduler.hook.summary'
FLAVOR = 'a "b" \\ | [red] 100% é\n'
FAILS = log_lines.Difference(
    'would-fail', 'old', 'smt-required', None, 1, 2, FLAVOR, 'req-1', 'i-1'
)
MOVES = dataclasses.replace(
    FAILS, outcome='would-move', instead='new', request='req-2'
)
STARTED = f'{log_lines.STARTED}report, hook on'


def line(difference):
    return difference.line({'smt-required': 2, 'x y': 1}, 3)


def record(name, message):
    return logging.LogRecord(name, logging.INFO, '', 1, '%s', (message,), None)


def plain(name, message):
    config = cfg.ConfigOpts()
    log.register_options(config)
    formatter = formatters.ContextFormatter(config=config)
    return formatter.format(record(name, message))


def as_json(name, message):
    return formatters.JSONFormatter().format(record(name, message))


def coloured(name, message):
    return (
        f'\x1b[00;36mINFO {name} [\x1b[01;36mreq-1 a\x1b[00m] {message}\x1b[0m'
    )


FORMATS = {
    'plain': plain,
    'json': as_json,
    'pasted': lambda *a: plain(*a).replace(' ', '\xa0'),
    'journal': lambda *a: (
        f'Dec 01 10:00:00 c nova-scheduler[7]: {coloured(*a)}'
    ),
    'syslog': lambda *a: coloured(*a).replace('\x1b', '#033'),
    'json in the journal': lambda *a: f'Dec 01 c nova[7]: {as_json(*a)}',
    'journal json': lambda *a: json.dumps({'MESSAGE': plain(*a)}),
    'journal bytes': lambda *a: json.dumps(
        {'MESSAGE': list(coloured(*a).encode())}, separators=(',', ':')
    ),
    'docker': lambda *a: json.dumps({'log': as_json(*a)}).replace('/', r'\/'),
}


@pytest.fixture
def report(tmp_path, capsys):
    def run(*contents, flags=('--format', 'json')):
        paths = [tmp_path / f'{i}.log' for i in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        status = main.main(['report', *flags, *map(str, paths)])
        out, err = capsys.readouterr()
        return status, json.loads(out) if flags and out else out, err

    return run


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_comes_back(host, flavor):
    written = dataclasses.replace(MOVES, chosen=host, flavor=flavor)
    assert line(written).isascii() and line(written).isprintable()
    assert log_lines.Difference.find_in(line(written)) == written


@pytest.mark.parametrize('form', FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same(report, form):
    lines = [
        form(OURS, STARTED),
        form(OURS, line(MOVES)),
        form('nova.scheduler.manager', f'hint: INFO {OURS} {line(FAILS)}'),
    ]
    status, found, _ = report('\n'.join(lines))
    assert (status, found['result']) == (0, 'safe')
    assert found['starts_in_report_mode'] == 1
    assert found['differences'] == [
        {
            'outcome': 'would-move',
            'code': 'smt-required',
            'requests': 1,
            'flavors': {FLAVOR: 1},
            'hosts': {'old': 1},
        }
    ]
    status, found, _ = report('\r\n'.join([*lines, form(OURS, line(FAILS))]))
    (failure,) = found['failures']
    assert failure.pop('place').endswith('0.log:4')
    assert (status, failure) == (3, dataclasses.asdict(FAILS))


@pytest.mark.parametrize('packer', [gzip, bz2, lzma])
def test_packed_and_overlapping_logs_count_once(report, packer):
    # logrotate's copytruncate leaves zeros at the start.
    text = b'\0' * 99 + b'\xff\n' + plain(OURS, line(FAILS)).encode()
    packed = packer.compress(text)
    assert report(packed)[0] == 3
    assert len(report(packed, text)[1]['failures']) == 1
    status, _, error = report(packed[:-20])
    assert status == 1 and 'Cannot read' in error


@pytest.mark.parametrize(
    'content, cause',
    [
        (plain(OURS, line(FAILS))[:-9], 'cut off'),
        (plain(OURS, 'Report mode: enforce would have refused'), 'older'),
        (line(FAILS).encode('utf-16'), 'UTF-16'),
        (gzip.compress(b'LPKSHHRH\0\0'), 'journalctl'),
    ],
)
def test_what_may_hide_a_failure_is_an_error(report, content, cause):
    status, _, error = report(content)
    assert status == 1 and cause in error


def test_table_answers_the_question(report):
    status, out, _ = report(plain(OURS, line(FAILS)), flags=())
    assert status == 3 and 'Not safe to enforce' in out
    assert 'a "b" \\ | [red] 100% é\\n (1)' in out
    assert 'Safe to enforce' in report(plain(OURS, STARTED), flags=())[1]
    status, out, _ = report('', flags=())
    assert status == 0 and 'no start in report mode' in out
    assert main.main(['report', '/no/such/log']) == 1
