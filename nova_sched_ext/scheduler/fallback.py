"""Keeps an error in an optional step from failing the request.

An exception after a claim would also leak the guest's allocation.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from oslo_log import log as logging

from nova_sched_ext.scheduler import log_lines

LOG = logging.getLogger(__name__)

T = TypeVar('T')


def safely(step: Callable[..., T], *args: Any) -> T | None:
    """The step's result, or None after logging its error."""
    return quick_or_novas(step.__name__, lambda: step(*args), lambda: None)


def quick_or_novas(
    name: str, quick: Callable[[], T], novas: Callable[[], T]
) -> T:
    """A fast path's result or, if it raises, that of nova's own code."""
    try:
        return quick()
    except Exception:
        LOG.exception('%s %s', name, log_lines.CRASHED)
    return novas()
