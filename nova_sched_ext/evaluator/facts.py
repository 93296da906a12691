"""The facts that the rules ask for, read from a State."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nova import exception
import nova.conf
import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator.offline_scheduler import OfflineScheduler
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.summaries import Summaries
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.facts import base
from nova_sched_ext.scheduler.facts import census
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.sizes import Size
from nova_sched_ext.scheduler.usage import Usage


class _Usage(Usage):
    def __init__(self, summaries: Summaries, state: State) -> None:
        super().__init__()
        self._summaries = summaries  # type: ignore[assignment]
        self._trees = state.trees

    def children(self, root: str) -> list[str]:
        return [p.uuid for p in self._trees.get(root, ()) if p.parent]


class StateFacts(base.Facts):
    """These facts are exact: every read succeeds, and no request races."""

    supervised = False
    parallel = False

    def __init__(
        self,
        loaded: OfflineScheduler,
        guest: model.Guest,
        queries: list[Query],
    ) -> None:
        self._loaded = loaded
        self._state = loaded.state
        self._guest = guest
        self._usage = _Usage(loaded.summaries, loaded.state)
        self.settings = loaded.settings
        self.enabled_filters = nova.conf.CONF.filter_scheduler.enabled_filters
        self.default_zone = loaded.state.default_zone
        self.queries = queries

    @property
    def usage(self) -> Usage:
        return self._usage

    def note_claim(self, candidate: Candidate) -> None:
        """Does nothing: the State records a guest when it is placed."""

    def fresh_usage(self, host: Host) -> Mapping[str, int]:
        names = self._state.providers[host.uuid].inventories
        return {name: self._state.usage[host.uuid, name] for name in names}

    def usable_bounds(
        self,
        host: Host,
        resource_class: str,
        capacity: int,
        *,
        thorough: bool = False,
    ) -> tuple[int, int]:
        usable = self.usable(host, resource_class, capacity)
        return usable, usable

    def usable(self, host: Host, resource_class: str, capacity: int) -> int:
        inventory = self._state.inventory(host.uuid, resource_class)
        return inventory.total - inventory.reserved if inventory else 0

    def occupants(self, host: Host) -> base.Occupants:
        state = self._state
        held = collections.Counter[bool]()
        for guest in state.holders_of(state.nodes[host.uuid]):
            if guest.uuid != self._guest.uuid:
                for pinned, vcpu in _holdings(guest, host):
                    held[pinned] += vcpu
        return base.Occupants(True in held, False in held, held.total())

    def held_before(self, host: Host) -> Mapping[str, int]:
        return self._guest.allocations.get(host.uuid, {})

    def members(self) -> base.Members:
        return members(self._state, self._guest)

    def guests_by_size(self) -> Mapping[Size, int]:
        return census.in_zone(self._loaded.census, self._guest.zone)

    def is_move(self) -> bool:
        return self._guest.uuid in self._state.guests

    def aggregates_of(self, host_name: str) -> Sequence[Any]:
        return self._loaded.host_states.aggregates[host_name]

    def may_have_metadata(self, key: str) -> bool:
        return key in self._loaded.metadata_keys


def members(state: State, guest: model.Guest) -> base.Members:
    """Where the other members of a guest's server group are."""
    found = base.Members(source=guest.host)
    for other in state.members_of(guest.group or ''):
        if other.uuid != guest.uuid and (
            hosts := groups.hosts_held(state, other)
        ):
            found.hosts[other.uuid] = hosts
    return found


def _holdings(guest: model.Guest, host: Host) -> Iterator[tuple[bool, int]]:
    """Each amount of VCPU that a guest holds on a host, and if it pins it."""
    move = guest.migration
    if move and (vcpu := move.allocations.get(host.uuid, {}).get(orc.VCPU)):
        yield _asks_for_pins(guest, move.old_flavor), vcpu
    if not (vcpu := guest.allocations.get(host.uuid, {}).get(orc.VCPU)):
        return
    if groups.is_on_its_way(guest):
        yield _asks_for_pins(guest, move.new_flavor if move else None), vcpu
    # An evacuated guest keeps its allocation on the host that it left.
    elif guest.host == host.name:
        yield guests.is_pinned(guest), vcpu


def _asks_for_pins(guest: model.Guest, flavor: model.Flavor | None) -> bool:
    try:
        return demand.of_flavor(
            convert.flavor(flavor or guest.flavor),
            convert.image(guest.image_properties),
        ).pinned
    except (exception.NovaException, ValueError):
        return guests.is_pinned(guest)
