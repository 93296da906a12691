"""Wishes that nothing enforces, and hosts that the filters never see."""

import collections
from collections.abc import Collection, Iterator
import dataclasses

import os_traits

from nova_sched_ext.checks import base
from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.scheduler import loaded
from nova_sched_ext.checks.scheduler import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import spread

_BY_METADATA = 'AggregateInstanceExtraSpecsFilter'
#: The filter that reads each scope of extra specs.
_SCOPES = {
    'aggregate_instance_extra_specs': _BY_METADATA,
    'capabilities': 'ComputeCapabilitiesFilter',
    'pci_passthrough': 'PciPassthroughFilter',
}
#: The filter that reads each key of an aggregate's metadata.
_AGGREGATE_KEYS = {
    'instance_type': 'AggregateTypeAffinityFilter',
    'max_instances_per_host': 'AggregateNumInstancesFilter',
    'max_io_ops_per_host': 'AggregateIoOpsFilter',
}
_POLICY_FILTERS = {
    'affinity': 'ServerGroupAffinityFilter',
    'anti-affinity': 'ServerGroupAntiAffinityFilter',
}
_POLICY_WEIGHERS = {
    'soft-affinity': 'ServerGroupSoftAffinityWeigher',
    'soft-anti-affinity': 'ServerGroupSoftAntiAffinityWeigher',
}
_DEFAULT_LIMIT = 1000


class FilterCheck(base.Check):
    title = 'Filters'

    def needs(self, cloud: index.Index) -> tuple[str, ...]:
        return ('placement',)

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return (base.OPTIONS,)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        enabled = loaded.filters(cloud)
        # Without any of our filters, plugin-not-enabled says it all.
        ours = classes.filters().ours
        excused = ours if ours.isdisjoint(enabled) else frozenset()

        def is_off(name: str) -> bool:
            # FastNUMATopologyFilter, or a vendor's subclass, serves too.
            return name not in excused and not any(
                other.endswith(name) for other in enabled
            )

        keys = {k for a in cloud.cloud.aggregates for k in a.metadata}
        for flavor in cloud.cloud.flavors:
            for name, what in dict(_flavor_needs(flavor, keys)).items():
                if is_off(name):
                    yield _enable(problems.FLAVOR_FILTER_OFF, name).at(
                        flavor.name,
                        f'It asks for {what}, and {name} is not enabled, so '
                        'its guests are sent to hosts that do not suit them.',
                        filter=name,
                    )
        for aggregate in cloud.cloud.aggregates:
            needs = _aggregate_needs(cloud, aggregate)
            for name, key in dict(needs).items():
                if aggregate.hosts and is_off(name):
                    yield _enable(problems.AGGREGATE_FILTER_OFF, name).at(
                        aggregate.name,
                        f'Its {key} has no effect, since {name} is not '
                        'enabled.',
                        filter=name,
                    )
            yield from _isolation(cloud, aggregate)
        yield from _groups(cloud, enabled)
        yield from _placement_limit(cloud)


def _enable(problem: base.Problem, name: str) -> base.Problem:
    return dataclasses.replace(
        problem, remedy=f'Add {name} to [filter_scheduler] enabled_filters.'
    )


def _flavor_needs(
    flavor: model.Flavor, metadata_keys: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Each filter that a flavor relies on, and for what."""
    try:
        if nova_adapter.has_numa_topology(flavor):
            yield 'NUMATopologyFilter', 'pinning, pages or NUMA cells'
    except nova_adapter.InvalidFlavor:
        # The flavors check reports it.
        return
    for key in flavor.extra_specs:
        scope, scoped, _ = key.partition(':')
        if scoped and scope in _SCOPES:
            yield _SCOPES[scope], key
        elif not scoped and key in metadata_keys:
            yield _BY_METADATA, key
        elif key == spread.CAP_SPEC:
            yield 'SpreadConstraintFilter', key


def _aggregate_needs(
    cloud: index.Index, aggregate: model.Aggregate
) -> Iterator[tuple[str, str]]:
    by_placement = cloud.enabled(
        'scheduler', 'limit_tenants_to_placement_aggregate'
    )
    for key, value in aggregate.metadata.items():
        if key in _AGGREGATE_KEYS:
            yield _AGGREGATE_KEYS[key], key
        elif key.startswith('filter_tenant_id') and not by_placement:
            yield 'AggregateMultiTenancyIsolation', key
        elif overcommit.read_ratios({key: value})[0]:
            yield 'OvercommitFilter', key


def _isolation(
    cloud: index.Index, aggregate: model.Aggregate
) -> Iterator[base.Finding]:
    option = 'enable_isolated_aggregate_filtering'
    keys = [
        key
        for key, value in aggregate.metadata.items()
        if key.startswith('trait:') and value == 'required'
    ]
    if keys and aggregate.hosts and not cloud.enabled('scheduler', option):
        yield dataclasses.replace(
            problems.AGGREGATE_FILTER_OFF,
            remedy=f'Set [scheduler] {option} = true.',
        ).at(
            aggregate.name,
            f'Its {keys[0]} keeps no guest out, since {option} is off.',
            filter=option,
        )


def _groups(
    cloud: index.Index, enabled: Collection[str]
) -> Iterator[base.Finding]:
    weighers = loaded.weighers(cloud)
    for group in cloud.cloud.groups:
        problem = problems.GROUP_FILTER_OFF
        if name := _POLICY_FILTERS.get(group.policy):
            problem, is_on = _enable(problem, name), name in enabled
        else:
            name = _POLICY_WEIGHERS.get(group.policy)
            # Another package's function may list any weigher.
            is_on = name in weighers or not all(
                w[:1].isupper() for w in weighers
            )
        if name and not is_on:
            yield problem.at(
                group.uuid,
                f'Its policy is {group.policy}, and {name} is not enabled, '
                'so nova refuses to boot or move its members.',
                filter=name,
            )


def _placement_limit(cloud: index.Index) -> Iterator[base.Finding]:
    name = 'max_placement_results'
    limit = cloud.option('scheduler', name, _DEFAULT_LIMIT, int)
    # A host with four GPUs is four candidates for a request with one.
    offers = collections.Counter(
        resource_class
        for root, tree in cloud.trees.items()
        if root in cloud.providers
        and os_traits.COMPUTE_STATUS_DISABLED
        not in cloud.providers[root].traits
        for provider in tree
        for resource_class in provider.inventories
    )
    for resource_class, count in offers.most_common(1):
        if count > limit:
            yield problems.PLACEMENT_LIMIT.at(
                name,
                f'It is {limit}, and {count} providers offer '
                f'{resource_class}. The scheduler sees only {limit} of them, '
                'so it spreads badly and may refuse a guest that fits.',
                limit=limit,
                candidates=count,
            )
