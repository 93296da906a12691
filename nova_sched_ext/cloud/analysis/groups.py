"""How a server group lies over hosts and failure domains."""

from collections.abc import Iterable, Iterator
import copy

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.model import FailureDomain
from nova_sched_ext.policy import spread

_SPREADING = ('anti-affinity', 'soft-anti-affinity')

#: Lower is better for the group's policy.
Rank = tuple[int, int]


def members(cloud: index.Index) -> dict[str, list[model.Guest]]:
    """The members that are on a host, by their group's UUID."""
    found: dict[str, list[model.Guest]] = {}
    for guest, _ in cloud.placed:
        if guest.group in cloud.groups:
            found.setdefault(guest.group, []).append(guest)
    return dict(sorted(found.items()))


def is_on_its_way(guest: model.Guest) -> bool:
    return bool(guest.migration) or guests.in_flux(guest)


def hosts_held(cloud: index.Index, guest: model.Guest) -> set[str]:
    """The names of the hosts on which the scheduler counts a member."""
    names = {host.name} if (host := cloud.host_of(guest)) else set()
    if is_on_its_way(guest):
        names.update(
            cloud.host_names[uuid]
            for allocations in guests.holdings(guest)
            for uuid in allocations.keys() & cloud.host_names.keys()
        )
    return names


class Layout(spread.Tally):
    """How many of a group's members each host and failure domain has.

    :param under_way: also count a member where it is coming or going, as the
        scheduler does.
    """

    def __init__(
        self,
        cloud: index.Index,
        group: model.Group,
        members: Iterable[model.Guest],
        under_way: bool = False,
    ) -> None:
        super().__init__(cloud.domains_of)
        self._domains_of = cloud.domains_of
        self._policy = group.policy
        self._home = ''
        self._hosts: dict[str, set[str]] = {}
        caps = []
        for guest in members:
            host = cloud.host_of(guest)
            hosts = {host.name} if host else set()
            if under_way:
                hosts = hosts_held(cloud, guest)
            if hosts:
                specs = guest.flavor.extra_specs
                caps.append(spread.read_cap(guest.hints, specs).limit)
                self._hosts[guest.uuid] = hosts
                self.add(hosts)
        #: The lowest cap for each rack that any member asks for.
        self.cap = min(filter(None, caps), default=None)
        self.host_limit = spread.host_limit(
            group.policy, group.max_server_per_host
        )

    def without(self, member: model.Guest) -> 'Layout':
        """The layout of the other members, to judge hosts for this one."""
        own = spread.Tally(self._domains_of)
        own.add(self._hosts.get(member.uuid, ()))
        others = copy.copy(self)
        others._home = member.host or ''
        others.per_host = self.per_host.copy()
        others.per_host.subtract(own.per_host)
        others.per_domain = self.per_domain.copy()
        others.per_domain.subtract(own.per_domain)
        others.outside_domains -= own.outside_domains
        return others

    def worst_loss(self) -> int:
        """The most members that one rack, or one host in none, takes down."""
        return max([*self.per_domain.values(), *self.per_host.values()])

    def breaches(self) -> Iterator[str]:
        if self.cap:
            for domain, count in sorted(self.per_domain.items(), key=str):
                if spread.judge_cap(
                    frozenset([domain]),
                    self.per_domain,
                    limit=self.cap,
                    joining=0,
                ):
                    yield f'{count} are in {domain}, capped at {self.cap}'
            if self.outside_domains:
                yield (
                    f'{self.outside_domains} are on hosts with no failure '
                    'domain, despite a cap'
                )
        for host, count in sorted(self.per_host.items()):
            if self.host_limit and count > self.host_limit:
                yield (
                    f'{count} are on {host}, over the limit of '
                    f'{self.host_limit} a host'
                )

    def is_untidy(self) -> bool:
        """Whether members sit together against their policy or cap."""
        crowded = self._policy in _SPREADING and self.worst_loss() > 1
        return crowded or any(self.breaches())

    def only_rack(
        self, racks: Iterable[spread.Domains]
    ) -> FailureDomain | None:
        """The rack that holds a whole spread group, if others exist."""
        size = len(self._hosts)
        shared = {d for d, count in self.per_domain.items() if count == size}
        if self._policy not in _SPREADING or size < 2:
            return None
        if not any(rack and shared.isdisjoint(rack) for rack in racks):
            return None
        return min(shared, key=str, default=None)

    # These methods are about the member that ``without`` has left out.

    def must_go(self) -> bool:
        return self.domain_is_full(self._home) or self.host_is_full(self._home)

    def domain_is_full(self, host: str) -> bool:
        domains = self._domains_of(host)
        return bool(
            self.cap
            and spread.judge_cap(domains, self.per_domain, limit=self.cap)
        )

    def host_is_full(self, host: str) -> bool:
        return bool(self.host_limit and self.per_host[host] >= self.host_limit)

    def stays_in_domain(self, host: str) -> bool:
        return self._domains_of(host) == self._domains_of(self._home)

    def rank(self, host: str) -> Rank:
        if self._policy not in _SPREADING:
            return -self.per_host[host], 0
        on_host, in_domain = self.crowding(host)
        return on_host, self._in_rack(self._domains_of(host), in_domain)

    def best_rank(self, racks: Iterable[spread.Domains]) -> Rank:
        """A lower bound on the rank of any host in these racks."""
        if self._policy not in _SPREADING:
            return -max(self.per_host.values(), default=0), 0
        least = None
        for domains in racks:
            count = self._in_rack(
                domains,
                max(
                    (self.per_domain[domain] for domain in domains),
                    default=self.outside_domains,
                ),
            )
            if least is None or count < least:
                least = count
            if not least:
                break
        return 0, least or 0

    def could_improve(self, racks: Iterable[spread.Domains]) -> bool:
        return self.must_go() or (
            self._policy in _SPREADING
            and self.best_rank(racks) < self.rank(self._home)
        )

    def improves(self, host: str) -> bool:
        """Would the group be better off with the member there?"""
        if self.host_is_full(host):
            return False
        if self.domain_is_full(host):
            # Within its own rack it may still find a host to itself.
            return self.stays_in_domain(host) and (
                self.crowding(host) < self.crowding(self._home)
            )
        return self.must_go() or (
            self._policy in _SPREADING
            and self.rank(host) < self.rank(self._home)
        )

    def is_no_worse(self, host: str) -> bool:
        return self.rank(host) <= self.rank(self._home)

    def _in_rack(self, domains: spread.Domains, members: int) -> int:
        # A host without a rack might be in the member's own, so assume that.
        if not domains:
            return max(members, self.crowding(self._home)[1])
        return members
