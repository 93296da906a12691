"""Single values of a cloud file: text to Python, by the type asked for."""

import math
import re
import sys
from typing import Any
import unicodedata

from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud.file import limits
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import syntax

_WHOLE = re.compile(r'[-+]?[0-9]{1,18}(\.0*)?')
_CANONICAL_WHOLE = re.compile(r'0|-?[1-9][0-9]{0,17}')
_CANONICAL_NUMBER = re.compile(r'-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?')
_CONTROL = re.compile(r'[\x00-\x1f\x7f-\x9f]')
_BOOLEANS = {
    **dict.fromkeys(('true', 'yes', 'on', 'y', '1'), True),
    **dict.fromkeys(('false', 'no', 'off', 'n', '0'), False),
}


def unexpected(wanted: str, node: Any) -> location.Invalid:
    if isinstance(node, str):
        found = location.quote(node)
    elif node is None:
        found = 'nothing'
    else:
        found = 'a mapping' if isinstance(node, dict) else 'a list'
    return location.Invalid(f'expected {wanted}, found {found}')


def text(node: Any) -> str:
    if not isinstance(node, str):
        raise unexpected('text', node)
    return sys.intern(str(node))


def tidy(name: str) -> str:
    """Gives names that look the same the same Unicode form and no padding."""
    return unicodedata.normalize('NFC', name).strip()


def name(node: Any) -> str:
    tidied = tidy(text(node))
    if not 0 < len(tidied) <= 255 or _CONTROL.search(tidied):
        raise unexpected('a name of 1 to 255 printable characters', node)
    return tidied


def whole_number(node: Any) -> int:
    if not isinstance(node, str) or not _WHOLE.fullmatch(node.strip()):
        raise unexpected('a whole number', node)
    digits, _, zeros = node.strip().partition('.')
    if len(zeros) == 3:
        # In many countries, 1.000 means one thousand.
        raise unexpected('a whole number without separators', node)
    return int(digits)


def number(node: Any) -> float:
    try:
        value = float(node)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise unexpected('a number such as 1.5', node)
    return value


def boolean(node: Any) -> bool:
    value = _BOOLEANS.get(str(node).strip().lower()[:9])
    if value is None:
        raise unexpected('true or false', node)
    return value


def anything(node: Any) -> object:
    """An option's value, whose type only nova knows."""
    if isinstance(node, list):
        return [anything(item) for item in node]
    if isinstance(node, dict):
        return {str(key): anything(value) for key, value in node.items()}
    if node is None:
        return None
    if not isinstance(node, syntax.Quoted):
        if node in ('true', 'false'):
            return node == 'true'
        if _CANONICAL_WHOLE.fullmatch(node):
            return int(node)
        if _CANONICAL_NUMBER.fullmatch(node):
            return float(node)
    return str(node)


def cpu_set(node: Any) -> frozenset[int]:
    """Nova's notation, such as ``4-12,^8,15``, or a list of its parts."""
    if isinstance(node, list):
        node = ','.join(text(part) for part in node)
    try:
        return cpu_sets.parse(text(node), limits.CPUS - 1)
    except ValueError as error:
        raise location.Invalid(
            f'expected a CPU set such as "4-12,^8,15"; this one {error}'
        ) from None
