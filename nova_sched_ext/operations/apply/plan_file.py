"""Reads what ``plan --format json`` wrote, and refuses anything else."""

from collections.abc import Iterator
import contextlib
import dataclasses
import json
from typing import Any

from oslo_utils import timeutils
from oslo_utils import uuidutils

from nova_sched_ext import errors
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import encoding
from nova_sched_ext.cloud.file import location

_VERSIONS = (str(plans.VERSION), str(plans.EVACUATION_VERSION))
_HOW_TO_SAVE = 'save one with "nova-sched-ext plan ... --format json"'


def load(path: str) -> plans.Plan:
    with reading(path, 'plan', f'; {_HOW_TO_SAVE}') as tree:
        plan = _decode(tree)
        check(plan)
    return plan


def check(plan: plans.Plan) -> None:
    """Raises Invalid."""
    _check_time(plan)
    _check_nodes(plan)
    _check_moves(plan)


@contextlib.contextmanager
def reading(path: str, kind: str, advice: str = '') -> Iterator[Any]:
    """A file's JSON object. An Invalid in the block gets the file's name."""
    try:
        text = encoding.read_text(path)
        if not text.lstrip().startswith('{'):
            what = (
                f'this is no {kind}' if text.strip() else 'the file is empty'
            )
            raise location.Invalid(what + advice)
        yield _parse(text, kind)
    except OSError as error:
        raise errors.Error(f'{path}: {error.strerror or error}') from None
    except location.Invalid as error:
        where = f'{path}:{error.line}' if error.line else path
        raise errors.Error(f'{where}: {error}') from None


def _parse(text: str, kind: str) -> Any:
    try:
        # The codec takes every number as text.
        return json.loads(
            text,
            parse_int=str,
            parse_float=str,
            parse_constant=str,
            object_pairs_hook=_once_each,
        )
    except json.JSONDecodeError as error:
        raise location.Invalid(
            f'the {kind} is cut short or damaged: {error.msg}',
            line=error.lineno,
        ) from None
    except RecursionError:
        raise location.Invalid(f'the {kind} is nested too deeply') from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise location.Invalid(f'{location.quote(key)} is given twice')
        mapping[key] = value
    return mapping


def _decode(tree: dict[str, Any]) -> plans.Plan:
    if 'version' not in tree:
        raise location.Invalid(f'this has no version; {_HOW_TO_SAVE}')
    # A later version may have keys that would be reported as mistakes.
    if tree['version'] not in _VERSIONS:
        raise location.Invalid(
            f'this release reads plans of version {" or ".join(_VERSIONS)}, '
            f'not {location.quote(tree["version"])}'
        )
    plan: plans.Plan = codec.decoder(plans.Plan)(tree)
    # The goal decides which hosts must be empty at the end.
    return dataclasses.replace(plan, goal=plan.goal.strip().lower())


def _check_uuid(value: str, *place: str | int) -> None:
    if len(value) != 36 or not uuidutils.is_uuid_like(value):
        raise location.Invalid(f'{location.quote(value)} is no UUID', place)


def _check_time(plan: plans.Plan) -> None:
    if plan.read_at is not None:
        try:
            timeutils.parse_isotime(plan.read_at)
        except ValueError:
            raise location.Invalid(
                f'{location.quote(plan.read_at)} is no ISO 8601 time',
                ('read_at',),
            ) from None


def _check_nodes(plan: plans.Plan) -> None:
    for host, uuid in plan.nodes.items():
        _check_uuid(uuid, 'nodes', host)


def _check_moves(plan: plans.Plan) -> None:
    step = 1
    previous: dict[str, plans.Move] = {}
    for number, move in enumerate(plan.moves):
        _check_uuid(move.server, 'moves', number, 'server')
        before = previous.get(move.server)
        fault = None
        if move.step < step:
            fault = f'step {move.step} is out of order'
        elif move.source == move.destination:
            fault = 'the source is the destination'
        elif move.kind == 'evacuate' and plan.version == plans.VERSION:
            fault = f'an evacuation needs version {plans.EVACUATION_VERSION}'
        elif before and before.destination != move.source:
            fault = 'the server is not where its previous move left it'
        elif before and before.step == move.step:
            fault = 'the server moves twice in one step'
        if fault:
            raise location.Invalid(fault, ('moves', number))
        step, previous[move.server] = move.step, move
