"""How a server group lies, and a few migrations that would spread it."""

from collections.abc import Iterator, Sequence
import dataclasses

from nova_sched_ext.checks import room as room_model
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.policy import spread

Member = tuple[model.Guest, model.Host]

_SPREADING = ('anti-affinity', 'soft-anti-affinity')
_MAY_MIGRATE = ('active', 'paused', 'stopped')


@dataclasses.dataclass(frozen=True)
class Move:
    server: str
    source: str
    destination: str
    command: str


class Layout(spread.Tally):
    """A group's members, counted as the scheduler counts them."""

    def __init__(
        self, cloud: index.Index, group: model.Group, members: Sequence[Member]
    ) -> None:
        super().__init__(cloud.domains_of)
        self._cloud = cloud
        self._policy = group.policy
        self._members = members
        caps = (
            spread.read_cap(guest.hints, guest.flavor.extra_specs).limit
            for guest, _ in members
        )
        self.cap = min(filter(None, caps), default=None)
        self.host_limit = None
        if group.policy == 'anti-affinity':
            self.host_limit = group.max_server_per_host or 1
        for _, host in members:
            self.add([host.name])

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

    def mend(self, room: room_model.Room) -> list[Move]:
        """Move members, each at most once, for as long as that helps."""
        waiting = [
            (guest, host)
            for guest, host in self._members
            if guest.vm_state in _MAY_MIGRATE
            and not guests.why_busy(guest)
            and self._policy != 'affinity'
        ]
        moves: list[Move] = []
        while waiting:
            # A member that shares a host may relieve its rack as well.
            waiting.sort(key=lambda m: self.crowding(m[1].name), reverse=True)
            stayed = []
            for guest, source in waiting:
                self._remove(source.name)
                host = self._better_host(guest, source, room)
                self.add([(host or source).name])
                if host:
                    room.take(guest, source, host)
                    moves.append(_move(guest, source, host))
                else:
                    stayed.append((guest, source))
            waiting = stayed if len(stayed) < len(waiting) else []
        return moves

    def _remove(self, host: str) -> None:
        domains = self._cloud.domains_of(host)
        self.per_host.subtract([host])
        self.per_domain.subtract(domains)
        self.outside_domains -= not domains

    def _domain_is_full(self, domains: spread.Domains) -> bool:
        return bool(
            self.cap
            and spread.judge_cap(domains, self.per_domain, limit=self.cap)
        )

    def _host_is_full(self, host: str) -> bool:
        return bool(self.host_limit and self.per_host[host] >= self.host_limit)

    def _better_host(
        self, guest: model.Guest, source: model.Host, room: room_model.Room
    ) -> model.Host | None:
        """For a member that is not counted just now."""
        here = self.crowding(source.name)
        home = self._cloud.domains_of(source.name)
        must_go = self._domain_is_full(home) or self._host_is_full(source.name)
        if not must_go and (self._policy not in _SPREADING or here == (0, 0)):
            return None
        shelves = room.destinations(guest, source)
        best, least = None, None if must_go else here
        for domains, hosts in shelves.items():
            # Within its own rack a member may still find a host to itself.
            if self._domain_is_full(domains) and not (
                domains == home and self._host_is_full(source.name)
            ):
                continue
            host = self._emptiest(guest, source, hosts, room)
            if not host:
                continue
            there = self.crowding(host.name)
            if not domains:
                # For all that is known, it is in the same rack.
                there = there[0], max(there[1], here[1])
            if least is None or there < least:
                best, least = host, there
                if least == (0, 0):
                    break
        if best:
            # Send the next guest elsewhere first.
            domains = self._cloud.domains_of(best.name)
            hosts = shelves[domains] = shelves.pop(domains)
            hosts[best.name] = hosts.pop(best.name)
        return best

    def _emptiest(
        self,
        guest: model.Guest,
        source: model.Host,
        hosts: dict[str, model.Host],
        room: room_model.Room,
    ) -> model.Host | None:
        best, filled = None, []
        for name, host in hosts.items():
            if (
                host is source
                or (best and self.per_host[name] >= self.per_host[best.name])
                or self._host_is_full(name)
                or not room.admits(guest, host)
            ):
                continue
            if not room.has_room(guest, source, host):
                filled.append(name)
                continue
            best = host
            if not self.per_host[name]:
                break
        for name in filled:
            del hosts[name]
        return best


def _move(guest: model.Guest, source: model.Host, host: model.Host) -> Move:
    # From microversion 2.56 the scheduler checks a named host either way.
    live = '' if guest.vm_state == 'stopped' else '--live-migration '
    return Move(
        guest.uuid,
        source.name,
        host.name,
        f'openstack --os-compute-api-version 2.56 server migrate {live}'
        f'--host {host.name} --wait {guest.uuid}',
    )
