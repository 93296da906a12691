"""The scheduler's filters and weighers, judged as it loads them."""

from collections.abc import Iterator
import dataclasses
import re

from nova_sched_ext import conf
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import ignored_lines
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import plugin_options
from nova_sched_ext.cloud.model import ConfigProblem

_Findings = Iterator[ConfigProblem]

_NOVA_NUMA = plugin_options.NOVA_NUMA_FILTER
_FAST_NUMA = plugin_options.FAST_NUMA_FILTER
_SPREAD_FILTERS = {'OvercommitFilter', 'SpreadConstraintFilter'}
_SOFT_WEIGHERS = {
    'ServerGroupSoftAffinityWeigher',
    'ServerGroupSoftAntiAffinityWeigher',
}
# These do not make a file a scheduler's: other services read them too.
_NOT_ONLY_FOR_SCHEDULERS = {'pci_in_placement', 'track_instance_changes'}
_NO_START = 'so nova-scheduler does not start'


@dataclasses.dataclass
class _Loaded:
    """What a list of dotted paths gives nova."""

    names: set[str] = dataclasses.field(default_factory=set)
    #: A path may give more: it is another package's function, or is broken.
    open_ended: bool = False
    problems: list[ConfigProblem] = dataclasses.field(default_factory=list)


def check(merged: values.Merged) -> _Findings:
    enabled = merged.get(options.ENABLED_FILTERS)
    filters = list(enabled.parsed if enabled else classes.DEFAULT_FILTERS)
    yield from _filters(merged, enabled, filters)
    if merged.is_usable(options.ENABLED_FILTERS):
        yield from _numa_filters(merged, enabled, filters)
    if merged.is_usable(options.WEIGHT_CLASSES):
        yield from _weighers(merged, enabled, filters)


def _filters(
    merged: values.Merged, enabled: values.Value | None, filters: list[str]
) -> _Findings:
    catalog = classes.filters()
    lines = merged.all(options.AVAILABLE_FILTERS)
    loaded = _load([(line, line.parsed) for line in lines], catalog)
    yield from loaded.problems
    if not merged.is_usable(options.AVAILABLE_FILTERS):
        return
    if not lines:
        loaded.names |= catalog.nova

    missing = [n for n in dict.fromkeys(filters) if n not in loaded.names]
    if dropped := [name for name in missing if name in catalog.nova]:
        yield lines[0].setting.finding(
            findings.BUILTIN_FILTERS_DROPPED,
            findings.FAILURE,
            "Setting available_filters drops nova's own filters. "
            f'{", ".join(dropped)} cannot be found, {_NO_START}.',
            f'Add the line "available_filters = {classes.NOVA_ALL_FILTERS}".',
        )
    if not enabled:
        return
    if filters and set(filters) <= catalog.ours:
        yield enabled.setting.finding(
            findings.BUILTIN_FILTERS_DROPPED,
            findings.WARNING,
            "Setting enabled_filters replaces nova's defaults. Without them "
            'guests go to hosts that are down, and ignore server groups.',
            f'Put {",".join(classes.DEFAULT_FILTERS)} first in the list.',
        )
    if ours := [name for name in missing if name in catalog.ours]:
        yield enabled.setting.finding(
            findings.UNKNOWN_FILTER,
            findings.FAILURE,
            f'available_filters does not offer {", ".join(ours)}, '
            f'{_NO_START}.',
            f'Write both "available_filters = {classes.NOVA_ALL_FILTERS}" and '
            f'"available_filters = {classes.OUR_ALL_FILTERS}", a line each.',
        )
    for name in missing:
        if name not in catalog.nova | catalog.ours:
            yield from _unknown_filter(enabled, name, loaded)


def _unknown_filter(
    enabled: values.Value, name: str, loaded: _Loaded
) -> _Findings:
    catalog = classes.filters()
    known = catalog.nova | catalog.ours | loaded.names
    problem = f'There is no filter {_quoted(enabled, name)}'
    if name in classes.REMOVED_FILTERS:
        problem = f'Nova has removed {name}'
        remedy = f'Take it out of the list. {classes.REMOVED_FILTERS[name]}'
    elif not name.isidentifier():
        problem = 'An entry of enabled_filters is not a class name'
        remedy = _how_to_list(name)
    elif meant := ignored_lines.nearest(name, known, 0.95):
        remedy = f'Did you mean {meant}? Letter case matters.'
    elif loaded.open_ended:
        return
    elif meant := ignored_lines.nearest(name, known, 0.8):
        remedy = f'Did you mean {meant}?'
    else:
        remedy = 'Remove it, or add its dotted path to available_filters.'
    yield enabled.setting.finding(
        findings.UNKNOWN_FILTER,
        findings.FAILURE,
        f'{problem}, {_NO_START}.',
        remedy,
        lines_below=_lines_below(enabled, name),
    )


