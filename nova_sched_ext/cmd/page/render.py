"""Puts the answers, the styles and the scripts into one HTML file."""

import base64
from collections.abc import Sequence
import dataclasses
import functools
import hashlib
from importlib import metadata
import re
from typing import Any

import jinja2
import markupsafe

from nova_sched_ext.checks import base
from nova_sched_ext.cmd.page import hosts
from nova_sched_ext.cmd.page import records
from nova_sched_ext.cmd.page import wording
from nova_sched_ext.cmd.page.answers import Answers
from nova_sched_ext.cmd.page.forecast import Forecast
from nova_sched_ext.cmd.printing import output

#: They run as one script, in this order.
_SCRIPTS = (
    *('elements', 'stages', 'address'),
    *('map', 'host', 'lists', 'search', 'start'),
)
#: What follows a server's name in a finding. The summary leaves it out.
_UUID = re.compile(r' \([0-9a-f-]{36}(, project [^)]{1,64})?\)')


def page(title: str, now: Answers, forecast: Forecast | None = None) -> str:
    stages = [now, forecast.after] if forecast else [now]
    script = '\n'.join(wording.asset(f'{name}.js') for name in _SCRIPTS)
    digest = hashlib.sha256(script.encode()).digest()
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(wording.asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies['json.dumps_kwargs'] = {'separators': (',', ':')}
    environment.filters['number'] = '{:,}'.format
    environment.filters['without_uuids'] = functools.partial(_UUID.sub, '')
    environment.filters['text'] = output.text
    environment.globals.update(
        few=base.first_few,
        kinds=records.kinds,
        meaning=wording.meaning,
        names=wording.RESOURCE_NAMES,
        totals=hosts.totals,
        zone_rooms=records.zone_rooms,
    )
    return environment.get_template('page.html').render(
        title=title,
        stages=stages,
        forecast=forecast,
        version=metadata.version('nova-sched-ext'),
        data=_as_text(_data(stages, forecast)),
        style=markupsafe.Markup(wording.asset('page.css')),
        script=markupsafe.Markup(script),
        script_hash=base64.b64encode(digest).decode(),
    )


def _data(
    stages: Sequence[Answers], forecast: Forecast | None
) -> hosts.Record:
    before = hosts.records(stages[0].cloud)
    data: hosts.Record = {
        'names': wording.RESOURCE_NAMES,
        'gaps': [gap.kind for gap in stages[0].cloud.cloud.gaps],
        'hosts': before,
        'stages': list(map(records.of, stages)),
        'plan': None,
    }
    if forecast:
        after = hosts.records(forecast.after.cloud)
        data['plan'] = {
            'changed': [
                [position, host]
                for position, host in enumerate(after)
                if host != before[position]
            ],
            'moves': forecast.moves,
            'unplaced': [
                {**dataclasses.asdict(left), 'why': wording.meaning(left.code)}
                for left in forecast.plan.unplaced
            ],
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
