"""The JSON of the ``[pci]`` section, of which every line counts."""

from collections.abc import Iterator
import json

from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud.model import ConfigProblem

_AS_JSON = (
    'Write one JSON object, with double quotes, no comma at its end and no '
    'comment after it, or remove the line.'
)


def check(merged: values.Merged) -> Iterator[ConfigProblem]:
    for setting in merged.lines():
        is_json = setting.key in (*options.PCI_ALIAS, *options.PCI_SPEC)
        if is_json and '$' not in setting.value and (how := _remedy(setting)):
            yield setting.finding(
                findings.INVALID_VALUE,
                findings.FAILURE,
                f'The value of [{setting.section}] {setting.name} is not '
                'valid.',
                how,
            )


def _remedy(setting: reader.Setting) -> str | None:
    try:
        parsed = json.loads(setting.value)
    except (ValueError, RecursionError):
        return _AS_JSON
    is_alias = setting.key in options.PCI_ALIAS
    entries = parsed if isinstance(parsed, list) and not is_alias else [parsed]
    if not all(isinstance(entry, dict) for entry in entries):
        return _AS_JSON
    return nova_adapter.pci_alias_remedy(parsed) if is_alias else None
