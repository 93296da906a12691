"""Settings and requests that no enabled filter enforces."""

import collections
from collections.abc import Callable, Collection, Hashable, Iterator
import functools
import itertools
import shlex

from nova_sched_ext.checks import base
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.scheduler import placement_limit
from nova_sched_ext.checks.scheduler import required_filters
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator.to_nova import plugin_switch

_ENABLE = 'Add the filter to [filter_scheduler] enabled_filters.'
FLAVOR_FILTER_OFF = base.Problem(
    'flavor-filter-off', base.WARNING, 'flavor', _ENABLE
)
SERVER_FILTER_OFF = base.Problem(
    'server-filter-off', base.WARNING, 'filter', _ENABLE
)
OPTION_FILTER_OFF = base.Problem(
    'option-filter-off', base.WARNING, 'option', _ENABLE
)
AGGREGATE_FILTER_OFF = base.Problem(
    'aggregate-filter-off', base.WARNING, 'aggregate', _ENABLE
)
TENANT_LIST_IGNORED = base.Problem(
    'tenant-list-ignored',
    base.WARNING,
    'aggregate',
    'Give each project a key of its own, with the commands that '
    '"nova-sched-ext audit" prints. That confines the projects to these '
    'hosts. To keep other projects off the hosts, enable '
    'AggregateMultiTenancyIsolation.',
)
GROUP_FILTER_OFF = base.Problem(
    'group-filter-off', base.FAILURE, 'group', _ENABLE
)

_IsOff = Callable[[str], bool]

_POLICY_FILTERS = {
    'affinity': 'ServerGroupAffinityFilter',
    'anti-affinity': 'ServerGroupAntiAffinityFilter',
}


class FilterCheck(base.Check):
    title = 'Filters'

    def needs(self, cloud: index.Index) -> tuple[str, ...]:
        return ('placement',)

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return (base.OPTIONS,)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        lists = plugin_switch.lists(cloud.cloud)
        enabled = lists['enabled_filters']
        # If none of the plugin's filters is on, plugin-not-enabled reports
        # that once, in place of a finding for each use of them.
        ours = classes.filters().ours
        excused = ours if ours.isdisjoint(enabled) else frozenset()

        @functools.cache
        def is_off(name: str) -> bool:
            # FastNUMATopologyFilter, or a vendor's subclass, serves too.
            return name not in excused and not any(
                other.endswith(name) for other in enabled
            )

        yield from _flavors_and_servers(cloud, is_off)
        yield from _aggregates(cloud, is_off)
        yield from _options(cloud, is_off)
        weighers = classes.weighers().names(lists['weight_classes'])
        yield from _groups(cloud, enabled, weighers)
        yield from placement_limit.findings(cloud)


def _enable(problem: base.Problem, name: str) -> base.Problem:
    return problem.but(
        remedy=f'Add {name} to [filter_scheduler] enabled_filters.'
    )


def _switch_on(problem: base.Problem, option: str) -> base.Problem:
    return problem.but(remedy=f'Set [scheduler] {option} = true.')


def _flavors_and_servers(
    cloud: index.Index, is_off: _IsOff
) -> Iterator[base.Finding]:
    keys = {k for a in cloud.cloud.aggregates for k in a.metadata}
    told = set()
    for flavor in cloud.cloud.flavors:
        for name, what in dict(
            required_filters.of_flavor(flavor, keys)
        ).items():
            if is_off(name):
                told.add((flavor.name, name))
                yield _enable(FLAVOR_FILTER_OFF, name).at(
                    flavor.name,
                    f'It asks for {what}, and {name} is not enabled, so its '
                    'guests are sent to hosts that do not suit them.',
                    filter=name,
                )

    by_needs: dict[Hashable, dict[str, str]] = {}
    relying = collections.defaultdict[str, dict[str, str]](dict)
    for guest in sorted(cloud.cloud.guests, key=lambda g: g.uuid):
        # A server whose boot found no host is never scheduled again.
        if guest.vm_state == 'error' and not guest.host:
            continue
        if (needs := guests.needs(guest)) not in by_needs:
            by_needs[needs] = dict(
                required_filters.of_hardware(guest, keys, is_off)
            )
        for name, what in (
            *by_needs[needs].items(),
            *required_filters.of_hints(guest),
        ):
            if is_off(name) and (guest.flavor.name, name) not in told:
                relying[name][guest.uuid] = what
    # There is one finding for each filter, so that tenants cannot flood the
    # audit by booting servers.
    for name, asked in relying.items():
        yield _enable(SERVER_FILTER_OFF, name).at(
            name,
            'It is not enabled, so the scheduler ignores '
            f'{base.first_few(sorted(set(asked.values())))} for '
            f'{base.Names(cloud).servers(list(asked))}.',
            filter=name,
            servers=list(asked),
        )


