"""Nova's notation for a set of CPUs, such as ``4-12,^8,15``."""

from collections.abc import Iterable
import itertools
import re

#: This is far above any kernel's limit, and keeps a typo from filling memory.
_HIGHEST = 1 << 16


def parse(text: str, highest: int = _HIGHEST) -> frozenset[int]:
    """Read a set as nova does, without needing nova.

    :raises ValueError: with text that goes on from "the set". It quotes only
        digits and signs, since the value may have swallowed a secret.
    """
    included: set[int] = set()
    excluded: set[int] = set()
    for rule in dict.fromkeys(filter(None, map(str.strip, text.split(',')))):
        shown = f' ({rule!a})' if re.fullmatch(r'[\d\W]{1,20}', rule) else ''
        try:
            ends = [int(end) for end in rule.removeprefix('^').split('-', 1)]
        except ValueError:
            raise ValueError(
                f'has a part{shown} that is no CPU number or range'
                + (' (a new line needs a comma)' if '\n' in rule else '')
            ) from None
        if ends[0] > ends[-1]:
            raise ValueError(f'has a range{shown} that runs backwards')
        if ends[-1] > highest:
            raise ValueError(f'goes too far: CPU numbers end at {highest}')
        target = excluded if rule.startswith('^') else included
        target.update(range(ends[0], ends[-1] + 1))
    return frozenset(included - excluded)


def text_of(cpus: Iterable[int]) -> str:
    parts = []
    for _, run in itertools.groupby(
        enumerate(sorted(cpus)), key=lambda pair: pair[1] - pair[0]
    ):
        first, *rest = (cpu for _, cpu in run)
        parts.append(f'{first}-{rest[-1]}' if rest else str(first))
    return ','.join(parts)
