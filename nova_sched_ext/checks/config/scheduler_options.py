"""The scheduler's filters and weighers, judged as it loads them."""

from collections.abc import Iterable
import dataclasses
import re

from nova_sched_ext import conf
from nova_sched_ext import plugins
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.config import ignored_lines
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.checks.config.setting import COMMENT
from nova_sched_ext.checks.config.setting import MOVE_COMMENT
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.checks.config.setting import Setting
from nova_sched_ext.cloud import plugin_options
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.model import ConfigProblem
from nova_sched_ext.policy import multipliers

_NOVA_NUMA = plugin_options.NOVA_NUMA_FILTER
_FAST_NUMA = plugin_options.FAST_NUMA_FILTER
_SPREAD_FILTERS = {'OvercommitFilter', 'SpreadConstraintFilter'}
# Other services read these too, so they do not mark a scheduler's file.
_NOT_ONLY_FOR_SCHEDULERS = {'pci_in_placement', 'track_instance_changes'}
_NO_START = 'so nova-scheduler does not start'


@dataclasses.dataclass
class _Loaded:
    """What a list of dotted paths gives nova."""

    names: set[str] = dataclasses.field(default_factory=set)
    #: Whether there may be more names, because a path is broken or is another
    #: package's function.
    open_ended: bool = False
    problems: list[ConfigProblem] = dataclasses.field(default_factory=list)


def check(merged: values.Merged) -> Findings:
    yield from _without_hook(merged)
    yield from outvoted(merged, merged['weight_classes'] or [])
    filters = merged['enabled_filters']
    if filters is None:
        filters = classes.DEFAULT_FILTERS
    yield from _filters(merged, filters)
    if merged.is_usable('enabled_filters'):
        yield from _numa_filters(merged, filters)
    if merged.is_usable('weight_classes'):
        yield from _weighers(merged, filters)


def _without_hook(merged: values.Merged) -> Findings:
    for name in 'cache_hosts', 'metrics_dir':
        if merged[name] and merged['placement_hook'] is False:
            yield merged.at(name).warning(
                'option-needs-hook',
                f'{name} does nothing while placement_hook is false.',
                'Turn the hook on, or remove the option.',
            )


def outvoted(merged: values.Merged, weight_classes: list[str]) -> Findings:
    # A broken entry may be a line with a secret, so no message may quote it.
    paths = list(filter(classes.is_path, weight_classes))
    configured = multipliers.Configured(
        load=merged[multipliers.LOAD],
        nova={
            name: value
            for name in multipliers.NOVA_DEFAULTS
            if (value := merged[load.option_of(name)[1]]) is not None
        },
        weight_classes=plugins.with_weighers(paths),
        has_metrics=bool(merged['weight_setting']),
    )
    for found in multipliers.outvoted(configured):
        _, name = load.option_of(found.key or '')
        line = merged.at(name if name in merged.values else 'weight_classes')
        yield line.warning('weigher-outvoted', found.message, found.remedy)


def _filters(merged: values.Merged, filters: list[str]) -> Findings:
    catalog, enabled = classes.filters(), merged.at('enabled_filters')
    lines = merged.values.get('available_filters', {})
    loaded = _load(lines.items(), catalog)
    yield from loaded.problems
    if not merged.is_usable('available_filters'):
        return
    if not lines:
        loaded.names |= catalog.nova

    missing = [n for n in dict.fromkeys(filters) if n not in loaded.names]
    if dropped := [name for name in missing if name in catalog.nova]:
        yield next(iter(lines)).failure(
            'builtin-filters-dropped',
            "Setting available_filters drops nova's own filters. "
            f'{", ".join(dropped)} cannot be found, {_NO_START}.',
            f'Add the line "available_filters = {classes.NOVA_ALL_FILTERS}".',
        )
    if filters and set(filters) <= catalog.ours:
        yield enabled.warning(
            'builtin-filters-dropped',
            "Setting enabled_filters replaces nova's defaults. Without them "
            'guests go to hosts that are down, and ignore server groups.',
            f'Put {",".join(classes.DEFAULT_FILTERS)} first in the list.',
        )
    if ours := [name for name in missing if name in catalog.ours]:
        yield enabled.failure(
            'unknown-filter',
            f'available_filters does not offer {", ".join(ours)}, '
            f'{_NO_START}.',
            f'Write both "available_filters = {classes.NOVA_ALL_FILTERS}" and '
            f'"available_filters = {classes.OUR_ALL_FILTERS}", a line each.',
        )
    for name in missing:
        if name not in catalog.nova | catalog.ours:
            yield from _unknown_filter(enabled, name, loaded)


def _unknown_filter(enabled: Setting, name: str, loaded: _Loaded) -> Findings:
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
    line = enabled.below(_lines_below(enabled, name))
    yield line.failure('unknown-filter', f'{problem}, {_NO_START}.', remedy)


