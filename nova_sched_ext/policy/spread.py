"""Server groups over hosts and failure domains."""

import collections
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
import dataclasses

from oslo_utils import strutils

from nova_sched_ext import model
from nova_sched_ext import reasons

CAP_HINT = 'max_per_failure_domain'
DIFFERENT_HINT = 'different_failure_domain'
CAP_SPEC = 'spread:max_per_failure_domain'

Domains = frozenset[model.FailureDomain]


@dataclasses.dataclass(frozen=True)
class Cap:
    #: The most members that one domain may hold, or None for no cap.
    limit: int | None
    #: The hints and extra specs whose values make no sense.
    invalid: tuple[str, ...] = ()


def _parse_limit(text: str) -> int | None:
    # int() is what the flavor API validates with.
    limit = int(text)
    if limit < 1:
        raise ValueError(text)
    return limit


def _parse_different(text: str) -> int | None:
    return 1 if strutils.bool_from_string(text, strict=True) else None


def read_cap(
    hints: Mapping[str, Sequence[str]], extra_specs: Mapping[str, str]
) -> Cap:
    """The lowest cap that the hints and the flavor ask for."""
    asked = [
        (key, hints[key], parse)
        for key, parse in (
            (CAP_HINT, _parse_limit),
            (DIFFERENT_HINT, _parse_different),
        )
        if key in hints
    ]
    if CAP_SPEC in extra_specs:
        asked.append((CAP_SPEC, [extra_specs[CAP_SPEC]], _parse_limit))
    limits, invalid = [], []
    for key, values, parse in asked:
        try:
            # A repeated hint must agree with itself.
            (limit,) = {parse(str(value)) for value in values or ()}
        except ValueError:
            invalid.append(key)
        else:
            if limit is not None:
                limits.append(limit)
    return Cap(min(limits, default=None), tuple(invalid))


def domains_of(
    aggregates: Iterable[Mapping[str, str]],
    key: str,
    default_zone: str = 'nova',
) -> Domains:
    """A host's failure domains, given the metadata of its aggregates.

    :param default_zone: the zone of hosts that no aggregate puts in one.
    """
    zones, names = [], []
    for metadata in aggregates:
        zone = metadata.get('availability_zone')
        if zone and zone != default_zone:
            zones.append(zone)
        if name := (metadata.get(key) or '').strip():
            names.append(name)
    zone = min(zones, default=None)
    return frozenset(model.FailureDomain(zone, name) for name in names)


class Tally:
    """How many of a group's members each host and failure domain holds."""

    def __init__(self, domains_of_host: Callable[[str], Domains]) -> None:
        self._domains_of_host = domains_of_host
        self.per_host = collections.Counter[str]()
        self.per_domain = collections.Counter[model.FailureDomain]()
        self.outside_domains = 0

    def add(self, hosts: Collection[str]) -> None:
        """Count one member. One that is moving is on several hosts."""
        self.per_host.update(set(hosts))
        domains = [self._domains_of_host(host) for host in hosts]
        self.per_domain.update(frozenset().union(*domains))
        self.outside_domains += not all(domains)

    def crowding(self, host: str) -> tuple[int, int]:
        """Members on a host, and in its fullest domain.

        Hosts without a domain may share a rack, so they count as one.
        """
        in_domain = max(
            (self.per_domain[d] for d in self._domains_of_host(host)),
            default=self.outside_domains,
        )
        return self.per_host[host], in_domain


def host_limit(policy: str, max_server_per_host: int | None) -> int | None:
    """The most members that a group's policy allows on one host, if any."""
    return (max_server_per_host or 1) if policy == 'anti-affinity' else None


def breaks_policy(
    policy: str, max_server_per_host: int | None, *, here: int, elsewhere: int
) -> bool:
    """Would one more member on a host break nova's hard group policy?

    :param here: the other members on that host.
    :param elsewhere: the other members on other hosts.
    """
    if limit := host_limit(policy, max_server_per_host):
        return here >= limit
    return policy == 'affinity' and elsewhere > 0 and not here


def judge_cap(
    domains: Domains,
    per_domain: Mapping[model.FailureDomain, int],
    *,
    limit: int,
    joining: int = 1,
    already_in: Domains = frozenset(),
) -> model.Refusal | None:
    """May ``joining`` more members go to a host in these domains?

    :param per_domain: the other members' counts.
    :param already_in: a moving guest's present domains. Staying in one
        raises no count, so it is allowed even over the cap.
    """
    if not domains:
        return model.Refusal(reasons.FAILURE_DOMAIN_MISSING, lasting=True)
    for domain in domains - already_in:
        members = per_domain.get(domain, 0)
        if members + joining > limit:
            return model.Refusal(
                reasons.FAILURE_DOMAIN_FULL,
                {'domain': domain, 'members': members, 'cap': limit},
            )
    return None
