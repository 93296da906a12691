"""``check-config --suggest``: the lines that turn the plugin on."""

from collections.abc import Iterable, Iterator
import textwrap

from nova_sched_ext import errors
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config import scheduler_options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import plugin_options

_NOVA_DEFAULTS = {
    'available_filters': (classes.NOVA_ALL_FILTERS,),
    'enabled_filters': classes.DEFAULT_FILTERS,
    'weight_classes': (classes.NOVA_ALL_WEIGHERS,),
}


def lines(paths: Iterable[str]) -> Iterator[str]:
    """A section of nova.conf. The files must have no failure."""
    merged = values.Merged([reader.File(path) for path in paths])
    suggested: dict[str, list[str]] = {}
    yield '[filter_scheduler]'
    for name, default in _NOVA_DEFAULTS.items():
        if not merged.is_usable(name):
            raise errors.Error(
                f'Nothing can be suggested, because {name} has a $reference '
                'that cannot be followed. Write its value out.'
            )
        where, repeated = merged.at(name), name == 'available_filters'
        if where.line:
            own = merged.values[name].values() if repeated else merged[name]
            yield f'# In place of {name} at {where.file}:{where.line}.'
        else:
            own = default
            yield f"# Your files do not set {name}, so nova's default is kept."
        suggested |= plugin_options.turned_on({name: list(own)})
        entries = suggested[name]
        for value in entries if repeated else [','.join(entries)]:
            yield f'{name} = {value}'
    # The plugin's weighers may outvote one that the operator has set up.
    for found in scheduler_options.outvoted(
        merged, suggested['weight_classes']
    ):
        warning = f'Warning: {found.message} {found.remedy}'
        yield from (f'# {line}' for line in textwrap.wrap(warning, 77))
