"""Reads what ``plan --format json`` wrote, and refuses anything else."""

import dataclasses
from typing import Any

from oslo_utils import timeutils
from oslo_utils import uuidutils

from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import loader
from nova_sched_ext.cloud.file import location

_VERSIONS = (str(plans.VERSION), str(plans.EVACUATION_VERSION))
_HOW_TO_SAVE = 'save one with "nova-sched-ext plan ... --format json"'


def load(path: str) -> plans.Plan:
    with loader.json_file(path, 'plan', f'; {_HOW_TO_SAVE}') as tree:
        plan = _decode(tree)
        check(plan)
    return plan


def check(plan: plans.Plan) -> None:
    """Raises Invalid."""
    _check_time(plan)
    for host, uuid in plan.nodes.items():
        _check_uuid(uuid, 'nodes', host)
    _check_moves(plan)


def _decode(tree: Any) -> plans.Plan:
    if not isinstance(tree, dict):
        raise location.Invalid(f'this is no plan; {_HOW_TO_SAVE}')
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
