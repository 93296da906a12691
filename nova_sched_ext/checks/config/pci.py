"""The JSON of the ``[pci]`` section, of which every line counts."""

from collections.abc import Mapping
import itertools
import json
import re
from typing import Any

from oslo_utils import strutils

from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.checks.config.setting import Setting
from nova_sched_ext.cloud.model import ConfigProblem

_Entry = Mapping[str, Any]

_AS_JSON = (
    'Write one JSON object, with double quotes, no comma at its end and no '
    'comment after it, or remove the line.'
)
_FLAGS = 'managed', 'live_migratable', 'one_time_use'
_MOST_ID = 0xFFFF
_MOST_IN_ADDRESS = {'domain': 0xFFFF, 'bus': 0xFF, 'slot': 0x1F, 'function': 7}
#: Older releases of nova ignore one_time_use.
_ONE_TIME_SINCE = 32


def check(merged: values.Merged) -> Findings:
    first_alias: dict[str, _Entry] = {}
    for setting in itertools.chain(*merged.lines.values()):
        is_alias = setting.key in options.PCI_ALIAS
        is_json = is_alias or setting.key in options.PCI_SPEC
        if not is_json or '$' in setting.value:
            continue
        entries = _entries(setting, is_alias)
        if entries is None:
            yield _invalid(setting, _AS_JSON)
        for entry in entries or ():
            if remedy := _flag_remedy(entry) or (
                nova_adapter.pci_alias_remedy(entry)
                if is_alias
                else _spec_remedy(entry)
            ):
                yield _invalid(setting, remedy)
            elif is_alias:
                yield from _alias(merged, setting, entry, first_alias)
            else:
                yield from _spec(merged, setting, entry)


def _entries(setting: Setting, is_alias: bool) -> list[_Entry] | None:
    try:
        parsed = json.loads(setting.value)
    except (ValueError, RecursionError):
        return None
    entries = parsed if isinstance(parsed, list) and not is_alias else [parsed]
    return entries if all(isinstance(e, dict) for e in entries) else None


def _invalid(setting: Setting, remedy: str) -> ConfigProblem:
    message = f'The value of [{setting.section}] {setting.name} is not valid.'
    return setting.failure('invalid-value', message, remedy)


def _flag_remedy(entry: _Entry) -> str | None:
    for name in _FLAGS:
        try:
            if entry.get(name) is not None:
                strutils.bool_from_string(entry[name], strict=True)
        except ValueError:
            return f'Set its {name} to "true" or "false".'
    return None


def _spec_remedy(spec: _Entry) -> str | None:
    ids = spec.get('vendor_id', '*'), spec.get('product_id', '*')
    if not all(_is_number(each, _MOST_ID) for each in ids):
        return (
            'Write vendor_id and product_id as up to four hexadecimal digits '
            'in quotes.'
        )
    address = spec.get('address')
    if address and spec.get('devname'):
        return 'Give it an address or a devname, and not both.'
    if address and not _is_address(address):
        return (
            'Write its address as "0000:84:00.0", where * may stand for a '
            'part, or as an object with a regular expression for each part.'
        )
    return None


def _is_number(text: Any, most: int) -> bool:
    try:
        return text == '*' or int(text, 16) <= most
    except (TypeError, ValueError):
        return False


def _is_address(address: object) -> bool:
    if isinstance(address, dict):
        try:
            for part in _MOST_IN_ADDRESS:
                re.compile(address.get(part, ''))
        except (re.error, TypeError):
            return False
        return True
    if not isinstance(address, str):
        return False
    device, _, function = address.partition('.')
    parts = [part.strip() or '*' for part in device.split(':')]
    parts.append(function.strip() if function else '*')
    # An address may leave its first parts out.
    limits = reversed(_MOST_IN_ADDRESS.values())
    return len(parts) <= len(_MOST_IN_ADDRESS) and all(
        map(_is_number, reversed(parts), limits)
    )


def _spec(merged: values.Merged, setting: Setting, spec: _Entry) -> Findings:
    if not merged.is_usable('report_in_placement'):
        return
    reported = merged['report_in_placement']
    if reported and spec.get('devname'):
        yield setting.refusal(
            'options-conflict',
            'A device is named by devname and report_in_placement is true',
            'Name the device by its address.',
        )
    one_time = strutils.bool_from_string(spec.get('one_time_use'))
    if one_time and not (reported or nova_adapter.is_before(_ONE_TIME_SINCE)):
        yield setting.refusal(
            'option-missing',
            'A device is one_time_use without report_in_placement',
            'Set [pci] report_in_placement = true.',
        )


def _alias(
    merged: values.Merged,
    setting: Setting,
    alias: _Entry,
    first_alias: dict[str, _Entry],
) -> Findings:
    """:param first_alias: by name, the aliases so far. This one is added."""
    in_placement = merged['pci_in_placement']
    has_ids = 'vendor_id' in alias and 'product_id' in alias
    if not (has_ids or (in_placement and 'resource_class' in alias)):
        yield _invalid(
            setting,
            'Give it both vendor_id and product_id. A resource_class does '
            'instead only with [filter_scheduler] pci_in_placement = true.',
        )
    first = first_alias.setdefault(str(alias.get('name')).strip(), alias)
    if first is alias:
        return
    if in_placement:
        yield setting.refusal(
            'options-conflict',
            'Two aliases have one name and pci_in_placement is true',
            'Keep one of them, and give its devices one resource_class.',
        )
    elif not alias.get('device_type') or _kind(alias) != _kind(first):
        yield setting.refusal(
            'options-conflict',
            'Two aliases of one name differ in numa_policy or device_type, '
            'or lack a device_type',
            'Give each of them the same device_type and numa_policy.',
        )


def _kind(alias: _Entry) -> tuple[object, object]:
    return alias.get('device_type'), alias.get('numa_policy') or 'legacy'
