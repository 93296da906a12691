"""The scheduler's filters and weighers, with and without the plugin."""

from collections.abc import Mapping
import dataclasses
import functools
from importlib import metadata

from oslo_config import types

from nova_sched_ext import conf
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator.to_nova import options
from nova_sched_ext.scheduler.rules.cpu import CPURule
from nova_sched_ext.scheduler.rules.overcommit import OvercommitRule
from nova_sched_ext.scheduler.rules.ownership import OwnershipRule
from nova_sched_ext.scheduler.rules.smt import SMTRule
from nova_sched_ext.scheduler.rules.spread import SpreadRule

STOCK = 'stock'
PLUGIN = 'plugin'

_SECTION = 'filter_scheduler'
_PACKAGE = 'nova_sched_ext.'
_NUMA_FILTER = 'NUMATopologyFilter'
_FAST_NUMA_FILTER = 'FastNUMATopologyFilter'
_AVAILABLE = 'available_filters'
_ENABLED = 'enabled_filters'
_ACTIVE = (_ENABLED, 'weight_classes')
#: What an operator adds to nova.conf.
_ADDITIONS = {
    _AVAILABLE: ['nova_sched_ext.filters.all_filters'],
    _ENABLED: [
        CPURule.filter_name,
        SMTRule.filter_name,
        OwnershipRule.filter_name,
        OvercommitRule.filter_name,
        SpreadRule.filter_name,
        _FAST_NUMA_FILTER,
    ],
    'weight_classes': ['nova_sched_ext.weights.all_weighers'],
}

_Lists = Mapping[str, list[str]]


def as_configured(given: scenario.Scenario) -> model.Cloud:
    """The cloud to run. A snapshot's options are used unchanged."""
    cloud = given.cloud
    return (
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


def with_plugin(given: scenario.Scenario) -> model.Cloud:
    """The cloud as it is if it uses any of the plugin, or else with all."""
    cloud = as_configured(given)
    return cloud if kind_of(cloud) == PLUGIN else _plugged_in(cloud)


def with_every_rule(cloud: model.Cloud) -> model.Cloud:
    """The configured filters, and whichever of ours are not among them."""
    cloud = completed(cloud)
    ours = {**cloud.options.get(conf.GROUP, {}), 'mode': 'enforce'}
    if kind_of(cloud) == STOCK:
        # The hook would make COMPUTE_SMT work, which stock nova cannot.
        ours['placement_hook'] = False
    lists = _read(cloud)
    enabled = [name for name in lists[_ENABLED] if name != _NUMA_FILTER]
    # Listing a filter both by its own path and through ours does no harm.
    cloud = _write(
        cloud,
        {
            _AVAILABLE: [*lists[_AVAILABLE], *_ADDITIONS[_AVAILABLE]],
            _ENABLED: list(dict.fromkeys([*enabled, *_ADDITIONS[_ENABLED]])),
        },
    )
    return dataclasses.replace(
        cloud, options={**cloud.options, conf.GROUP: ours}
    )


def _plugged_in(cloud: model.Cloud) -> model.Cloud:
    return _write(
        cloud,
        {
            name: [
                *(i for i in items if i != _NUMA_FILTER and not _is_ours(i)),
                *_ADDITIONS[name],
            ]
            for name, items in _read(cloud).items()
        },
    )


def stock(given: scenario.Scenario) -> model.Cloud:
    """The cloud without the plugin, and with nova's NUMA filter for ours."""
    cloud = as_configured(given)
    return _write(
        cloud,
        {
            name: [
                _NUMA_FILTER if item == _FAST_NUMA_FILTER else item
                for item in items
                if item == _FAST_NUMA_FILTER or not _is_ours(item)
            ]
            for name, items in _read(cloud).items()
        },
    )


def kind_of(cloud: model.Cloud) -> str:
    lists = _read(cloud)
    active = [item for name in _ACTIVE for item in lists[name]]
    return PLUGIN if any(map(_is_ours, active)) else STOCK


def _is_ours(name: str) -> bool:
    return name.startswith(_PACKAGE) or name in _our_filters()


@functools.cache
def _our_filters() -> set[str]:
    return metadata.entry_points(group='nova_sched_ext.filters').names


def _read(cloud: model.Cloud) -> _Lists:
    lists = {}
    for name in _ADDITIONS:
        value = cloud.options.get(_SECTION, {}).get(name)
        if value is None:
            value = options.definition(_SECTION, name).default
        if not isinstance(value, list | tuple):
            value = types.List()(str(value))
        lists[name] = [str(item).strip() for item in value]
    return lists


def _write(cloud: model.Cloud, lists: _Lists) -> model.Cloud:
    section = {**cloud.options.get(_SECTION, {}), **lists}
    return dataclasses.replace(
        cloud, options={**cloud.options, _SECTION: section}
    )
