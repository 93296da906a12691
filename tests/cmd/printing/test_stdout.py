"""A standard output that is full, closed or no longer read."""

import os
import subprocess
import sys

import pytest

from nova_sched_ext.cmd.printing import stdout


@pytest.fixture
def audit(write):
    cloud = write('hosts: [{name: a}]')
    return ['main', 'audit', '--check=owners', '--snapshot', cloud]


def run(program, *argv, redirect='', out=None):
    command = [sys.executable, '-m', f'nova_sched_ext.cmd.{program}', *argv]
    done = subprocess.run(
        ['sh', '-c', f'exec "$@" {redirect}', 'sh', *command],
        stdout=out or subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    return done.returncode, done.stderr.partition(': error: ')[
        2
    ] or done.stderr


@pytest.mark.parametrize(
    ('redirect', 'cause'),
    [('>/dev/full', 'No space left on device'), ('>&-', 'it is closed')],
)
def test_each_program_ends_with_its_error_status(audit, redirect, cause):
    said = f'Cannot write to standard output: {cause}\n'
    assert run(*audit, redirect=redirect) == (1, said)
    assert run(*audit, '--format=nagios', redirect=redirect) == (3, said)
    assert run('status', '--help', redirect=redirect) == (255, said)


def test_a_reader_that_left_or_a_closed_stderr_is_not_remarked_on(audit):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, 'wb') as pipe:
        assert run(*audit, out=pipe) == (1, '')
    assert run(*audit, redirect='2>&-') == (0, '')


def test_the_error_passes_a_library_that_catches_exceptions(monkeypatch):
    def work():
        try:
            print('x' * 100_000)
        except Exception:
            return 0

    with open('/dev/full', 'w') as full:
        monkeypatch.setattr(sys, 'stdout', full)
        assert stdout.guarded('program', work, 255) == 255
