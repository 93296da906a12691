"""The ``[mdev_<type>]`` sections, which give nova's vGPUs their class."""

import re

import os_resource_classes as orc
from oslo_config.types import Integer
from oslo_config.types import List

from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.checks.config.setting import Setting
from nova_sched_ext.cloud.model import ConfigProblem

_CLASS = re.compile(r'VGPU|CUSTOM_[A-Z0-9_]{1,248}')
_COUNT = Integer(min=1)
_PCI_ADDRESS = re.compile(r'[\da-fA-F]{4}:[\da-fA-F]{2}:[\da-fA-F]{2}.[0-7]')
#: From nova 34 on, such a name may stand for a path in /sys/devices/virtual.
_VIRTUAL_DEVICE = re.compile(r'(?!pci_|\d)[\w-]+')


def check(merged: values.Merged) -> Findings:
    if not merged.is_usable('enabled_mdev_types'):
        return
    types = _types(merged)
    yield from _addresses(merged, types)
    homes = {f'mdev_{name}' for name in types}
    # Of the three options, only this one is still read under the old header.
    old = {(f'vgpu_{name}', 'device_addresses') for name in types}
    for *_, setting in merged.lines.values():
        if setting.name not in options.MDEV_OPTIONS or setting.key in old:
            continue
        if setting.section not in homes:
            yield _misplaced(setting, sorted(homes))
        elif setting.name == 'max_instances':
            yield from values.refused(setting, _COUNT)
        elif setting.name == 'mdev_class' and not (
            _CLASS.fullmatch(setting.value) or '$' in setting.value
        ):
            yield setting.failure(
                'invalid-value',
                'The value of mdev_class is not valid.',
                setting.cure(
                    'Set it to VGPU, or to CUSTOM_ and then capitals, digits '
                    'or underscores.'
                ),
            )


def _addresses(merged: values.Merged, types: list[str]) -> Findings:
    seen, without = set[str](), 0
    for name in types:
        setting = merged.line(f'mdev_{name}', 'device_addresses')
        setting = setting or merged.line(f'vgpu_{name}', 'device_addresses')
        if not setting or not setting.value.strip(', '):
            without += 1
            continue
        for address in List()(setting.value):
            if '$' in address:
                continue
            if address in seen:
                yield setting.refusal(
                    'options-conflict',
                    'A device is listed twice in device_addresses',
                    'List each device once, under one type.',
                )
            elif not (
                _PCI_ADDRESS.fullmatch(address)
                or _VIRTUAL_DEVICE.fullmatch(address)
            ):
                yield setting.refusal(
                    'invalid-value',
                    'An entry of device_addresses is no PCI address',
                    'Write whole addresses, such as 0000:84:00.0, with commas '
                    'between them and no comment after them.',
                )
            seen.add(address)
    if without > 1:
        yield merged.at('enabled_mdev_types').warning(
            'mdev-type-unused',
            f'{without} of the enabled types have no device_addresses. Nova '
            'uses only the first of them.',
            'Set device_addresses in [mdev_<type>] for the others.',
        )


def classes(merged: values.Merged) -> set[str]:
    """The resource classes that nova would give its mediated devices."""
    lines = [merged.line(f'mdev_{n}', 'mdev_class') for n in _types(merged)]
    return {line.value if line else orc.VGPU for line in lines}


def _types(merged: values.Merged) -> list[str]:
    # oslo.config compares the names of sections in lower case.
    return [name.lower() for name in merged['enabled_mdev_types'] or ()]


def _misplaced(setting: Setting, homes: list[str]) -> ConfigProblem:
    plain = [f'[{home}]' for home in homes if re.fullmatch(r'[\w.-]+', home)]
    return setting.warning(
        'option-in-wrong-section',
        f'Nova reads {setting.name} only in [mdev_<type>], for a type in '
        '[devices] enabled_mdev_types, and ignores it here.',
        f'Move it to {" or ".join(plain)}.'
        if plain
        else 'List the type in enabled_mdev_types, and name the section '
        'after it.',
    )
