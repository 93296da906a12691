"""Phrases that many of the tools' messages share."""

from collections.abc import Sequence

_NAMES_SHOWN = 5


def first_few(names: Sequence[str]) -> str:
    """``a, b, c, d, e and 3 more``"""
    shown = ', '.join(names[:_NAMES_SHOWN])
    more = len(names) - _NAMES_SHOWN
    return f'{shown} and {more} more' if more > 0 else shown
