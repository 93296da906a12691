"""The scheduler that is assumed for a cloud whose nova.conf is unknown."""

from collections.abc import Iterable
import dataclasses

from nova_sched_ext.checks.scheduler import required_filters
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator.to_nova import plugin_switch

_SECTION = 'filter_scheduler'


def configured(
    given: scenario.Scenario, asking: Iterable[model.Guest] = ()
) -> model.Cloud:
    """With the options of the scheduler that every answer is to assume.

    :param asking: guests that a request would add to the cloud.
    """
    cloud = scheduler(given.cloud, asking)
    return plugin_switch.as_configured(dataclasses.replace(given, cloud=cloud))


def scheduler(
    cloud: model.Cloud, asking: Iterable[model.Guest] = ()
) -> model.Cloud:
    """Nova's defaults, the plugin, and each filter that something relies on.

    A filter only ever removes hosts. So a host that passes here passes in the
    real cloud too, whether or not the filter is enabled there.
    """
    indexed = index.Index(cloud)
    if not indexed.lacks('options') or indexed.listed(
        _SECTION, 'enabled_filters'
    ):
        return cloud
    cloud = plugin_switch.completed(cloud)
    enabled = plugin_switch.lists(cloud)['enabled_filters']
    enabled += sorted(
        name
        for name in dict(_relied_on(indexed, asking))
        # FastNUMATopologyFilter stands for NUMATopologyFilter.
        if not any(other.endswith(name) for other in enabled)
    )
    section = {**cloud.options[_SECTION], 'enabled_filters': enabled}
    return dataclasses.replace(
        cloud, options={**cloud.options, _SECTION: section}
    )


def _relied_on(
    cloud: index.Index, asking: Iterable[model.Guest]
) -> required_filters.Required:
    keys = {key for each in cloud.cloud.aggregates for key in each.metadata}
    asked = required_filters.metadata_asked_for(cloud)
    servers = (*cloud.cloud.guests, *asking)
    kinds = {guests.needs(guest): guest.flavor for guest in servers}
    for flavor in *cloud.cloud.flavors, *kinds.values():
        yield from required_filters.of_flavor(flavor, keys)
    for guest in servers:
        yield from required_filters.of_hints(guest)
    for aggregate in cloud.cloud.aggregates:
        yield from required_filters.of_aggregate(cloud, aggregate, asked)