def _numa_filters(merged: values.Merged, filters: list[str]) -> Findings:
    enabled = merged.at('enabled_filters')
    numa = {_NOVA_NUMA, _FAST_NUMA}.intersection(filters)
    if len(numa) == 2:
        yield enabled.warning(
            'numa-filter-twice',
            f'{_NOVA_NUMA} and {_FAST_NUMA} are both enabled. They give the '
            "same answer, and every request pays for nova's slower one.",
            f'Remove {_NOVA_NUMA}.',
        )
    scheduling = [
        line
        for name, lines in merged.values.items()
        for line in lines
        if options.ALL[name].section == 'filter_scheduler'
        and name not in _NOT_ONLY_FOR_SCHEDULERS
    ]
    pinning = [
        merged.at(n)
        for n in ('cpu_dedicated_set', 'vcpu_pin_set')
        if merged[n]
    ]
    if scheduling and pinning and not numa:
        # Suggest our filter only if the plugin is known to be installed there.
        name = (
            _FAST_NUMA if classes.filters().ours & {*filters} else _NOVA_NUMA
        )
        yield (enabled if enabled.line else scheduling[0]).warning(
            'numa-filter-missing',
            f'CPU pinning is configured ({pinning[0].name}, '
            f'{pinning[0].file}:{pinning[0].line}) but neither {_NOVA_NUMA} '
            f'nor {_FAST_NUMA} is enabled, so pinned guests are sent to '
            'hosts that cannot hold them.',
            f'Add {name} to enabled_filters.'
            if enabled.line
            else f'Set enabled_filters = {",".join([*filters, name])}',
        )


def _weighers(merged: values.Merged, filters: list[str]) -> Findings:
    catalog, listed = classes.weighers(), merged.at('weight_classes')
    if listed.line:
        loaded = _load(
            [(listed, p) for p in merged['weight_classes']], catalog
        )
        if loaded.problems:
            yield from loaded.problems
            return
        if lacking := sorted({*classes.SOFT_WEIGHERS.values()} - loaded.names):
            yield listed.warning(
                'builtin-weighers-dropped',
                "Setting weight_classes drops nova's own weighers. Without "
                'its two soft ones, nova refuses soft-affinity and '
                'soft-anti-affinity server groups.',
                classes.how_to_add(lacking, loaded.names),
            )
        if loaded.names & catalog.ours:
            return

    # The plugin's other filters are of use without its weighers. They show
    # that those were forgotten only if the operator has listed some weighers.
    rule_filters = classes.filters().ours - {_FAST_NUMA}
    implying = rule_filters if listed.line else _SPREAD_FILTERS
    asking = [
        name
        for name in merged.values
        if options.ALL[name].section == conf.GROUP
        and name.endswith('_multiplier')
        and merged[name]
    ]
    if implying.intersection(filters):
        asking.append('enabled_filters')
    ours = classes.OUR_ALL_WEIGHERS
    remedy = f'Set weight_classes = {classes.NOVA_ALL_WEIGHERS},{ours}'
    if listed.line:
        remedy = f'Add {ours} to the list'
    if asking:
        yield (listed if listed.line else merged.at(asking[0])).warning(
            'plugin-weighers-missing',
            "weight_classes lacks the plugin's weighers, so neither load nor "
            'server groups are spread by it.',
            f'{remedy} (a multiplier of 0 turns a weigher off).',
        )


def _load(
    paths: Iterable[tuple[Setting, str]], catalog: classes.Catalog
) -> _Loaded:
    loaded = _Loaded()
    for line, path in paths:
        parts = path.split('.')
        if path in catalog.paths:
            loaded.names |= catalog.paths[path]
        elif classes.is_path(path) and not ignored_lines.nearest(
            parts[0], ['nova', 'nova_sched_ext'], 0.9
        ):
            # It is another package's, and importing it would run its code.
            loaded.names.add(parts[-1])
            loaded.open_ended |= not parts[-1][0].isupper()
        else:
            meant = [
                ignored_lines.nearest(part.strip(), catalog.paths, 0.8)
                for part in path.split(',')
            ]
            loaded.problems.append(_bad_path(line, path, catalog, meant[0]))
            # Go on as if it were mended, to report one mistake once.
            loaded.names.update(*(catalog.paths[m] for m in meant if m))
            loaded.open_ended = True
    return loaded


def _bad_path(
    line: Setting, path: str, catalog: classes.Catalog, meant: str | None
) -> ConfigProblem:
    by_class = {classes.class_name(known): known for known in catalog.paths}
    meant = meant or by_class.get(path)
    if COMMENT.search(path):
        remedy = MOVE_COMMENT
    elif ',' in path or '\n' in path:
        remedy = (
            'Repeat "available_filters = PATH" for each path: it is no list.'
            if line.key in options.REPEATABLE
            else 'Put a comma between the paths, at the end of a line too.'
        )
    elif meant:
        remedy = f'Did you mean {meant}?'
    else:
        remedy = 'Give the dotted path of a class that exists, or remove it.'
    return line.below(_lines_below(line, path)).failure(
        'invalid-class-path',
        f'{line.name} has an entry {_quoted(line, path)} that nova '
        f'cannot load, {_NO_START}.',
        remedy,
    )


def _how_to_list(entry: str) -> str:
    if COMMENT.search(entry):
        return MOVE_COMMENT
    if not entry:
        return 'Remove the extra comma.'
    if re.search(r'\s', entry):
        return 'Put a comma between the names, at the end of a line too.'
    return 'List bare class names: no module, brackets or quotes around each.'


def _quoted(line: Setting, entry: str) -> str:
    """The entry, unless it may be a stray line with a secret."""
    plain = re.fullmatch(r'[\w.-]+', entry)
    class_like = '.' in entry or re.fullmatch('[A-Z][A-Za-z]+', entry)
    stray = _lines_below(line, entry) and not class_like
    return ascii(entry) if plain and not stray else '(not shown)'


def _lines_below(line: Setting, entry: str) -> int:
    text = line.value
    match = re.search(rf'(?<![\w.]){re.escape(entry)}(?![\w.])', text)
    return text.count('\n', 0, match.start()) if match and entry else 0
