"""``report`` on lines that oslo.log's own formatters wrote."""

import bz2
import dataclasses
import gzip
import io
import json
import logging
import lzma
import tarfile
import zipfile

from hypothesis import given
from hypothesis import strategies as st
from oslo_config import cfg
from oslo_log import formatters
from oslo_log import log
import pytest

from nova_sched_ext.cmd import main
from nova_sched_ext.cmd.logs import reading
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
JUDGED = [log_lines.judged(f'req-{n}', f'i-{n}') for n in (7, 8, 9)]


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
    'relayed': lambda *a: f'10:00 INFO nova.example.com n[7]: {plain(*a)}',
    'grep': lambda *a: plain(*a).replace('mode', '\x1b[31m\x1b[Kmode\x1b[m'),
    'json in the journal': lambda *a: f'Dec 01 c nova[7]: {as_json(*a)}',
    'journal json': lambda *a: json.dumps({'MESSAGE': plain(*a)}),
    'journal bytes': lambda *a: json.dumps(
        {'MESSAGE': list(coloured(*a).encode())}, separators=(',', ':')
    ),
    'docker': lambda *a: json.dumps({'log': as_json(*a)}).replace('/', r'\/'),
}


SUFFIXES = {b'\x1f\x8b': '.gz', b'BZ': '.bz2', b'\xfd7': '.xz'}


@pytest.fixture
def report(tmp_path, capsys):
    def run(*contents, flags=('--format', 'json')):
        paths = [
            tmp_path / f'{i}.log{SUFFIXES.get(content[:2], "")}'
            for i, content in enumerate(contents)
        ]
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
    assert reading.read(line(written)).differences == [written]


@pytest.mark.parametrize('form', FORMATS.values(), ids=FORMATS)
def test_every_format_gives_the_same(report, form):
    lines = [
        form(OURS, STARTED),
        form(OURS, line(MOVES)),
        form('nova.scheduler.manager', f'hint: INFO {OURS} {line(FAILS)}'),
    ]
    status, found, _ = report('\n'.join(lines))
    assert (status, found['result']) == (0, 'safe')
    assert found['starts_in_report_mode'] == found['requests'] == 1
    assert [place[-2:] for place in found['quoted']] == [':3']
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


@pytest.mark.parametrize('form', FORMATS.values(), ids=FORMATS)
def test_safe_needs_enough_requests(report, form):
    def answer(messages, *flags):
        log = '\n'.join(form(OURS, message) for message in messages)
        status, found, _ = report(log, log, flags=('--format=json', *flags))
        return status, found['result'], found['requests']

    assert answer([STARTED]) == (3, 'no-evidence', 0)
    assert answer([STARTED], '--min-requests=1') == (3, 'no-evidence', 0)
    assert answer(JUDGED) == (0, 'safe', 3)
    # Without the hook, one request has both kinds of line.
    both = [*JUDGED, log_lines.judged('req-2', 'i-1'), line(MOVES)]
    assert answer(both, '--min-requests=4') == (0, 'safe', 4)
    assert answer(both, '--min-requests=5') == (3, 'no-evidence', 4)


SAFE = plain(OURS, JUDGED[0]).encode() + b'\n'
UNSAFE = plain(OURS, line(FAILS)).encode() + b'\n'
RECORDS = [
    json.loads(as_json(*each))
    for each in (
        ('nova.filters', 'x'),
        (OURS, line(MOVES)),
        (OURS, line(FAILS)),
    )
]


def tar_of(*contents):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode='w') as archive:
        for number, content in enumerate(contents):
            member = tarfile.TarInfo(f'{number}.log')
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def zip_of(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, 'w', zipfile.ZIP_DEFLATED) as archive:
        archive.writestr('a.log', content)
    return stream.getvalue()


WITH_A_FAILURE = {
    'array': json.dumps(RECORDS),
    'indented array': json.dumps(RECORDS, indent=2),
    'search result': json.dumps({'hits': [{'_source': r} for r in RECORDS]}),
    'one line': SAFE.strip() + UNSAFE,
    'after a line of nova': plain('nova.filters', 'x').encode() + UNSAFE,
    'tar': gzip.compress(tar_of(SAFE, UNSAFE)),
    'two streams': bz2.compress(SAFE) + bz2.compress(UNSAFE * 999),
    'utf-16': (SAFE + UNSAFE).decode().encode('utf-16'),
}


