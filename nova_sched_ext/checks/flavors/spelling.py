"""Keys of extra specs that were meant for nova, and that it does not read."""

import functools
import re

from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import names
from nova_sched_ext.policy import smt
from nova_sched_ext.policy import spread

_TRAITS = f'trait:{smt.ALIAS}', f'trait:{smt.STANDARD_TRAIT}'
#: These are read, though nova has no validator for them.
_UNLISTED = ('hw:maxphysaddr_bits', 'hw:maxphysaddr_mode', spread.CAP_SPEC)
#: In these scopes nova's API refuses a key that it does not know.
_CLOSED = re.compile(r'(accel|hw|pci_passthrough|resources[\w-]*):[^:]*')
#: In these, whatever follows is passed on to a filter or to Placement.
_OPEN = ('aggregate_instance_extra_specs', 'capabilities', 'trait')
# About two slips in a key of the usual length, and in a scope.
_SIMILAR_KEY, _SIMILAR_SCOPE = 0.86, 0.8


def is_mistake(key: str) -> bool:
    return not _is_read(key) and bool(_CLOSED.fullmatch(key) or meant(key))


@functools.lru_cache(4096)
def meant(key: str) -> str | None:
    scope, *rest = re.split('[:.]', key.strip(), maxsplit=1)
    if rest and (right := names.nearest(scope, _scopes(), _SIMILAR_SCOPE)):
        whole = f'{right}:{rest[0]}'
        if whole != key and _is_read(whole):
            return whole
    return names.nearest(key.strip(), _keys(), _SIMILAR_KEY)


def _is_read(key: str) -> bool:
    scope, colon, name = key.partition(':')
    if scope.startswith('trait'):
        return name == smt.ALIAS or nova_adapter.knows_extra_spec(key)
    if colon and scope in _OPEN:
        return True
    return key in _UNLISTED or nova_adapter.knows_extra_spec(key)


@functools.cache
def _keys() -> set[str]:
    # Placement refuses any other wrong trait, and the fit check says so.
    novas = (n.replace('{group}', '') for n in nova_adapter.extra_specs())
    return {*_TRAITS, *_UNLISTED} | {
        name for name in novas if '{' not in name and 'trait:' not in name
    }


@functools.cache
def _scopes() -> set[str]:
    return {*_OPEN, *(key.partition(':')[0] for key in _keys() if ':' in key)}
