"""Text, tables, JSON and YAML on stdout, and messages on stderr."""

from collections.abc import Collection, Iterable, Mapping, Sequence
import contextvars
import dataclasses
import json
import math
import sys
import textwrap

import prettytable
import yaml

from nova_sched_ext.cmd.printing import progress

_BAR_WIDTH = 16
#: ``main`` sets this for ``--format yaml``. Commands then see the format
#: ``json``, so that both formats always have the same fields.
AS_YAML = contextvars.ContextVar('as_yaml', default=False)


def text(value: object) -> str:
    r"""On one line, with what would steer a terminal spelt out: ``\x1b``."""
    plain = str(value)
    if plain.isprintable():
        return plain
    return ''.join(c if c.isprintable() else ascii(c)[1:-1] for c in plain)


def print_lines(lines: Iterable[str]) -> None:
    """Each stays one line of text. A ``format_table`` needs ``split``."""
    for line in lines:
        print(text(line))


def wrapped(
    line: str, indent: int, hanging: int = 0, width: int = 79
) -> list[str]:
    """Lines that fit a terminal. Names and UUIDs stay whole, to be copied.

    :param hanging: how much further the lines after the first are indented.
    """
    return textwrap.wrap(
        text(line),
        width,
        initial_indent=' ' * indent,
        subsequent_indent=' ' * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )


def load_bar(used: int, capacity: int, digits: int = 1) -> str:
    """``[####............] 4/16``. Any use at all shows.

    :param digits: the width of ``used``, to align a column of bars.
    """
    share = min(used / capacity, 1) if capacity else 0
    filled = '#' * math.ceil(share * _BAR_WIDTH)
    return f'[{filled:.<{_BAR_WIDTH}}] {used:>{digits}}/{capacity}'


def say(line: str, end: str = '\n') -> None:
    """Print a line that is not part of the result."""
    progress.show.wipe()
    print(text(line), end=end, file=sys.stderr, flush=True)


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        say(f'warning: {line}')


def complain(program: str, message: str) -> None:
    for line in f'{program}: error: {message}'.split('\n'):
        say(line)


def format_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    wrap: Mapping[str, int] | None = None,
) -> str:
    """A table in the style of nova's own commands. Cells stay ``text``.

    A cell of several lines is given as a list.

    :param right: the headings of the columns to align right.
    :param wrap: the widest that a column may be, by heading.
    """
    table = prettytable.PrettyTable(list(map(text, headings)))
    for heading in headings:
        table.align[text(heading)] = 'r' if heading in right else 'l'
    for heading, width in (wrap or {}).items():
        table.max_width[text(heading)] = width
    for row in rows:
        table.add_row(list(map(_cell, row)))
    return table.get_string()


def _cell(value: object) -> str:
    if isinstance(value, list):
        return '\n'.join(map(text, value))
    return '' if value is None else text(value)


def print_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    wrap: Mapping[str, int] | None = None,
) -> None:
    print(format_table(headings, rows, right=right, wrap=wrap))


def print_json(document: object) -> None:
    """Dataclasses become mappings, sets sorted lists, and the rest text."""
    printed = json.dumps(document, indent=2, default=_plain)
    if AS_YAML.get():
        printed = yaml.safe_dump(json.loads(printed), sort_keys=False)
    print(printed.rstrip('\n'))


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: getattr(value, field.name) for field in fields}
    if isinstance(value, set | frozenset):
        return sorted(value)
    return dict(value) if isinstance(value, Mapping) else str(value)
