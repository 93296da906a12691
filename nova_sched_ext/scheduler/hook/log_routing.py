"""Gets the plugin's log lines into nova's log.

A ``log_config_append`` file often gives handlers to the ``nova`` logger only,
and discards what reaches the root logger. The plugin's loggers are not named
``nova.*``, so all of their lines would be lost.
"""

from collections.abc import Iterator
import logging

import nova.conf

from nova_sched_ext.scheduler import log_lines

_OURS = logging.getLogger('nova_sched_ext')
_NOVAS = logging.getLogger('nova')
_REPORT = logging.getLogger('nova_sched_ext.scheduler.hook.summary')


def follow_nova() -> None:
    """Use nova's level and handlers, unless our lines have a place to go."""
    if (
        getattr(nova.conf.CONF, 'log_config_append', None)
        and any(_handlers(_NOVAS))
        and not _OURS.handlers
        and not _writes_info(_OURS)
    ):
        # The lines keep their logger's name, by which ``report`` knows them.
        # Unlike a handler, the parent survives oslo.log's reload on SIGHUP.
        _OURS.parent = _NOVAS
        # This makes every logger work out its effective level again.
        _OURS.setLevel(_OURS.level)


def warn_if_report_is_lost() -> None:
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
