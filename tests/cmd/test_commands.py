"""The commands as users run them, with the worker process."""

import contextlib
import importlib.util
import io
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from unittest import mock

import pytest

from benchmarks import audit_site
from nova_sched_ext.cloud import file
from nova_sched_ext.cmd import main
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.simulator.embedded import services
from tests.simulator import running

DEMO = running.EXAMPLES / 'demo.yaml'


def run(*argv, **variables):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith('OS_')
    }
    return subprocess.run(
        [sys.executable, '-m', main.__name__, *argv],
        capture_output=True,
        text=True,
        env={**environment, **variables},
    )


def test_demo_prints_what_the_docs_show():
    done = run(
        *('simulate', DEMO, '--compare'),
        # Neither may reach the embedded scheduler.
        PYTHONHASHSEED='random',
        OS_FILTER_SCHEDULER__HOST_SUBSET_SIZE='many',
    )
    page = (running.ROOT / 'doc/source/simulate.rst').read_text()
    assert done.returncode == 0, done.stderr
    assert 'Traceback' not in done.stderr
    assert 'wrong-owner' in done.stdout
    assert textwrap.indent(done.stdout, '   ') in page


def test_json_and_the_plugins_warnings(write):
    path = write("""
        aggregates:
        - {name: odd, hosts: a, metadata: {ram_allocation_ratio: x}}
        hosts: [{name: a}]
        flavors: [{name: f, vcpus: 1}]
        requests: [{name: zoë, flavor: f, count: 2}]
        """)
    done = run('simulate', '--format', 'json', path)
    result = json.loads(done.stdout)
    ((first, _),) = (each['outcomes'] for each in result['runs'])
    assert (first['guest'], first['host']) == ('zoë-1', 'a')
    assert first['allocations'] == {'a': {'VCPU': 1, 'MEMORY_MB': 1024}}
    (warning,) = result['warnings']
    assert 'odd' in warning
    assert f'warning: {warning}' in done.stderr


def test_mistake_found_by_the_worker_has_its_line(write):
    path = write('options:\n  scheduler:\n    max_atempts: 2')
    done = run('simulate', path)
    assert (done.returncode, done.stdout) == (1, '')
    assert done.stderr.splitlines()[-1] == (
        f'nova-sched-ext: error: {path}:4: options.scheduler.max_atempts: '
        f"unknown option; did you mean 'max_attempts'?"
    )


