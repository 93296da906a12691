"""How many more guests of each flavor fit, and what runs out."""

import collections
from collections.abc import Collection, Mapping, Sequence
import dataclasses

from nova_sched_ext.capacity.scope import Scope
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.room import counting
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import Depends
from nova_sched_ext.model import Refusal
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent


@dataclasses.dataclass(frozen=True)
class ZoneRoom:
    zone: str
    fits: int
    limited_by: str


@dataclasses.dataclass(frozen=True)
class FlavorRoom:
    """Field names are those of the JSON output."""

    flavor: str
    #: None if the flavor cannot be judged.
    fits: int | None
    #: What stops the hosts that come closest: a resource class or a code.
    limited_by: str
    #: How many fit on each host that takes any.
    hosts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    #: How many hosts each resource class or code stops.
    limits: Mapping[str, int] = dataclasses.field(default_factory=dict)
    zones: Sequence[ZoneRoom] = ()
    #: The hosts that are left out of the count, so that more may fit.
    hosts_not_judged: Sequence[str] = ()

    @property
    def is_known(self) -> bool:
        return self.fits is not None and not self.hosts_not_judged


def run(
    cloud: model.Cloud,
    flavors: Sequence[model.Flavor],
    scope: Scope | None = None,
    progress: Progress = silent,
) -> tuple[list[FlavorRoom], list[str]]:
    """Each flavor counted alone, and notes for the reader."""
    scope, found = scope or Scope(), []
    with evaluator.opened(cloud) as asking:
        for done, flavor in enumerate(flavors):
            progress('Counting flavors', done, len(flavors))
            found.append(of_flavor(asking, flavor, scope))
        return found, notes_on(asking.state)


def notes_on(state: State) -> list[str]:
    """What the reader should know about any count of guests."""
    notes = unjudged.notes(state)
    limit = state.option('scheduler', 'max_placement_results', 1000, int)
    if len(state.hosts) > limit:
        notes.append(
            f'max_placement_results is {limit}, below the number of hosts. A '
            'boot can fail earlier, if the filters refuse all that Placement '
            'returns.'
        )
    if waiting := host_loss.waiting_guests(state):
        notes.append(
            f'Guests on hosts that are down: {len(waiting)}. Evacuating them '
            'would take some of the room that is counted here.'
        )
    return notes + [
        f'{pool.sentence} To declare it, run: {pool.command}'
        for pool in storage.suspected_pools(state)
    ]


def usable_hosts(state: State, guest: model.Guest, scope: Scope) -> list[str]:
    """The UUIDs of the hosts that a new guest can count on."""
    unknown = unjudged.hosts(state, guest)
    return [
        uuid
        for uuid in scope.hosts_for(state, guest)
        if uuid not in unknown and not _why_no_boot(state, uuid)
    ]


def _why_no_boot(state: State, uuid: str) -> Stop | None:
    """What fails a boot on a host even if the scheduler picks it."""
    host = state.nodes[uuid]
    if host.name in state.cloud.unmapped_hosts:
        return Stop('request', Refusal('host-not-mapped', lasting=True))
    if not host.up:
        return Stop('ComputeFilter', Refusal('host-down', lasting=True))
    return None


def of_flavor(
    asking: evaluator.Evaluator, flavor: model.Flavor, scope: Scope
) -> FlavorRoom:
    state = asking.state
    guest = scope.guest(state, flavor)
    if unjudged.everywhere(state, guest):
        return FlavorRoom(flavor.name, None, unjudged.CODE)
    counted = _Counted(asking, guest, scope)
    hosts = collections.Counter[str]()
    by_zone: dict[str, list[str]] = {}
    for uuid, room in counted.rooms.items():
        name = state.nodes[uuid].name
        by_zone.setdefault(state.zone_of(name), []).append(uuid)
        hosts[name] += room.guests
    zones = [counted.in_zone(name, by_zone[name]) for name in sorted(by_zone)]
    names = sorted({state.zone_of(host.name) for host in scope.hosts(state)})
    is_coupled = state.sharing or state.disk_pools or asking.loaded.has_foreign
    # In these cases the total is not the sum over the zones, so each zone is
    # counted on its own.
    if not scope.zone and (guest.zone or (is_coupled and len(names) > 1)):
        zones = []
        for name in names:
            there = dataclasses.replace(guest, zone=name)
            alone = _Counted(asking, there, scope)
            zones.append(alone.in_zone(name, list(alone.rooms)))
    limits = counted.limits(counted.rooms)
    unknown = unjudged.hosts(state, guest).intersection(
        scope.hosts_for(state, guest)
    )
    return FlavorRoom(
        flavor.name,
        hosts.total(),
        next(iter(limits), 'no-host'),
        dict(sorted((+hosts).items())),
        limits,
        zones,
        sorted(state.nodes[uuid].name for uuid in unknown),
    )


class _Counted:
    """The room for one guest on each host, by the host's UUID."""

    def __init__(
        self, asking: evaluator.Evaluator, guest: model.Guest, scope: Scope
    ) -> None:
        state, question = asking.state, asking.ask(guest)
        self.rooms = {
            uuid: counting.Room(0, stop)
            for uuid in scope.hosts_for(state, guest)
            if (stop := _why_no_boot(state, uuid))
        } | counting.count(question, usable_hosts(state, guest, scope))
        self._state, self._question = state, question
        self._suited = set(asking.table.listed(question.screen.suited))

    def in_zone(self, name: str, hosts: Sequence[str]) -> ZoneRoom:
        fits = sum(self.rooms[uuid].guests for uuid in hosts)
        return ZoneRoom(name, fits, next(iter(self.limits(hosts)), 'no-host'))

    def limits(self, hosts: Collection[str]) -> dict[str, int]:
        """How many hosts each cause stops, the closest hosts' first."""
        stops = {uuid: self.rooms[uuid].stop for uuid in hosts}
        if self._suited.isdisjoint(hosts):
            stops |= self._if_empty([u for u in hosts if not stops[u].lasting])
        counts = collections.Counter(
            (self._distance(uuid, stop), label(stop))
            for uuid, stop in stops.items()
        )
        limits = collections.Counter[str]()
        for key in sorted(counts, key=lambda k: (k[0], -counts[k], k[1])):
            limits[key[1]] += counts[key]
        return dict(limits)

    def _distance(self, uuid: str, stop: Stop) -> int:
        """How far a host is from taking one more guest."""
        if not stop.lasting:
            # That a host is full says nothing if it could never take one.
            return 0 if uuid in self._suited else 3
        is_kept_for_others = stop.depends_on == Depends.PROJECT or (
            stop.code in ('aggregate-required', 'aggregate-forbidden')
        )
        return 1 if is_kept_for_others else 2

    def _if_empty(self, hosts: Sequence[str]) -> dict[str, Stop]:
        """What the filters say of hosts that Placement finds full."""
        state = self._state
        unused = {
            p.uuid: {
                name: -state.usage[p.uuid, name] for name in p.inventories
            }
            for uuid in hosts
            for p in state.trees.get(uuid, ())
        }
        with state.trial():
            state.hold(unused)
            found = self._question.judge(hosts)
        return {u: stop for u, stop in found.items() if isinstance(stop, Stop)}


def label(stop: Stop) -> str:
    if stop.code == 'other-filter':
        return stop.stage
    resource = stop.refusal.facts.get('resource')
    if not resource:
        return stop.code
    full = stop.code == 'provider-full'
    return str(resource) if full else f'{stop.code}:{resource}'
