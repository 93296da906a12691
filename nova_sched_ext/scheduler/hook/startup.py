"""What the plugin logs, once, while nova-scheduler starts."""

from collections.abc import Iterable
import dataclasses
import inspect
from typing import Any

import nova.conf
from nova.scheduler import filters
from nova.scheduler import manager
from nova.scheduler import weights
from oslo_log import log as logging

from nova_sched_ext import conf
from nova_sched_ext import plugins
from nova_sched_ext.policy import multipliers
from nova_sched_ext.scheduler import log_lines
from nova_sched_ext.scheduler.hook import log_routing
from nova_sched_ext.scheduler.weighing import configured

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

_ANNOUNCED = '_nova_sched_ext_announced'


def is_ours(cls: type) -> bool:
    """Also true of another package's class that builds on one of ours."""
    return any(c.__module__.startswith('nova_sched_ext.') for c in cls.__mro__)


def is_first_load() -> bool:
    """True for the first of our classes that a starting scheduler loads.

    The tools load our classes too, and nova does not tell a class who loads
    it. So this looks for a SchedulerManager on the call stack.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == '__init__':
            caller = frame.f_locals.get('self')
            if isinstance(caller, manager.SchedulerManager):
                first = not hasattr(caller, _ANNOUNCED)
                setattr(caller, _ANNOUNCED, True)
                return first
        frame = frame.f_back
    return False


def announce(settings: conf.Settings, *, hook: bool, cache: bool) -> None:
    options = CONF.filter_scheduler
    offered = _ours(filters.HostFilterHandler(), options.available_filters)
    enabled = [name for name in options.enabled_filters if name in offered]
    weighers = _ours(weights.HostWeightHandler(), options.weight_classes)
    LOG.info(
        '%s%s, hook %s, host cache %s, metrics %s; filters: %s; weighers: %s',
        log_lines.STARTED,
        settings.mode,
        _on_or_off(hook),
        _on_or_off(cache),
        _on_or_off(hook and settings.metrics_dir),
        ', '.join(enabled) or 'none',
        ', '.join(weighers) or 'none',
    )
    if not settings.enforcing:
        log_routing.warn_if_report_is_lost()
    for option in 'cache_hosts', 'metrics_dir':
        if getattr(settings, option) and not hook:
            LOG.warning('%s has no effect while the hook is off.', option)
    found = configured.read(CONF)
    loaded = plugins.with_weighers(found.weight_classes)
    found = dataclasses.replace(found, weight_classes=loaded)
    for outvoted in multipliers.outvoted(found):
        LOG.warning('%s %s', outvoted.message, outvoted.remedy)


def _ours(handler: Any, paths: Iterable[str]) -> list[str]:
    # Nova is still loading these, so its own lists are not complete.
    classes = handler.get_matching_classes(paths)
    return [cls.__name__ for cls in classes if is_ours(cls)]


def _on_or_off(value: object) -> str:
    return 'on' if value else 'off'