def _aggregates(cloud: index.Index, is_off: _IsOff) -> Iterator[base.Finding]:
    asked = required_filters.metadata_asked_for(cloud)
    for aggregate in cloud.cloud.aggregates:
        needs = required_filters.of_aggregate(cloud, aggregate, asked)
        for name, key in dict(needs).items():
            if aggregate.hosts and is_off(name):
                yield _enable(AGGREGATE_FILTER_OFF, name).at(
                    aggregate.name,
                    f'Its {key} has no effect, since {name} is not enabled.',
                    filter=name,
                )
        yield from _isolation(cloud, aggregate)
        yield from _tenant_lists(cloud, aggregate, is_off)


def _options(cloud: index.Index, is_off: _IsOff) -> Iterator[base.Finding]:
    for name, key in required_filters.of_options(cloud):
        if is_off(name):
            yield _enable(OPTION_FILTER_OFF, name).at(
                key,
                f'It has no effect, since {name} is not enabled.',
                filter=name,
            )
    key = 'placement_aggregate_required_for_tenants'
    name = 'limit_tenants_to_placement_aggregate'
    if cloud.enabled('scheduler', key) and not cloud.enabled(
        'scheduler', name
    ):
        yield _switch_on(OPTION_FILTER_OFF, name).at(
            key, f'It has no effect, since {name} is off.', filter=name
        )
    # Placement leaves out a host that is disabled, but not one that is down.
    down = sorted({h.name for h in cloud.hosts if not (h.up or h.disabled)})
    if down and is_off(name := 'ComputeFilter'):
        yield _enable(OPTION_FILTER_OFF, name).at(
            'enabled_filters',
            f'It lacks {name}, so guests are sent to hosts that are down: '
            f'{base.first_few(down)}.',
            filter=name,
        )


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
        yield _switch_on(AGGREGATE_FILTER_OFF, option).at(
            aggregate.name,
            f'Its {keys[0]} keeps no guest out, since {option} is off.',
            filter=option,
        )


def _tenant_lists(
    cloud: index.Index, aggregate: model.Aggregate, is_off: _IsOff
) -> Iterator[base.Finding]:
    """Nova's filter splits a value at commas. Its request filter does not."""
    option = 'limit_tenants_to_placement_aggregate'
    if not (aggregate.hosts and cloud.enabled('scheduler', option)):
        return
    if cloud.enabled('scheduler', 'placement_aggregate_required_for_tenants'):
        effect = 'none of the projects may use these hosts'
    elif is_off('AggregateMultiTenancyIsolation'):
        effect = 'nothing enforces the list'
    else:
        return
    numbered = (f'filter_tenant_id{n}' for n in itertools.count(1))
    free_keys = (key for key in numbered if key not in aggregate.metadata)
    for key, value in aggregate.metadata.items():
        if key.startswith('filter_tenant_id') and ',' in value:
            projects = value.replace(',', ' ').split()
            added = [f'--property={next(free_keys)}={p}' for p in projects]
            changes = ['set', *added], ['unset', f'--property={key}']
            yield TENANT_LIST_IGNORED.at(
                aggregate.name,
                f'Its {key} is a list, and {option} takes the whole value '
                f'for one project ID, so {effect}.',
                key=key,
                commands=[
                    shlex.join(['openstack', 'aggregate', *c, aggregate.uuid])
                    for c in changes
                ],
            )


def _groups(
    cloud: index.Index, enabled: Collection[str], weighers: Collection[str]
) -> Iterator[base.Finding]:
    for group in cloud.cloud.groups:
        if name := _POLICY_FILTERS.get(group.policy):
            problem, is_on = _enable(GROUP_FILTER_OFF, name), name in enabled
        elif name := classes.SOFT_WEIGHERS.get(group.policy):
            remedy = classes.how_to_add([name], weighers)
            problem = GROUP_FILTER_OFF.but(remedy=remedy)
            # Another package's function may list any weigher.
            is_on = name in weighers or any(w[:1].islower() for w in weighers)
        if name and not is_on:
            yield problem.at(
                group.uuid,
                f'Its policy is {group.policy}, and {name} is not enabled, '
                'so nova refuses to boot or move its members.',
                filter=name,
            )
