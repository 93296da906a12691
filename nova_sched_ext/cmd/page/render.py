"""Puts the answers, the styles and the scripts into one HTML file."""

import base64
from collections.abc import Sequence
import dataclasses
import functools
import hashlib
from importlib import metadata
from importlib import resources
import re
from typing import Any

import jinja2
import markupsafe

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cmd.page import hosts
from nova_sched_ext.cmd.page import records
from nova_sched_ext.cmd.page.answers import Answers
from nova_sched_ext.cmd.printing import output

#: They run as one script, in this order.
_SCRIPTS = 'elements', 'stages', 'map', 'host', 'lists', 'search', 'start'
#: What follows a server's name in a finding. A one-line summary has no room.
_UUID = re.compile(r' \([0-9a-f-]{36}(, project [^)]{1,64})?\)')
_RESOURCE_NAMES = {
    'VCPU': 'Shared CPUs',
    'PCPU': 'Dedicated CPUs',
    'MEMORY_MB': 'Memory',
    'DISK_GB': 'Disk',
    'VGPU': 'vGPUs',
}


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A plan, and the cloud after it."""

    plan: plans.Plan
    #: For each move, why it was left out, or None if it was made.
    omissions: Sequence[str | None]
    after: Answers


def page(title: str, now: Answers, outcome: Outcome | None = None) -> str:
    stages = [now, outcome.after] if outcome else [now]
    script = '\n'.join(_asset(f'{name}.js') for name in _SCRIPTS)
    digest = hashlib.sha256(script.encode()).digest()
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies['json.dumps_kwargs'] = {'separators': (',', ':')}
    environment.filters['number'] = '{:,}'.format
    environment.filters['without_uuids'] = functools.partial(_UUID.sub, '')
    environment.globals.update(
        few=base.first_few,
        kinds=records.kinds,
        names=_RESOURCE_NAMES,
        totals=hosts.totals,
    )
    return environment.get_template('page.html').render(
        title=title,
        stages=stages,
        outcome=outcome,
        version=metadata.version('nova-sched-ext'),
        data=_as_text(_data(stages, outcome)),
        style=markupsafe.Markup(_asset('page.css')),
        script=markupsafe.Markup(script),
        script_hash=base64.b64encode(digest).decode(),
    )


def _data(stages: Sequence[Answers], outcome: Outcome | None) -> hosts.Record:
    before = hosts.records(stages[0].cloud)
    data: hosts.Record = {
        'names': _RESOURCE_NAMES,
        'gaps': [gap.kind for gap in stages[0].cloud.cloud.gaps],
        'hosts': before,
        'stages': list(map(records.of, stages)),
        'plan': None,
    }
    if outcome:
        after = hosts.records(outcome.after.cloud)
        data['plan'] = {
            'changed': [
                [position, host]
                for position, host in enumerate(after)
                if host != before[position]
            ],
            'moves': [
                {**dataclasses.asdict(move), 'omission': omission}
                for move, omission in zip(
                    outcome.plan.moves, outcome.omissions, strict=True
                )
            ],
            'unplaced': list(map(dataclasses.asdict, outcome.plan.unplaced)),
        }
    return data


def _as_text(value: Any) -> Any:
    """Spells out characters that would be invisible or reorder a line."""
    if type(value) is str:
        return output.text(value)
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    return value


def _asset(name: str) -> str:
    path = resources.files(__package__) / 'assets' / name
    return path.read_text(encoding='utf-8')
