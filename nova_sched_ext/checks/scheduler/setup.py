"""The scheduler's configuration, and what it needs of nova and Placement."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata

from oslo_utils import versionutils

from nova_sched_ext.checks import base
from nova_sched_ext.checks.scheduler import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import ranking

#: For ``root_required`` and ``same_subtree``.
MIN_PLACEMENT_VERSION = '1.36'

_SECTION = 'filter_scheduler'
_LOAD = 'load_spread_weight_multiplier'
_GROUP = 'group_spread_weight_multiplier'
_FAILURES = 'build_failure_weight_multiplier'
_FAILURES_DEFAULT = 1000000.0
#: Nova's defaults. Its soft affinity weighers are left out: they pull the
#: same way as GroupSpreadWeigher.
ORDINARY_MULTIPLIERS = {
    'cpu_weight_multiplier': 1.0,
    'disk_weight_multiplier': 1.0,
    'hypervisor_version_weight_multiplier': 1.0,
    'image_props_weight_multiplier': 0.0,
    'io_ops_weight_multiplier': -1.0,
    'num_instances_weight_multiplier': 0.0,
    'pci_weight_multiplier': 1.0,
    'ram_weight_multiplier': 1.0,
}
_METRICS = 'metrics_weight_multiplier'


class SetupCheck(base.Check):
    title = 'Wiring'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        for found in cloud.cloud.config_problems:
            problem = base.Problem(
                found.code, found.severity, 'file', found.remedy
            )
            yield problem.at(
                found.location, found.message, file=found.file, line=found.line
            )
        enabled = cloud.listed(_SECTION, 'enabled_filters')
        ours = metadata.entry_points(group='nova_sched_ext.filters').names
        if enabled and ours.isdisjoint(enabled):
            yield problems.PLUGIN_NOT_ENABLED.at(
                'enabled_filters',
                "It has none of the plugin's filters, so no rule protects new "
                'guests.',
            )
        if cloud.settings.placement_hook and cloud.cloud.hook_mismatches:
            yield problems.HOOK_MISMATCH.at(
                'placement_hook',
                'The hook stays off: '
                + '; '.join(cloud.cloud.hook_mismatches),
            )
        yield from _placement(cloud)
        subset = cloud.option(_SECTION, 'host_subset_size', 1, int)
        if subset > 1:
            yield problems.HOST_SUBSET_SIZE.at(
                'host_subset_size',
                f'Nova picks at random among the best {subset} hosts, '
                'whatever their load and their members of a server group.',
                value=subset,
            )
        yield from _multipliers(cloud)
        yield from _starved_hosts(cloud)


def _placement(cloud: index.Index) -> Iterator[base.Finding]:
    version = cloud.cloud.placement_version
    parse = versionutils.convert_version_to_tuple
    if version and parse(version) < parse(MIN_PLACEMENT_VERSION):
        yield problems.PLACEMENT_TOO_OLD.at(
            'placement',
            f'It offers microversion {version}, and the scheduler needs '
            f'{MIN_PLACEMENT_VERSION}.',
            version=version,
        )
    trait = cloud.smt_trait
    if (
        trait.startswith('CUSTOM_')
        and not cloud.lacks('placement')
        and trait not in cloud.cloud.custom_traits
        and not any(trait in p.traits for p in cloud.cloud.providers)
    ):
        yield problems.SMT_TRAIT_UNKNOWN.at(
            'smt_trait',
            f'Placement does not know {trait}, so it rejects every request '
            'with a thread policy.',
        )


def _configured(cloud: index.Index) -> dict[str, float]:
    defaults = {**ORDINARY_MULTIPLIERS, _FAILURES: _FAILURES_DEFAULT}
    values = {
        name: cloud.option(_SECTION, name, default, float)
        for name, default in defaults.items()
    }
    if cloud.listed('metrics', 'weight_setting'):
        values[_METRICS] = cloud.option(
            'metrics', 'weight_multiplier', 1.0, float
        )
    values[_LOAD] = cloud.settings.load_spread_weight_multiplier
    values[_GROUP] = cloud.settings.group_spread_weight_multiplier
    return values


def _overridden(
    values: Mapping[str, float], aggregates: Sequence[Mapping[str, str]]
) -> dict[str, float]:
    """As in nova, the lowest of a host's aggregates wins."""
    result = dict(values)
    for name in values:
        numbers = (overcommit.parse_number(a.get(name)) for a in aggregates)
        result[name] = min(
            (n for n in numbers if n is not None), default=values[name]
        )
    return result


def _outvoted(values: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """The multipliers that do not do their job, each with the reason."""
    load, group, failures = values[_LOAD], values[_GROUP], values[_FAILURES]
    ordinary = {
        name: abs(value)
        for name, value in values.items()
        if name not in (_LOAD, _GROUP, _FAILURES)
    }
    noise = sum(ordinary.values())
    # Neighbouring ranks differ by a multiplier over STEPS.
    least_load = noise * ranking.STEPS
    least_group = (noise + abs(load)) * ranking.STEPS
    if load <= 0:
        effect = 'packs hosts' if load else 'turns load spreading off'
        yield _LOAD, f'{_LOAD} is {load:g}, which {effect}.'
    elif load <= least_load:
        largest = max(ordinary, key=ordinary.__getitem__)
        yield (
            _LOAD,
            f'{_LOAD} is {load:g}, and must exceed {least_load:g} to outvote '
            f"nova's weighers. Their largest is {largest} = "
            f'{values[largest]:g}.',
        )
    if group <= least_group:
        yield (
            _GROUP,
            f'{_GROUP} is {group:g}, and must exceed {least_group:g} for a '
            "server group's policy to come before load.",
        )
    # 0 is the usual way to turn that weigher off.
    if 0 < failures <= abs(load) + group:
        yield (
            _FAILURES,
            f'{_FAILURES} is {failures:g}. Unless it is 0 or exceeds '
            f'{abs(load) + group:g}, it upsets the spreading without keeping '
            'guests off failing hosts.',
        )


def _multipliers(cloud: index.Index) -> Iterator[base.Finding]:
    configured = _configured(cloud)
    everywhere = list(_outvoted(configured))
    for name, why in everywhere:
        yield problems.MULTIPLIER.at(name, why)
    for aggregate in cloud.cloud.aggregates:
        for name, why in _outvoted(
            _overridden(configured, [aggregate.metadata])
        ):
            if aggregate.hosts and (name, why) not in everywhere:
                yield problems.MULTIPLIER.at(
                    name,
                    f'In aggregate {aggregate.name}, {why}',
                    aggregate=aggregate.name,
                )


def _starved_hosts(cloud: index.Index) -> Iterator[base.Finding]:
    classes = cloud.listed(_SECTION, 'weight_classes')
    if classes and not any(
        path.startswith('nova.')
        and path.endswith(('.all_weighers', '.BuildFailureWeigher'))
        for path in classes
    ):
        return
    configured = _configured(cloud)
    for host in cloud.hosts:
        if host.failed_builds and host.up and not host.disabled:
            values = _overridden(configured, cloud.metadata_of(host.name))
            if values[_FAILURES] > 0:
                yield problems.HOST_STARVED.at(
                    host.name,
                    f'After {host.failed_builds} failed builds, '
                    'BuildFailureWeigher puts it behind every other host.',
                    failed_builds=host.failed_builds,
                )
