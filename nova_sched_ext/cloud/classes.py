"""The Python code that a cloud file may have the scheduler load.

Nova imports and calls whatever ``available_filters`` and ``weight_classes``
name, and a file may come from somebody else.
"""

from collections.abc import Collection
import dataclasses

from nova_sched_ext import plugins
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import location

BLAZAR_STAND_IN = 'nova_sched_ext.evaluator.to_nova.blazar.BlazarFilter'

_SECTION = 'filter_scheduler'
_BLAZAR = 'blazarnova.scheduler.filters.blazar_filter.BlazarFilter'
_PACKAGES = (
    'nova.scheduler.filters.',
    'nova.scheduler.weights.',
    'nova_sched_ext.filters.',
    'nova_sched_ext.weights.',
)
_ENTRY_POINTS = ('nova_sched_ext.filters', 'nova_sched_ext.weighers')


def vetted(cloud: model.Cloud, allowed: Collection[str] = ()) -> model.Cloud:
    """The cloud, if it names only trusted classes. Otherwise raises Invalid.

    :param allowed: the dotted paths that the user trusts.
    """
    trusted = {BLAZAR_STAND_IN, *allowed}.union(
        *map(plugins.paths, _ENTRY_POINTS)
    )
    indexed, lists = index.Index(cloud), {}
    for option in ('available_filters', 'weight_classes'):
        paths = indexed.listed(_SECTION, option)
        if _BLAZAR in paths and _BLAZAR not in trusted:
            paths[paths.index(_BLAZAR)] = BLAZAR_STAND_IN
            lists[option] = paths
        for path in paths:
            if path not in trusted and not path.startswith(_PACKAGES):
                raise location.Invalid(
                    f'{location.quote(path)} is Python code that is neither '
                    "nova's nor registered with this plugin. To run it, give "
                    'its name with --allow-class',
                    ('options', _SECTION, option),
                )
    if not lists:
        return cloud
    section = {**cloud.options[_SECTION], **lists}
    return dataclasses.replace(
        cloud, options={**cloud.options, _SECTION: section}
    )
