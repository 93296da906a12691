"""The scheduler's filters and weighers, with and without the plugin."""

from collections.abc import Mapping
import dataclasses
import functools
from importlib import metadata

from oslo_config import types

from nova_sched_ext import conf
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plugin_options
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator import safe_choices
from nova_sched_ext.evaluator.to_nova import options

STOCK = 'stock'
PLUGIN = 'plugin'

_SECTION = 'filter_scheduler'
_PACKAGES = ('nova_sched_ext.filters.', 'nova_sched_ext.weights.')
_AVAILABLE = 'available_filters'
_ENABLED = 'enabled_filters'
_ACTIVE = (_ENABLED, 'weight_classes')

_Lists = Mapping[str, list[str]]


def as_configured(given: scenario.Scenario) -> model.Cloud:
    """The cloud to run. A snapshot's filters are used unchanged."""
    cloud = given.cloud
    return safe_choices.completed(
        _write(cloud, _read(cloud)) if given.is_snapshot else completed(cloud)
    )


def completed(cloud: model.Cloud) -> model.Cloud:
    """Turn the plugin on if a hand-written file names no filter or weigher."""
    chosen = cloud.options.get(_SECTION, {})
    if all(chosen.get(name) is None for name in _ACTIVE):
        return _plugged_in(cloud)
    if chosen.get(_AVAILABLE) is None and kind_of(cloud) == PLUGIN:
        available = _read(_plugged_in(cloud))[_AVAILABLE]
        return _write(cloud, {_AVAILABLE: available})
    return cloud


def lists(cloud: model.Cloud) -> _Lists:
    """The three options that name the scheduler's classes, as they apply."""
    return _read(completed(cloud))


def with_plugin(given: scenario.Scenario) -> model.Cloud:
    """Turns the whole plugin on, unless the cloud uses part of it already."""
    cloud = as_configured(given)
    return cloud if kind_of(cloud) == PLUGIN else _plugged_in(cloud)


def with_every_rule(cloud: model.Cloud) -> model.Cloud:
    """The configured filters, and whichever of ours are not among them."""
    cloud = completed(cloud)
    ours = {**cloud.options.get(conf.GROUP, {}), 'mode': 'enforce'}
    if kind_of(cloud) == STOCK:
        # The hook would make COMPUTE_SMT work, which stock nova cannot.
        ours['placement_hook'] = False
    listed = _read(cloud)
    # Listing a filter both by its own path and through ours does no harm.
    filters = {name: listed[name] for name in (_AVAILABLE, _ENABLED)}
    cloud = _write(cloud, plugin_options.turned_on(filters))
    return dataclasses.replace(
        cloud, options={**cloud.options, conf.GROUP: ours}
    )


def _plugged_in(cloud: model.Cloud) -> model.Cloud:
    return _write(cloud, plugin_options.turned_on(_without_ours(cloud)))


def stock(given: scenario.Scenario) -> model.Cloud:
    """The cloud without the plugin, and with nova's NUMA filter for ours."""
    cloud = as_configured(given)
    return _write(cloud, _without_ours(cloud))


def _without_ours(cloud: model.Cloud) -> _Lists:
    fast, novas = (
        plugin_options.FAST_NUMA_FILTER,
        plugin_options.NOVA_NUMA_FILTER,
    )
    return {
        name: [
            novas if item == fast else item
            for item in items
            if item == fast or not _is_ours(item)
        ]
        for name, items in _read(cloud).items()
    }


def kind_of(cloud: model.Cloud) -> str:
    active = [item for name in _ACTIVE for item in _read(cloud)[name]]
    return PLUGIN if any(map(_is_ours, active)) else STOCK


def _is_ours(name: str) -> bool:
    return name.startswith(_PACKAGES) or name in _our_filters()


@functools.cache
def _our_filters() -> set[str]:
    return metadata.entry_points(group='nova_sched_ext.filters').names


def _read(cloud: model.Cloud) -> _Lists:
    found = {}
    for name in plugin_options.ADDITIONS:
        value = cloud.options.get(_SECTION, {}).get(name)
        if value is None:
            value = options.definition(_SECTION, name).default
        if not isinstance(value, list | tuple):
            value = types.List()(str(value))
        found[name] = [str(item).strip() for item in value]
    return found


def _write(cloud: model.Cloud, changed: _Lists) -> model.Cloud:
    section = {**cloud.options.get(_SECTION, {}), **changed}
    return dataclasses.replace(
        cloud, options={**cloud.options, _SECTION: section}
    )
