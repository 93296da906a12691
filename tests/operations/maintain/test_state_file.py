"""The state file, its locks, and the process that runs the program."""

import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from nova_sched_ext import errors
from nova_sched_ext.operations.maintain import operator_program
from nova_sched_ext.operations.maintain.state_file import StateFile

RELEASED = pathlib.Path(__file__).parent / 'data' / 'version-1.json'
TEXT = RELEASED.read_text()
A, B = (f'7c1f0c1e-52b7-4a0e-8a55-9d2f6e4b000{name}' for name in 'ab')


@pytest.fixture
def state(tmp_path):
    state = StateFile(shutil.copy(RELEASED, tmp_path / 'state.json'))
    state.load()
    return state


def script(folder, text):
    path = folder / 'the program'
    path.write_text(f'#!/bin/sh\ncd "{folder}"\n{text}\n')
    path.chmod(0o755)
    return operator_program.find(str(path))


def test_version_1_opens_and_is_saved_whole(state):
    assert state.saved.stages == {'a': 'done', 'b': 'emptying'}
    assert state.saved.plan.moves[0].name == 'café'
    before = state.saved
    state.save()
    state.load()
    assert state.saved == before


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('', 'is empty'),
        (TEXT[:200], 'cut short or damaged'),
        ('{"version": 1, "moves": []}', 'no state file'),
        (TEXT.replace('_version": 1', '_version": 2'), "not '2'"),
        (TEXT.replace('"done"', '"dome"'), 'stages.a: expected one of'),
        (TEXT.replace('"a": "done"', '"z": "done"'), 'lacks this host'),
        (TEXT.replace('0b0e5a52-', ''), 'is no UUID'),
    ],
    ids=lambda value: value[:12],
)
def test_damaged(state, text, cause):
    pathlib.Path(state.path).write_text(text)
    with pytest.raises(errors.Error, match=f'state.json.*{cause}'):
        state.load()


def test_of_another_cloud(state):
    state.check_cloud({A: 'a', 'new': 'c'})
    for nodes in ({A: 'a', 'other': 'b'}, {'other': 'c'}):
        with pytest.raises(errors.Error, match='another cloud'):
            state.check_cloud(nodes)


def test_two_runs_cannot_share_one(state, tmp_path):
    (tmp_path / 'link').symlink_to(state.path)
    other = StateFile(tmp_path / 'link')
    with state.locked():
        state.set_stage('done', 'b')
        with pytest.raises(errors.Error, match='Another'), other.locked():
            pass
    with other.locked():
        other.load()
    assert other.at('done') == ['a', 'b']


def test_a_host_name_is_one_argument(state, tmp_path):
    name = '$(touch x); *'
    state.begin({name: B}, 'other')
    path = script(tmp_path, 'printf "%s\\n" "$@" >> ran; [ "$1" != b ]')
    operator_program.run(state, path, [name, 'b'], lambda: None)
    assert sorted((tmp_path / 'ran').read_text().splitlines()) == [name, 'b']
    assert (state.at('returning'), state.at('started')) == ([name], ['b'])
    assert state.saved.failures == {'b': 'exited with status 1'}
    with pytest.raises(errors.Error, match='No shell is used'):
        operator_program.find('sh -c true')


@pytest.mark.parametrize('supervisor_too', [False, True])
def test_a_program_outlives_a_killed_run(state, tmp_path, supervisor_too):
    # As ssh does, it closes all but its standard descriptors.
    (tmp_path / 'work.py').write_text(
        'import os, sys, time\n'
        'os.closerange(3, 1024)\n'
        'assert not sys.stdin.read()\n'
        'os.mkdir("began")\n'
        'while not os.path.exists("end"):\n'
        '    time.sleep(0.05)\n'
    )
    path = script(tmp_path, f'exec {sys.executable} work.py')
    code = (
        'import signal, sys\n'
        # Under nohup, the run would otherwise ignore the hang-up and not end.
        'signal.signal(signal.SIGHUP, signal.SIG_DFL)\n'
        'from nova_sched_ext.operations.maintain import state_file\n'
        'from nova_sched_ext.operations.maintain import operator_program\n'
        'state = state_file.StateFile(sys.argv[1])\n'
        'state.load()\n'
        'state.owner()\n'
        'with state.locked():\n'
        '    operator_program.run(state, sys.argv[2], ["b"], lambda: None)\n'
    )
    try:
        with subprocess.Popen(
            [sys.executable, '-c', code, state.path, path],
            start_new_session=True,
        ) as run:
            while not (tmp_path / 'began').exists():
                assert run.poll() is None
                time.sleep(0.05)
            (supervisor,) = psutil.Process(run.pid).children()
            os.killpg(run.pid, signal.SIGHUP)
        if supervisor_too:
            supervisor.kill()
            time.sleep(0.2)
        assert state.programs_are_running()
    finally:
        (tmp_path / 'end').touch()
    with state.locked():
        operator_program.wait_for_earlier_run(state, lambda news: None)
        state.load()
    assert state.at('started' if supervisor_too else 'returning') == ['b']
