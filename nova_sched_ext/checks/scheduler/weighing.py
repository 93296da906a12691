"""Settings that keep the weighers from doing their job."""

from collections.abc import Iterator, Mapping, Sequence
import dataclasses

from nova_sched_ext import plugins
from nova_sched_ext.checks import base
from nova_sched_ext.checks.config import classes
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud.analysis.load import configured as configured_in
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.policy import multipliers
from nova_sched_ext.policy import ranking

HOST_SUBSET_SIZE = base.Problem(
    'host-subset-defeats-spreading',
    base.WARNING,
    'option',
    'Set [filter_scheduler] host_subset_size = 1. LoadSpreadWeigher keeps '
    'parallel requests apart without it.',
)
MULTIPLIER = base.Problem(
    'multiplier-defeats-spreading',
    base.WARNING,
    'option',
    'Return the multipliers to their defaults, or keep their proportions.',
)
WEIGHER_OUTVOTED = base.Problem(
    'weigher-outvoted',
    base.WARNING,
    'option',
    'Turn load spreading off, or raise the multiplier above it.',
)
HOST_STARVED = base.Problem(
    'host-starved',
    base.WARNING,
    'host',
    'Mend what failed the builds, then restart nova-compute or boot one '
    'server on the host. Either resets the count. With build_failure_memory, '
    'the plugin tries such a host again by itself.',
)

_SECTION = 'filter_scheduler'
LOAD = multipliers.LOAD
GROUP = 'group_spread_weight_multiplier'
FAILURES = 'build_failure_weight_multiplier'
#: Nova's defaults beside those of ``multipliers``. Its soft affinity weighers
#: are left out, since they pull the same way as GroupSpreadWeigher.
DEFAULTS = {'pci_weight_multiplier': 1.0, FAILURES: 1000000.0}


def findings(cloud: index.Index) -> Iterator[base.Finding]:
    subset = cloud.option(_SECTION, 'host_subset_size', 1, int)
    if subset > 1:
        yield HOST_SUBSET_SIZE.at(
            'host_subset_size',
            f'Nova picks at random among the best {subset} hosts, '
            'whatever their load and their members of a server group.',
            value=subset,
        )
    listed = plugin_switch.lists(cloud.cloud)['weight_classes']
    configured = dataclasses.replace(
        configured_in(cloud), weight_classes=plugins.with_weighers(listed)
    )
    for found in multipliers.outvoted(configured):
        problem = WEIGHER_OUTVOTED.but(remedy=found.remedy)
        yield problem.at(found.weigher, found.message)
    yield from _multipliers(cloud, configured)
    yield from _starved_hosts(cloud, configured)


def _in_force(
    cloud: index.Index,
    configured: multipliers.Configured,
    aggregates: Sequence[Mapping[str, str]],
) -> dict[str, float]:
    """Every multiplier of a host whose aggregates have this metadata."""
    values = {
        **configured.nova,
        **{
            n: cloud.option(_SECTION, n, v, float) for n, v in DEFAULTS.items()
        },
        GROUP: cloud.settings.group_spread_weight_multiplier,
    }
    if not configured.has_metrics:
        del values[multipliers.METRICS]
    for name in values:
        if (value := multipliers.override(aggregates, name)) is not None:
            values[name] = value
    return {**values, LOAD: multipliers.load_in_force(configured, aggregates)}


def _out_of_order(values: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """The multipliers that upset the weighers' order, each with the reason.

    A multiplier of 0, or one above the load's, is taken to be deliberate.
    """
    load, group, failures = abs(values[LOAD]), values[GROUP], values[FAILURES]
    rivals = {
        name: abs(value)
        for name, value in values.items()
        if name not in (LOAD, GROUP, FAILURES)
        and _is_rival(name, value, values[LOAD])
    }
    noise = sum(rivals.values())
    # The plugin's weighers give neighbouring ranks weights that differ by
    # their multiplier divided by STEPS. That must exceed all lesser weights.
    least_load = noise * ranking.STEPS
    least_group = (noise + load) * ranking.STEPS
    if 0 < load <= least_load:
        largest = max(rivals, key=rivals.__getitem__)
        yield (
            LOAD,
            f'{LOAD} is {values[LOAD]:g}, and must exceed {least_load:g} in '
            f"size to outvote nova's weighers. Their largest is {largest} = "
            f'{values[largest]:g}.',
        )
    if group and group <= least_group:
        yield (
            GROUP,
            f'{GROUP} is {group:g}, and must exceed {least_group:g} for a '
            "server group's policy to come before load.",
        )
    if 0 < failures <= load + group:
        yield (
            FAILURES,
            f'{FAILURES} is {failures:g}. Unless it is 0 or exceeds '
            f'{load + group:g}, it upsets the spreading without keeping '
            'guests off failing hosts.',
        )


def _is_rival(name: str, value: float, load: float) -> bool:
    """Whether LoadSpreadWeigher is meant to outvote this multiplier."""
    if name in multipliers.RESOURCES:
        # If both pack guests, this weigher pulls the same way as the load.
        return not (load < 0 and value < 0)
    return abs(value) < abs(load)


def _multipliers(
    cloud: index.Index, configured: multipliers.Configured
) -> Iterator[base.Finding]:
    everywhere = list(_out_of_order(_in_force(cloud, configured, ())))
    for name, why in everywhere:
        yield MULTIPLIER.at(name, why)
    for aggregate in cloud.cloud.aggregates:
        values = _in_force(cloud, configured, [aggregate.metadata])
        for name, why in _out_of_order(values):
            if aggregate.hosts and (name, why) not in everywhere:
                yield MULTIPLIER.at(
                    name,
                    f'In aggregate {aggregate.name}, {why}',
                    aggregate=aggregate.name,
                )


def _starved_hosts(
    cloud: index.Index, configured: multipliers.Configured
) -> Iterator[base.Finding]:
    weighers = classes.weighers().names(configured.weight_classes)
    rule_filters = classes.filters().ours - {'FastNUMATopologyFilter'}
    enabled = plugin_switch.lists(cloud.cloud)['enabled_filters']
    gets_another_build = (
        not rule_filters.isdisjoint(enabled)
        and cloud.settings.enforcing
        and cloud.settings.build_failure_memory > 0
    )
    if gets_another_build or 'BuildFailureWeigher' not in weighers:
        return
    for host in cloud.hypervisors:
        if host.failed_builds and host.up and not host.disabled:
            values = _in_force(cloud, configured, cloud.metadata_of(host.name))
            if values[FAILURES] > 0:
                yield HOST_STARVED.at(
                    host.name,
                    f'After {host.failed_builds} failed builds, '
                    'BuildFailureWeigher puts it behind every other host.',
                    failed_builds=host.failed_builds,
                )