@pytest.mark.parametrize('name', WITH_A_FAILURE)
def test_a_failure_is_found_whatever_surrounds_it(report, name):
    status, found, _ = report(WITH_A_FAILURE[name])
    assert (status, len(found['failures'])) == (3, 1)


HIDING = {
    'older': (plain(OURS, 'Report mode: enforce would have'), 'older'),
    'second of a line': (SAFE.strip() + UNSAFE[:-9], 'cut off'),
    'crash': (plain(OURS, f'note_attempt {log_lines.CRASHED}'), 'crashed'),
    'unlogged': (plain('nova', log_lines.UNLOGGED), 'are not logged'),
    'blob': ('Dec 01 c nova-scheduler[7]: [412B blob data]', 'journal does'),
    'rate limit': ('journald[1]: Suppressed 9 messages from n', 'journal do'),
    'indented bytes': (json.dumps({'MESSAGE': [27]}, indent=1), 'journal do'),
    'cut bytes': ('{"MESSAGE":[' + '123,' * 99, 'journal do'),
    'journal': (gzip.compress(b'LPKSHHRH\0\0\x02\0'), 'not text'),
    'zip': (zip_of(UNSAFE), 'not text'),
    'gzip in tar': (tar_of(SAFE, gzip.compress(UNSAFE)), 'not text'),
    'long line': (b'x' * (16 << 20), '16 MiB'),
    **{
        name: content
        for packer in (gzip, bz2, lzma)
        for name, content in {
            f'text, {packer.__name__}': (
                SAFE + packer.compress(UNSAFE),
                'not text',
            ),
            f'{packer.__name__}, text': (
                packer.compress(SAFE) + UNSAFE,
                'Cannot read',
            ),
        }.items()
    },
}


@pytest.mark.parametrize('name', HIDING)
def test_what_may_hide_a_failure_is_an_error(report, name):
    content, cause = HIDING[name]
    status, out, error = report(SAFE, content, flags=())
    assert status == 1 and cause in error and 'Safe' not in out


@pytest.mark.parametrize('packer', [gzip, bz2, lzma])
def test_a_log_with_the_wrong_suffix_is_an_error(tmp_path, capsys, packer):
    suffix = SUFFIXES[packer.compress(b'')[:2]]
    (tmp_path / 'safe').write_bytes(SAFE)
    for name, content in {
        'packed.log': packer.compress(UNSAFE),
        f'plain{suffix}': UNSAFE,
    }.items():
        (tmp_path / name).write_bytes(content)
        argv = ['report', str(tmp_path / 'safe'), str(tmp_path / name)]
        assert main.main(argv) == 1
        assert name in capsys.readouterr().err


def test_no_cut_or_break_hides_a_failure(report):
    for at in range(UNSAFE.index(b'summary') + 7, len(UNSAFE) - 1, 3):
        assert report(SAFE + UNSAFE[:at])[0] == 1
        assert report(SAFE + UNSAFE[:at] + b'\n' + UNSAFE[at:])[0] in (1, 3)


def test_a_request_judged_without_the_hook_may_have_failed(report):
    unknown = dataclasses.replace(MOVES, outcome='may-move')
    status, found, _ = report(plain(OURS, line(unknown)))
    assert (status, found['result']) == (3, 'unsure')


def test_table_answers_the_question(report):
    status, out, _ = report(UNSAFE, flags=())
    assert status == 3 and 'Not safe to enforce' in out
    assert 'a "b" \\ | [red] 100% é\\n (1)' in out
    assert 'judged: 1.\nSafe to enforce' in report(SAFE, flags=())[1]
    assert 'No evidence' in report(plain(OURS, STARTED), flags=())[1]
    status, out, _ = report('', flags=())
    assert status == 3 and 'no start in report mode' in out
    assert main.main(['report', '/no/such/log']) == 1
