"""The ``[mdev_<type>]`` sections, which give nova's vGPUs their class."""

from collections.abc import Iterator
import re

import os_resource_classes as orc
from oslo_config.types import Integer

from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud.model import ConfigProblem

_CLASS = re.compile(r'VGPU|CUSTOM_[A-Z0-9_]{1,248}')
_COUNT = Integer(min=1)


def check(merged: values.Merged) -> Iterator[ConfigProblem]:
    if not merged.is_usable(options.MDEV_TYPES):
        return
    types = _types(merged)
    homes = {f'mdev_{name}' for name in types}
    # Of the three options, only this one is still read under the old header.
    old = {(f'vgpu_{name}', 'device_addresses') for name in types}
    for setting in merged.lines():
        if setting.name not in options.MDEV_OPTIONS or setting.key in old:
            continue
        if setting.section not in homes:
            yield _misplaced(setting, sorted(homes))
        elif setting.name == 'max_instances':
            yield from values.refused(setting, _COUNT)
        elif setting.name == 'mdev_class' and not (
            _CLASS.fullmatch(setting.value) or '$' in setting.value
        ):
            yield setting.finding(
                findings.INVALID_VALUE,
                findings.FAILURE,
                'The value of mdev_class is not valid.',
                values.MOVE_COMMENT
                if values.COMMENT.search(setting.value)
                else 'Set it to VGPU, or to CUSTOM_ and then capitals, digits '
                'or underscores.',
            )


def classes(merged: values.Merged) -> set[str]:
    """The resource classes that nova would give its mediated devices."""
    named = {
        setting.section: setting.value
        for setting in merged.lines()
        if setting.name == 'mdev_class'
    }
    return {named.get(f'mdev_{name}', orc.VGPU) for name in _types(merged)}


def _types(merged: values.Merged) -> list[str]:
    enabled = merged.get(options.MDEV_TYPES)
    # oslo.config compares the names of sections in lower case.
    return [name.lower() for name in enabled.parsed] if enabled else []


def _misplaced(setting: reader.Setting, homes: list[str]) -> ConfigProblem:
    plain = [f'[{home}]' for home in homes if re.fullmatch(r'[\w.-]+', home)]
    return setting.finding(
        findings.OPTION_IN_WRONG_SECTION,
        findings.WARNING,
        f'Nova reads {setting.name} only in [mdev_<type>], for a type in '
        '[devices] enabled_mdev_types, and ignores it here.',
        f'Move it to {" or ".join(plain)}.'
        if plain
        else 'List the type in enabled_mdev_types, and name the section '
        'after it.',
    )
