"""Tables and JSON on stdout."""

from collections.abc import Collection, Iterable, Mapping, Sequence
import json
import sys

import prettytable


def format_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    wrap: Mapping[str, int] | None = None,
) -> str:
    """A table in the style of nova's own commands.

    :param right: the headings of the columns to align right.
    :param wrap: the widest that a column may be, by heading.
    """
    table = prettytable.PrettyTable(list(headings))
    for heading in headings:
        table.align[heading] = 'r' if heading in right else 'l'
    for heading, width in (wrap or {}).items():
        table.max_width[heading] = width
    for row in rows:
        table.add_row(['' if cell is None else cell for cell in row])
    return table.get_string()


def print_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Collection[str] = (),
    wrap: Mapping[str, int] | None = None,
) -> None:
    print(format_table(headings, rows, right=right, wrap=wrap))


def print_json(document: object) -> None:
    """Sets become sorted lists, and other objects their text."""
    json.dump(document, sys.stdout, indent=2, default=_plain)
    print()


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value)
    return dict(value) if isinstance(value, Mapping) else str(value)