def _numa_filters(
    merged: values.Merged, enabled: values.Value | None, filters: list[str]
) -> _Findings:
    numa = {_NOVA_NUMA, _FAST_NUMA}.intersection(filters)
    if enabled and len(numa) == 2:
        yield enabled.setting.finding(
            findings.NUMA_FILTER_TWICE,
            findings.WARNING,
            f'{_NOVA_NUMA} and {_FAST_NUMA} are both enabled. They give the '
            "same answer, and every request pays for nova's slower one.",
            f'Remove {_NOVA_NUMA}.',
        )
    scheduling = [
        value
        for value in merged.section('filter_scheduler')
        if value.setting.name not in _NOT_ONLY_FOR_SCHEDULERS
    ]
    pinning = [
        value.setting
        for key in (options.CPU_DEDICATED_SET, options.VCPU_PIN_SET)
        if (value := merged.get(key)) and value.parsed
    ]
    if scheduling and pinning and not numa:
        yield (enabled or scheduling[0]).setting.finding(
            findings.NUMA_FILTER_MISSING,
            findings.WARNING,
            f'CPU pinning is configured ({pinning[0].name}, '
            f'{pinning[0].file}:{pinning[0].line}) but neither {_NOVA_NUMA} '
            f'nor {_FAST_NUMA} is enabled, so pinned guests are sent to '
            'hosts that cannot hold them.',
            f'Add {_FAST_NUMA} to enabled_filters.',
        )


def _weighers(
    merged: values.Merged, enabled: values.Value | None, filters: list[str]
) -> _Findings:
    catalog = classes.weighers()
    listed = merged.get(options.WEIGHT_CLASSES)
    remedy = (
        f'Set weight_classes = {classes.NOVA_ALL_WEIGHERS},'
        f'{classes.OUR_ALL_WEIGHERS}'
    )
    if listed:
        loaded = _load([(listed, path) for path in listed.parsed], catalog)
        if loaded.problems:
            yield from loaded.problems
            return
        if not loaded.names >= _SOFT_WEIGHERS:
            yield listed.setting.finding(
                findings.BUILTIN_WEIGHERS_DROPPED,
                findings.WARNING,
                "Setting weight_classes drops nova's own weighers. Without "
                'its two soft ones, nova refuses soft-affinity and '
                'soft-anti-affinity server groups.',
                f'Add {classes.NOVA_ALL_WEIGHERS} to the list.',
            )
        if loaded.names & catalog.ours:
            return

    # The other filters are of use alone, so they imply no wish to spread
    # unless the operator has chosen the weighers too.
    rule_filters = classes.filters().ours - {_FAST_NUMA}
    implying = rule_filters if listed else _SPREAD_FILTERS
    wishes = [
        value
        for value in merged.section(conf.GROUP)
        if value.setting.name.endswith('_multiplier') and value.parsed
    ]
    if enabled and implying.intersection(filters):
        wishes.append(enabled)
    if wishes:
        yield (listed or wishes[0]).setting.finding(
            findings.PLUGIN_WEIGHERS_MISSING,
            findings.WARNING,
            "weight_classes lacks the plugin's weighers, so neither load nor "
            'server groups are spread by it.',
            f'{remedy} (a multiplier of 0 turns a weigher off).',
        )


def _load(
    paths: list[tuple[values.Value, str]], catalog: classes.Catalog
) -> _Loaded:
    loaded = _Loaded()
    for value, path in paths:
        parts = path.split('.')
        if path in catalog.paths:
            loaded.names |= catalog.paths[path]
        elif (
            len(parts) > 1
            and all(part.isidentifier() for part in parts)
            and not ignored_lines.nearest(
                parts[0], ['nova', 'nova_sched_ext'], 0.9
            )
        ):
            # Another package's. Importing it would run its code.
            loaded.names.add(parts[-1])
            loaded.open_ended |= not parts[-1][0].isupper()
        else:
            meant = [
                ignored_lines.nearest(part.strip(), catalog.paths, 0.8)
                for part in path.split(',')
            ]
            loaded.problems.append(_bad_path(value, path, catalog, meant[0]))
            # Go on as if it were mended, to report one mistake once.
            loaded.names.update(*(catalog.paths[m] for m in meant if m))
            loaded.open_ended = True
    return loaded


def _bad_path(
    value: values.Value, path: str, catalog: classes.Catalog, meant: str | None
) -> ConfigProblem:
    by_class = {classes.class_name(known): known for known in catalog.paths}
    meant = meant or by_class.get(path)
    if values.COMMENT.search(path):
        remedy = values.MOVE_COMMENT
    elif ',' in path or '\n' in path:
        remedy = (
            'Repeat "available_filters = PATH" for each path: it is no list.'
            if value.setting.key in options.REPEATABLE
            else 'Put a comma between the paths, at the end of a line too.'
        )
    elif meant:
        remedy = f'Did you mean {meant}?'
    else:
        remedy = 'Give the dotted path of a class that exists, or remove it.'
    return value.setting.finding(
        findings.INVALID_CLASS_PATH,
        findings.FAILURE,
        f'{value.setting.name} has an entry {_quoted(value, path)} that nova '
        f'cannot load, {_NO_START}.',
        remedy,
        lines_below=_lines_below(value, path),
    )


def _how_to_list(entry: str) -> str:
    if values.COMMENT.search(entry):
        return values.MOVE_COMMENT
    if not entry:
        return 'Remove the extra comma.'
    if re.search(r'\s', entry):
        return 'Put a comma between the names, at the end of a line too.'
    return 'List bare class names: no module, brackets or quotes around each.'


def _quoted(value: values.Value, entry: str) -> str:
    """The entry, unless it may be a stray line with a secret."""
    plain = re.fullmatch(r'[\w.-]+', entry)
    class_like = '.' in entry or re.fullmatch('[A-Z][A-Za-z]+', entry)
    stray = _lines_below(value, entry) and not class_like
    return ascii(entry) if plain and not stray else '(not shown)'


def _lines_below(value: values.Value, entry: str) -> int:
    text = value.setting.value
    match = re.search(rf'(?<![\w.]){re.escape(entry)}(?![\w.])', text)
    return text.count('\n', 0, match.start()) if match and entry else 0
