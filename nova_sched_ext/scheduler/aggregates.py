"""Aggregate metadata: ratios, multipliers and failure domains."""

from collections.abc import Callable, Mapping, Sequence
import functools
from typing import Any, TypeVar

from oslo_log import log as logging

from nova_sched_ext.policy import overcommit
from nova_sched_ext.scheduler.fields import field

LOG = logging.getLogger(__name__)

T = TypeVar('T')


def forget_warnings() -> None:
    _warn_once.cache_clear()


def metadata_of(aggregate: Any) -> Mapping[str, str]:
    return field(aggregate, 'metadata') or {}


def _warn_of_junk(aggregate: Any, key: str, expected: str) -> None:
    name = field(aggregate, 'name')
    _warn_once(key, aggregate.metadata[key], name, expected)


@functools.cache
def _warn_once(*details: str) -> None:
    """A bad value stays until an operator corrects it."""
    LOG.warning('Ignoring %s=%r of aggregate %s: it is not %s.', *details)


class PerHost(dict[Any, T]):
    """A value read from each host's aggregates, looked up by HostState.

    It is worked out once for all hosts that have the same aggregates.

    :param overridden: false if no aggregate sets the value.
    """

    def __init__(
        self, read: Callable[[Sequence[Any]], T], overridden: bool = True
    ) -> None:
        #: The value that all hosts share, or None if aggregates may differ.
        self.everywhere = None if overridden else read(())
        self._read = read
        self._known: dict[tuple[int, ...], tuple[T, Sequence[Any]]] = {}

    def __missing__(self, state: Any) -> T:
        aggregates = state.aggregates if self.everywhere is None else ()
        key = tuple(map(id, aggregates))
        if key not in self._known:
            # Holding on to the aggregates keeps their ids from being reused.
            self._known[key] = self._read(aggregates), tuple(aggregates)
        value = self[state] = self._known[key][0]
        return value


def checked(
    aggregates: Sequence[Any],
    key: str,
    parse: Callable[[str], object] = overcommit.parse_number,
    expected: str = 'a finite number',
) -> list[Mapping[str, str]]:
    """Each aggregate's metadata. Logs a warning if the key has a bad value."""
    found = list(map(metadata_of, aggregates))
    for aggregate, metadata in zip(aggregates, found, strict=True):
        if key in metadata and parse(metadata[key]) is None:
            _warn_of_junk(aggregate, key, expected)
    return found


def ratios(aggregates: Sequence[Any]) -> dict[str, float]:
    """The strictest ratio of each resource class."""
    found = []
    for aggregate in aggregates:
        read, junk = overcommit.read_ratios(metadata_of(aggregate))
        found.append(read)
        for key in junk:
            _warn_of_junk(aggregate, key, 'a finite number above 0')
    return overcommit.strictest(found)
