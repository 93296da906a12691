"""The command lines in the manual parse, and released ones keep working."""

import pathlib
import re
import shlex

import pytest

from nova_sched_ext.cmd import flags as cmd_flags
from nova_sched_ext.cmd import main
from tests.docs import interface

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [ROOT / 'README.rst', *sorted(ROOT.glob('doc/source/*.rst'))]
_COMMANDS = '|'.join(cmd_flags.parser()._subparsers._group_actions[0].choices)
# A line of a code block, with the lines that continue it.
_BLOCK = re.compile(
    r'^ +(?:[$#] )?(?:\S+=\S+ )*(?:\S*/)?nova-sched-ext '
    rf'((?:-|{_COMMANDS})(?:.*\\\n)*.*)',
    re.M,
)
_INLINE = re.compile(rf'``(?:nova-sched-ext )?((?:{_COMMANDS})\s[^`]+)``')


def _words(line):
    """Up to what the shell itself takes, such as a pipe or a comment."""
    lexer = shlex.shlex(line.replace('\\\n', ' '), None, True, True)
    lexer.whitespace_split = True
    words = []
    for word in lexer:
        if word and set(word) <= set('|&;<>)'):
            break
        words.append(word)
    return words


def _found(pattern):
    return [
        pytest.param(line, id=f'{page.stem}: {" ".join(line.split())[:50]}')
        for page in PAGES
        for line in pattern.findall(page.read_text())
    ]


@pytest.mark.parametrize('line', _found(_BLOCK))
def test_a_command_line_parses(line, capsys):
    try:
        main.parse(_words(line))
    except SystemExit as ended:
        assert ended.code == 0, capsys.readouterr().err


def test_no_command_line_is_overlooked():
    prompts = sum(p.read_text().count('$ nova-sched-ext ') for p in PAGES)
    assert len(_found(_BLOCK)) >= prompts > 0
    inline = {found.values[0] for found in _found(_INLINE)}
    assert {'plan evacuate', 'capacity --survive host'} <= inline


def test_a_flag_in_a_sentence_belongs_to_its_command():
    known = {
        (words[1], word)
        for words in map(str.split, interface.flags(cmd_flags.parser()))
        for word in words
    }
    wrong = [
        found.id
        for found in _found(_INLINE)
        for flag in re.findall(r'(?<![\w-])--[a-z-]+', found.values[0])
        if (found.values[0].split()[0], flag) not in known
    ]
    assert wrong == []


def test_every_released_flag_and_json_field_is_still_there():
    released = pathlib.Path(__file__).with_name('released-interface.txt')
    assert (
        set(released.read_text().splitlines()) - interface.listing() == set()
    )
