"""Aggregate metadata: ratios, multipliers and failure domains."""

from collections.abc import Mapping
from typing import Any

from oslo_log import log as logging

from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import spread
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)

# Junk stays until an operator mends it; say so once, not on every request.
_WARNED: set[tuple[object, ...]] = set()


def forget_warnings() -> None:
    _WARNED.clear()


def _metadata(aggregate: Any) -> Mapping[str, str]:
    return field(aggregate, 'metadata') or {}


def _warn_of_junk(aggregate: Any, key: str, expected: str) -> None:
    name, value = field(aggregate, 'name'), aggregate.metadata[key]
    junk = field(aggregate, 'uuid'), name, key, value
    if junk not in _WARNED:
        _WARNED.add(junk)
        LOG.warning(
            'Ignoring %s=%r of aggregate %s: it is not %s.',
            key,
            value,
            name,
            expected,
        )


def multiplier(host_state: Any, key: str, default: float) -> float:
    """The lowest override among a host's aggregates, as in nova.

    Nova's helper lets nan through, which would scramble the host order.
    """
    lowest = None
    for aggregate in host_state.aggregates:
        metadata = aggregate.metadata
        if metadata and key in metadata:
            value = overcommit.parse_number(metadata[key])
            if value is None:
                _warn_of_junk(aggregate, key, 'a finite number')
            elif lowest is None or value < lowest:
                lowest = value
    return default if lowest is None else lowest


class Ratios:
    """The strictest aggregate ratios of each host."""

    def __init__(self) -> None:
        self._by_aggregates: dict[tuple[int, ...], dict[str, float]] = {}
        self._by_host: dict[Host, dict[str, float]] = {}

    def of(self, host: Host) -> Mapping[str, float]:
        ratios = self._by_host.get(host)
        if ratios is None:
            aggregates = host.state.aggregates
            # The hosts of a rack share their aggregate objects.
            key = tuple(map(id, aggregates))
            if key not in self._by_aggregates:
                read = map(self._read, aggregates)
                self._by_aggregates[key] = overcommit.strictest(read)
            ratios = self._by_host[host] = self._by_aggregates[key]
        return ratios

    @staticmethod
    def _read(aggregate: Any) -> dict[str, float]:
        ratios, junk = overcommit.read_ratios(_metadata(aggregate))
        for key in junk:
            _warn_of_junk(aggregate, key, 'a finite number above 0')
        return ratios


class FailureDomains:
    """The failure domains of any host, offered by Placement or not."""

    def __init__(self, request: Request) -> None:
        self._facts = request.facts
        self._domains: dict[str, spread.Domains] = {}

    def of(self, host: str) -> spread.Domains:
        domains = self._domains.get(host)
        if domains is None:
            domains = self._domains[host] = spread.domains_of(
                map(_metadata, self._facts.aggregates_of(host)),
                self._facts.settings.failure_domain_key,
                self._facts.default_zone,
            )
        return domains
