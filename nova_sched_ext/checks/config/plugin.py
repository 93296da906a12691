"""The plugin's own options, beside each other and beside nova's."""

from collections.abc import Iterator
from typing import Any

from nova_sched_ext import conf
from nova_sched_ext import plugins
from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud.model import ConfigProblem
from nova_sched_ext.policy import multipliers

_METRICS_SETTING = 'metrics', 'weight_setting'


def check(merged: values.Merged) -> Iterator[ConfigProblem]:
    yield from _without_hook(merged)
    yield from outvoted(merged)


def option_of(multiplier: str) -> options.Key:
    """The option behind one of nova's multipliers."""
    if multiplier == multipliers.METRICS:
        return 'metrics', 'weight_multiplier'
    return 'filter_scheduler', multiplier


def _parsed(merged: values.Merged, key: options.Key) -> Any:
    value = merged.get(key)
    return value.parsed if value else None


def _without_hook(merged: values.Merged) -> Iterator[ConfigProblem]:
    if _parsed(merged, (conf.GROUP, 'placement_hook')) is not False:
        return
    for name in ('cache_hosts', 'metrics_dir'):
        value = merged.get((conf.GROUP, name))
        if value and value.parsed:
            yield value.setting.finding(
                findings.OPTION_NEEDS_HOOK,
                findings.WARNING,
                f'{name} does nothing while placement_hook is false.',
                'Turn the hook on, or remove the option.',
            )


def outvoted(merged: values.Merged) -> Iterator[ConfigProblem]:
    listed = merged.get(options.WEIGHT_CLASSES)
    if not listed:
        return
    configured = multipliers.Configured(
        load=_parsed(merged, (conf.GROUP, multipliers.LOAD)),
        nova={
            name: value
            for name in multipliers.NOVA_DEFAULTS
            if (value := _parsed(merged, option_of(name))) is not None
        },
        # A broken entry may be a stray line with a secret.
        weight_classes=[
            path
            for path in plugins.with_weighers(listed.parsed)
            if '.' in path and all(map(str.isidentifier, path.split('.')))
        ],
        has_metrics=bool(_parsed(merged, _METRICS_SETTING)),
    )
    for found in multipliers.outvoted(configured):
        where = merged.get(option_of(found.key)) if found.key else None
        yield (where or listed).setting.finding(
            findings.WEIGHER_OUTVOTED,
            findings.WARNING,
            found.message,
            found.remedy,
        )
