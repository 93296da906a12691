"""A cloud in which guests can be placed and removed, and that undone."""

import collections
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
import contextlib
import dataclasses
import functools
import random
from typing import TypeVar, cast

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import host_usage

T = TypeVar('T')

# Enough that two different sums of tokens are never equal in practice.
_TOKEN_BITS = 96


class State(index.Index):
    """Its look-ups follow every change; ``cloud`` stays as it was given.

    A *version* is the sum of a random token for each change. It returns to
    its old value on undo, and does not depend on the order of the changes.
    """

    def __init__(self, cloud: model.Cloud) -> None:
        super().__init__(cloud)
        #: By UUID, in the order of ``hosts``.
        self.nodes = {host.uuid: host for host in self.hosts}
        self.guests: dict[str, model.Guest] = {}
        #: The version of the whole cloud, and that of each host and group.
        self.version = 0
        self.versions = collections.defaultdict[str, int](int)
        #: The UUID of a host for each change to it, undoing included.
        self.changed_hosts: list[str] = []
        #: Each host's place in ``hosts``, by UUID.
        self.positions = {uuid: i for i, uuid in enumerate(self.nodes)}
        # Guests' UUIDs, by the UUID of a host or a server group.
        self._on = collections.defaultdict[str, set[str]](set)
        self._holding = collections.defaultdict[str, set[str]](set)
        self._members = collections.defaultdict[str, set[str]](set)
        self._copies: dict[str, int] = {}
        self._journal: list[Callable[[], None]] = []
        self._tokens: dict[Hashable, int] = {}
        self._remembered: dict[Hashable, tuple[int, object]] = {}
        self._random = random.Random(0)
        self.hinted = {
            value
            for guest in cloud.guests
            for values in guest.hints.values()
            for value in values
        }
        for guest in cloud.guests:
            self._list(guest, True)

    # Look-ups

    def host_of(self, guest: model.Guest) -> model.Host | None:
        given = super().host_of(guest)
        return given and self.nodes[given.uuid]

    @property
    def placed(self) -> list[tuple[model.Guest, model.Host]]:
        return [
            (guest, host)
            for _, guest in sorted(self.guests.items())
            if (host := self.host_of(guest))
        ]

    def guests_on(self, host: model.Host) -> Sequence[model.Guest]:
        return self._listed(self._on, host.uuid)

    def holders_of(self, host: model.Host) -> Sequence[model.Guest]:
        """The guests with allocations on a host, even if they are moving."""
        return self._listed(self._holding, host.uuid)

    def members_of(self, group: str) -> Sequence[model.Guest]:
        return self._listed(self._members, group)

    def head_count(self, host: model.Host) -> dict[str, int]:
        """How many guests each of a host's records stands for, by UUID."""
        copies = self._copies
        return {uuid: copies.get(uuid, 1) for uuid in self._on[host.uuid]}

    def is_anonymous(self, guest: model.Guest) -> bool:
        """Whether the guest has no group or hint, and no hint names it."""
        return not (guest.group or guest.hints or guest.uuid in self.hinted)

    def identity(self, guest: model.Guest) -> Hashable:
        """Equal for guests on one host that the scheduler treats alike."""
        return (
            guests.needs(guest),
            None if self.is_anonymous(guest) else guest.uuid,
            guest.project_id,
            guest.zone,
            mobility.key(guest),
            guest.host,
            guest.node,
            repr((guest.numa_cells, guest.allocations, guest.migration)),
        )

    def distinct(self, among: Iterable[model.Guest]) -> list[model.Guest]:
        """One guest of each ``identity``."""
        found: dict[Hashable, model.Guest] = {}
        for guest in among:
            found.setdefault(self.identity(guest), guest)
        return list(found.values())

    def remembered(self, key: Hashable, uuid: str, find: Callable[[], T]) -> T:
        """What ``find`` gave, unless this host or group has changed since."""
        version, found = self._remembered.get((key, uuid), (None, None))
        if version != self.versions[uuid]:
            found = find()
            self._remembered[key, uuid] = self.versions[uuid], found
        return cast(T, found)

    def current(self) -> model.Cloud:
        """The cloud as it is now."""
        return dataclasses.replace(
            self.cloud,
            hosts=tuple(self.nodes[host.uuid] for host in self.cloud.hosts),
            guests=tuple(self.guests.values()),
        )

    # Changes

    def place(
        self,
        guest: model.Guest,
        pci_pools: tuple[model.PCIPool, ...] | None = None,
        copies: int = 1,
    ) -> None:
        """Add a guest that names its host, cells and allocations, if any.

        :param pci_pools: the host's pools, if the guest takes from them.
        :param copies: how many equal guests the record stands for. Its cells
            and allocations are those of them all.
        """
        if host := self.host_of(guest):
            host = host_usage.with_guest(host, guest, copies)
            if pci_pools is not None:
                self.change_host(host, pci_pools=pci_pools)
            else:
                self._set_host(host)
        self._enter(guest, copies)

    def remove(self, uuid: str) -> model.Guest:
        guest, copies = self.guests[uuid], self._copies.get(uuid, 1)
        self._enter(guest, -copies)
        if host := self.host_of(guest):
            staying = self.guests_on(host) if guest.numa_cells else ()
            self._set_host(
                host_usage.without_guest(host, guest, staying, copies)
            )
        return guest

    def hold(self, allocations: model.Allocations) -> None:
        """Add amounts, which may be below 0, to Placement's usage alone."""
        self._do(self._hold, allocations, 1)

    def change_host(self, host: model.Host, **fields: object) -> None:
        changed = dataclasses.replace(host, **fields)  # type: ignore[arg-type]
        before = self.nodes[host.uuid]
        token = self._token(repr([(getattr(before, f), f) for f in fields]))
        self._set_host(changed)
        self._do(self._advance, [host.uuid], self._token(repr(fields)) - token)

    def mark(self) -> int:
        return len(self._journal)

    def undo(self, mark: int) -> None:
        """Take back every change since ``mark()`` gave this value."""
        while len(self._journal) > mark:
            self._journal.pop()()

    def forget_undo(self) -> None:
        """Free the memory of changes that will not be undone."""
        self._journal.clear()

    def on_undo(self, revert: Callable[[], object]) -> None:
        """Have an undo that reaches this point call ``revert``."""
        self._journal.append(revert)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes what the block changes."""
        mark = self.mark()
        try:
            yield
        finally:
            self.undo(mark)

    def _do(
        self, change: Callable[..., None], subject: object, amount: int
    ) -> None:
        change(subject, amount)
        self.on_undo(functools.partial(change, subject, -amount))

    def _set_host(self, host: model.Host) -> None:
        self.on_undo(functools.partial(self._store, self.nodes[host.uuid]))
        self._store(host)

    def _store(self, host: model.Host) -> None:
        self.nodes[host.uuid] = self.hosts[self.positions[host.uuid]] = host

    def _enter(self, guest: model.Guest, copies: int) -> None:
        """:param copies: below 0 to take them out."""
        # A record of many guests gets a token of its own, since such states
        # are never compared.
        token = (
            self._token(self.identity(guest))
            if abs(copies) == 1
            else self._random.getrandbits(_TOKEN_BITS)
        )
        self._do(functools.partial(self._count, token), guest, copies)

    def _count(self, token: int, guest: model.Guest, copies: int) -> None:
        sign = 1 if copies > 0 else -1
        if copies > 1:
            self._copies[guest.uuid] = copies
        else:
            self._copies.pop(guest.uuid, None)
        for allocations in guests.holdings(guest):
            self._add_usage(allocations, sign)
        touched = self._list(guest, copies > 0)
        self._advance(touched, sign * token)

    def _hold(self, allocations: model.Allocations, sign: int) -> None:
        self._add_usage(allocations, sign)
        token = self._token(repr(allocations))
        self._advance(self.roots(allocations), sign * token)

    def _add_usage(self, allocations: model.Allocations, sign: int) -> None:
        for provider, amounts in allocations.items():
            for name, amount in amounts.items():
                self.usage[provider, name] += sign * amount

    def _advance(self, uuids: Sequence[str], token: int) -> None:
        self.version += token
        for uuid in uuids:
            self.versions[uuid] += token
            if uuid in self.nodes:
                self.changed_hosts.append(uuid)

    def _list(self, guest: model.Guest, present: bool) -> list[str]:
        """List or unlist a guest. Returns its hosts' and its group's UUIDs."""
        host = super().host_of(guest)
        places = [
            (self._holding, root)
            for allocations in guests.holdings(guest)
            for root in self.roots(allocations)
        ]
        if host:
            places.append((self._on, host.uuid))
        if guest.group:
            places.append((self._members, guest.group))
        for listing, key in places:
            if present:
                listing[key].add(guest.uuid)
            else:
                listing[key].discard(guest.uuid)
        if present:
            self.guests[guest.uuid] = guest
        else:
            del self.guests[guest.uuid]
        return list(dict.fromkeys(key for _, key in places))

    def _listed(
        self, listing: dict[str, set[str]], key: str
    ) -> list[model.Guest]:
        return [self.guests[uuid] for uuid in sorted(listing.get(key, ()))]

    def roots(self, allocations: model.Allocations) -> list[str]:
        providers = self.providers
        roots = {providers[p].root for p in allocations if p in providers}
        return sorted(roots)

    def _token(self, key: Hashable) -> int:
        if key not in self._tokens:
            self._tokens[key] = self._random.getrandbits(_TOKEN_BITS)
        return self._tokens[key]
