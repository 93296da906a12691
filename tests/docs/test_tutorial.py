"""Runs the tutorial's commands, and compares what they print."""

import pathlib
import re
import shlex
import shutil
import textwrap

from tests import clouds
from tests.simulator import running

_TUTORIAL = running.ROOT / 'doc' / 'source' / 'tutorial.rst'
_BLOCK = re.compile(r'code-block:: console\n\n((?:   .*\n|\n)+)')
_MOVE = re.compile(r'\| \d+ \| \S+ \| \S+ \| \S+ \| ((?:live|cold) .*)')


def _sessions():
    """Each command, and the lines that the page shows under it."""
    for block in _BLOCK.findall(_TUTORIAL.read_text()):
        text = textwrap.dedent(block).replace('\\\n', ' ')
        for session in re.split(r'^\$ ', text, flags=re.MULTILINE)[1:]:
            command, *shown = session.splitlines()
            yield shlex.split(command), shown


def _comparable(lines):
    """Without the widths of columns, and the choice among equal moves."""
    moves, others = [], []
    for line in filter(None, (' '.join(x.split()) for x in lines)):
        if move := _MOVE.fullmatch(line):
            moves.append(move[1])
        elif not line.startswith('+-'):
            others.append(line)
    return sorted(moves), others


def _pattern(line):
    """Three dots stand for the rest of a line, and any lines after it."""
    if line == '...':
        return r'(.*\n)*'
    if line.endswith(' ...'):
        return re.escape(line.removesuffix(' ...')) + r'(.*\n)+'
    return re.escape(f'{line}\n')


def test_each_command_prints_what_the_page_shows(tmp_path, monkeypatch):
    shutil.copy(running.EXAMPLES / 'tutorial' / 'cloud.yaml', tmp_path)
    monkeypatch.chdir(tmp_path)
    commands = []
    for (program, *argv), shown in _sessions():
        assert program == 'nova-sched-ext'
        target = None
        if '>' in argv:
            *argv, _, target = argv
        done = clouds.command(*argv)
        assert done.status in (0, 3) and not done.err, (argv, done.err)
        printed = done.out.replace(str(tmp_path), '/home/you/tutorial')
        if target:
            pathlib.Path(target).write_text(printed)
            printed = ''
        moves, lines = _comparable(printed.splitlines())
        shown_moves, shown_lines = _comparable(shown)
        assert moves == shown_moves, printed
        pattern = ''.join(map(_pattern, shown_lines))
        assert re.fullmatch(pattern, ''.join(f'{x}\n' for x in lines)), printed
        commands.append(argv[0])
    assert {'overview', 'explain', 'plan', 'capacity'} <= set(commands)


def test_the_cure_for_the_rack_works(tmp_path):
    text = (running.EXAMPLES / 'tutorial' / 'cloud.yaml').read_text()
    cured = tmp_path / 'cloud.yaml'
    cured.write_text(text.replace('db-3, rack: e', 'db-3, rack: f'))
    done = clouds.command('capacity', '--survive=rack', '--snapshot', cured)
    assert done.status == 0, done.out