@pytest.mark.parametrize('number', [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_quietly_and_leaves_no_copy(tmp_path, number):
    process = subprocess.Popen(
        [sys.executable, '-m', main.__name__, 'simulate', DEMO],
        stderr=subprocess.PIPE,
        env={**os.environ, 'TMPDIR': str(tmp_path)},
        # A shell starts a background job with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not list(tmp_path.glob('*/log')):
        time.sleep(0.05)
    time.sleep(0.2)
    process.send_signal(number)
    assert process.communicate()[1] == b''
    assert process.returncode == 128 + number
    assert list(tmp_path.iterdir()) == []


def test_live_explain_changes_nothing(write, tmp_path):
    cloud = file.load(
        write("""
        hosts: [{name: a, cores: 2, cell: one}, {name: b, cell: two}]
        flavors: [{name: f, vcpus: 4}]
        """)
    )
    methods = set()
    with services.running(cloud, tmp_path) as site:

        def placement(environ, start_response):
            methods.add(environ['REQUEST_METHOD'])
            return site.placement_app(environ, start_response)

        with audit_site.serving(placement) as url:
            nova_conf = audit_site.write_nova_conf(tmp_path, site, url)
            before = {p: p.read_bytes() for p in tmp_path.glob('*.sqlite')}
            done = run(
                *('--config-file', nova_conf, 'explain', '--flavor', 'f'),
                *('--count', '9', '--format', 'json'),
            )
    assert done.returncode == 3, done.stderr
    result = json.loads(done.stdout)
    assert (result['scheduler'], result['placed']) == ('plugin', 8)
    assert [host['stop']['code'] for host in result['hosts']] == [
        'amount-not-allowed',
        'provider-full',
    ]
    assert methods == {'GET'}
    assert len(before) == 5
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    'argv', [['simulate', 'x'], ['explain', '--flavor', 'f']]
)
def test_missing_extra_is_named(monkeypatch, capsys, argv):
    real = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        'find_spec',
        lambda name, *rest: None if name == 'placement' else real(name, *rest),
    )
    assert main.main(argv) == 1
    assert 'needs the "simulate" extra' in capsys.readouterr().err


def test_help_loads_nothing_slow():
    code = (
        'import sys; from nova_sched_ext.cmd import main; main.flags.parser();'
        'slow = {"nova", "oslo_config", "placement", "sqlalchemy"};'
        'print(slow & set(sys.modules))'
    )
    output = subprocess.check_output([sys.executable, '-c', code], text=True)
    assert output == 'set()\n'


def test_config_options_go_before_and_after_the_command(monkeypatch):
    from nova_sched_ext.cmd.commands import audit

    seen = []
    monkeypatch.setattr(audit, 'run', lambda args: seen.append(args) or 0)
    argv = 'audit --config-file b --config-dir c'
    main.main(['--config-file', 'a', *argv.split()])
    assert (seen[0].config_file, seen[0].config_dir) == (['a', 'b'], ['c'])


def test_usage_error_is_no_verdict():
    with pytest.raises(SystemExit) as raised:
        main.main(['explain', '--hint', 'no-equals-sign'])
    assert raised.value.code == 1


def test_progress_is_a_bar_on_a_terminal_and_rare_in_a_log(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress.time, 'monotonic', lambda: now[0])
    terminal, log = io.StringIO(), io.StringIO()
    terminal.isatty = lambda: True
    with progress.Progress(terminal) as bar, progress.Progress(log) as lines:
        for done, now[0] in ((1, 1.0), (2, 11.0), (3, 12.0)):
            bar('Loading', done, 4)
            lines('Loading', done, 4)
    assert 'Loading [############............] 2/4' in terminal.getvalue()
    assert terminal.getvalue().endswith('\r\x1b[K')
    assert log.getvalue() == 'Loading 2/4\n'


@pytest.mark.parametrize(
    'line', ['capacity', 'check-config --suggest /dev/null --host web-a-1']
)
def test_the_bar_is_wiped_before_any_output(line):
    cloud = running.EXAMPLES / 'tutorial' / 'cloud.yaml'
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with (
        contextlib.redirect_stdout(terminal),
        contextlib.redirect_stderr(terminal),
        mock.patch('logging.captureWarnings'),
    ):
        main.main([*line.split(), '--snapshot', str(cloud)])
    bars, _, printed = terminal.getvalue().rpartition('\r\x1b[K')
    assert 'Reading the cloud file' in bars and '\n' not in bars
    assert printed.startswith(('+-', 'warning: ', '/dev/null', 'Files: '))


@pytest.mark.parametrize('line', ['capacity', 'plan mend', 'overview a.html'])
def test_a_command_that_needs_nova_says_so(line):
    code = (
        'import sys; sys.modules["nova"] = None;'
        'from nova_sched_ext.cmd import main; sys.exit(main.main())'
    )
    done = subprocess.run(
        [sys.executable, '-c', code, *line.split()],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and 'needs the "simulate" extra' in done.stderr


def test_audit_places_short_guests_without_novas_warnings(write):
    path = write("""
        hosts: [{name: a}]
        flavors:
        - {name: pin, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
        - {name: small, vcpus: 1}
        guests: [{flavor: pin, host: a}, {flavor: small, host: a}]
        """)
    done = run('audit', '--snapshot', path, '--check=cpus', '--format=nagios')
    assert done.returncode == 2
    assert 'Warning' not in done.stderr
    assert '1 pinned-floating-conflict' in done.stdout
