"""A copy of the cloud with no guests, and only one host of each kind."""

from collections.abc import Hashable, Mapping
import dataclasses

from nova_sched_ext import conf
from nova_sched_ext.capacity import new_hosts
from nova_sched_ext.checks.config import classes
from nova_sched_ext.checks.scheduler import required_filters
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names as uuids
from nova_sched_ext.evaluator.to_nova import flavors
from nova_sched_ext.evaluator.to_nova import loading
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.policy import overcommit

_STANDARD_PATHS = classes.NOVA_ALL_FILTERS, classes.OUR_ALL_FILTERS
#: These filters always run. Where they are not enabled, nova-compute refuses
#: the same guests later.
_AS_THE_COMPUTE = ('PciPassthroughFilter', 'FastNUMATopologyFilter')
#: Nova's request filters that judge the image, the tenant or the networks.
_NOT_BY_FLAVOR = (
    'enable_isolated_aggregate_filtering',
    'limit_tenants_to_placement_aggregate',
    'placement_aggregate_required_for_tenants',
    'query_placement_for_image_type_support',
    'query_placement_for_routed_network_aggregates',
)


def kinds(cloud: index.Index) -> list[list[model.Host]]:
    """The hosts, grouped with those that would be the same if empty."""
    if _has_foreign_filter(cloud):
        return [[host] for host in cloud.hosts if host.uuid in cloud.trees]
    keys = _metadata_keys(cloud)
    sharing = frozenset[str]().union(*(p.aggregates for p in cloud.sharing))
    alike: dict[Hashable, list[model.Host]] = {}
    for host in cloud.hosts:
        tree = new_hosts.emptied_tree(cloud, host)
        unnamed = dataclasses.replace(
            _empty_host(host), uuid='', name='', node='', pci_pools=()
        )
        metadata = (_only(each, keys) for each in cloud.metadata_of(host.name))
        providers = (
            (
                p.traits,
                frozenset(p.inventories.items()),
                p.aggregates & sharing,
            )
            for p in tree
        )
        kind = (
            unnamed,
            # A PCI pool cannot be hashed, since it holds a dict.
            repr(host.pci_pools),
            frozenset(item for each in metadata for item in each.items()),
            *providers,
        )
        if tree:
            alike.setdefault(kind, []).append(host)
    return list(alike.values())


def of(cloud: index.Index) -> model.Cloud:
    """The emptied cloud. Its hosts are all up, since any may come back."""
    keys = _metadata_keys(cloud)
    hosts = [alike[0] for alike in kinds(cloud)]
    trees = (p for host in hosts for p in new_hosts.emptied_tree(cloud, host))
    providers = {p.uuid: p for p in (*cloud.sharing, *trees)}
    names = {host.name for host in hosts}
    return dataclasses.replace(
        cloud.cloud,
        hosts=tuple(map(_empty_host, hosts)),
        providers=tuple(providers.values()),
        aggregates=tuple(
            dataclasses.replace(
                aggregate,
                hosts=tuple(name for name in aggregate.hosts if name in names),
                metadata=_only(aggregate.metadata, keys),
            )
            for aggregate in cloud.cloud.aggregates
        ),
        guests=(),
        groups=(),
        other_allocations={},
        disabled_cells=frozenset(),
        options=_options(cloud),
    )


def guest(flavor: model.Flavor) -> model.Guest:
    """A guest that asks for nothing but the flavor."""
    return model.Guest(
        uuids.uuid_of('guest', 'trial'),
        'trial',
        flavor,
        image_properties=flavors.least_image(flavor),
    )


def _metadata_keys(cloud: index.Index) -> set[str]:
    """The keys of aggregates that bear on some flavor."""
    pairs = [p for a in cloud.cloud.aggregates for p in a.metadata.items()]
    if _has_foreign_filter(cloud):
        return {key for key, _ in pairs}
    ratios = {k for k, v in pairs if overcommit.read_ratios({k: v})[0]}
    return (
        required_filters.metadata_asked_for(cloud) | ratios | {'instance_type'}
    )


def _flavor_filters(cloud: index.Index) -> dict[type, str]:
    """The enabled filters that judge flavors, each with the path to load.

    A filter that reads more, such as the tenant, may accept the flavor in
    another request. So may one that does not declare what it reads.
    """
    lists = plugin_switch.lists(cloud.cloud)
    available = {
        cls.__name__: (cls, path)
        for path in dict.fromkeys(
            [*_STANDARD_PATHS, *lists['available_filters']]
        )
        for cls in loading.flavor_filters(path)
    }
    for name in *_AS_THE_COMPUTE, 'NUMATopologyFilter':
        available.pop(name, None)
    names = lists['enabled_filters']
    return dict(available[name] for name in names if name in available)


def _has_foreign_filter(cloud: index.Index) -> bool:
    """A filter that we do not know may tell any two hosts apart."""
    return any(map(loading.is_foreign, _flavor_filters(cloud)))


def _only(metadata: Mapping[str, str], keys: set[str]) -> dict[str, str]:
    return {key: value for key, value in metadata.items() if key in keys}


def _empty_host(host: model.Host) -> model.Host:
    """All hosts go into one cell, so that hosts of two cells can be equal."""
    return dataclasses.replace(new_hosts.emptied(host), cell='cell1')


def _options(cloud: index.Index) -> dict[str, Mapping[str, object]]:
    given = cloud.cloud.options
    filters = _flavor_filters(cloud)
    enabled = [cls.__name__ for cls in filters]
    paths = dict.fromkeys([*_STANDARD_PATHS, *filters.values()])
    in_placement = cloud.enabled('filter_scheduler', 'pci_in_placement')
    return {
        **{s: given[s] for s in ('pci', 'workarounds') if s in given},
        conf.GROUP: {**given.get(conf.GROUP, {}), 'placement_hook': True},
        'scheduler': dict.fromkeys(_NOT_BY_FLAVOR, False),
        'filter_scheduler': {
            'available_filters': list(paths),
            'enabled_filters': [*enabled, *_AS_THE_COMPUTE],
            'weight_classes': [classes.NOVA_ALL_WEIGHERS],
            'pci_in_placement': in_placement,
        },
    }
