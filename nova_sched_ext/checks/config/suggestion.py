"""``check-config --suggest``: the lines that turn the plugin on."""

from collections.abc import Iterable, Iterator, Sequence
import textwrap

from nova_sched_ext import errors
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import plugin
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import plugin_options

_NOVA_DEFAULTS = {
    options.AVAILABLE_FILTERS: (classes.NOVA_ALL_FILTERS,),
    options.ENABLED_FILTERS: classes.DEFAULT_FILTERS,
    options.WEIGHT_CLASSES: (classes.NOVA_ALL_WEIGHERS,),
}


def lines(paths: Iterable[str]) -> Iterator[str]:
    """A section of nova.conf. The files must have no failure."""
    settings = [s for path in paths for s in reader.read(path).settings]
    merged = values.Merged(settings)
    yield '[filter_scheduler]'
    for key in _NOVA_DEFAULTS:
        name = key[1]
        if where := merged.line(key):
            yield f'# In place of {name} at {where.file}:{where.line}.'
        else:
            yield f"# Your files do not set {name}, so nova's default is kept."
        entries = plugin_options.turned_on({name: _entries(merged, key)})[name]
        repeated = key in options.REPEATABLE
        for value in entries if repeated else [','.join(entries)]:
            settings.append(reader.Setting('', 0, *key, value))
            yield f'{name} = {value}'
    # A weigher that stays in the list can still lose its say.
    for found in plugin.outvoted(values.Merged(settings)):
        warning = f'Warning: {found.message} {found.remedy}'
        yield from (f'# {line}' for line in textwrap.wrap(warning, 77))


def _entries(merged: values.Merged, key: options.Key) -> Sequence[str]:
    if not merged.is_usable(key):
        raise errors.Error(
            f'Nothing can be suggested, because {key[1]} has a $reference '
            'that cannot be followed. Write its value out.'
        )
    found = [value.parsed for value in merged.all(key)]
    if not found:
        return _NOVA_DEFAULTS[key]
    return found if key in options.REPEATABLE else list(found[-1])
