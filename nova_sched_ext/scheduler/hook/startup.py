"""Sets up the plugin's logging, and says what is on, as nova starts."""

from collections.abc import Iterable, Iterator
import dataclasses
import inspect
import logging
from typing import Any

import nova.conf
from nova.scheduler import filters
from nova.scheduler import manager
from nova.scheduler import weights

from nova_sched_ext import conf
from nova_sched_ext import plugins
from nova_sched_ext.policy import multipliers
from nova_sched_ext.scheduler import log_lines

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)

_ANNOUNCED = '_nova_sched_ext_announced'
_OURS = logging.getLogger('nova_sched_ext')
_NOVAS = logging.getLogger('nova')
_REPORT = logging.getLogger('nova_sched_ext.scheduler.hook.summary')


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
        _warn_if_report_is_lost()
    for option in 'cache_hosts', 'metrics_dir':
        if getattr(settings, option) and not hook:
            LOG.warning('%s has no effect while the hook is off.', option)
    found = multipliers.read(CONF)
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


def route_logs() -> None:
    """Use nova's level and handlers, unless our lines have a place to go.

    A ``log_config_append`` file often gives handlers to the ``nova`` logger
    only. Our loggers are not named ``nova.*``, so their lines would be lost.
    """
    if (
        getattr(CONF, 'log_config_append', None)
        and any(_handlers(_NOVAS))
        and not _OURS.handlers
        and not _writes_info(_OURS)
    ):
        # The lines keep their logger's name, by which ``report`` knows them.
        # Unlike a handler, the parent survives oslo.log's reload on SIGHUP.
        _OURS.parent = _NOVAS
        # This makes every logger work out its effective level again.
        _OURS.setLevel(_OURS.level)


def _warn_if_report_is_lost() -> None:
    if not _writes_info(_REPORT):
        _NOVAS.warning(
            '%s logged, so "nova-sched-ext report" will find nothing. Give '
            'the logger nova_sched_ext the level INFO and a handler.',
            log_lines.UNLOGGED,
        )


def _writes_info(logger: logging.Logger) -> bool:
    return logger.isEnabledFor(logging.INFO) and any(
        handler.level <= logging.INFO for handler in _handlers(logger)
    )


def _handlers(logger: logging.Logger | None) -> Iterator[logging.Handler]:
    """The handlers that a logger's records reach and that write somewhere."""
    while logger:
        for handler in logger.handlers:
            if not isinstance(handler, logging.NullHandler):
                yield handler
        logger = logger.parent if logger.propagate else None
