"""How many more guests of each flavor fit, and what runs out."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.room import counting
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import Refusal
from nova_sched_ext.planner.draft import Progress
from nova_sched_ext.planner.failover import host_loss

_DOWN = counting.Room(
    0, Stop('ComputeFilter', Refusal('host-down', lasting=True))
)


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
    #: What stops most hosts: a resource class, or else a code.
    limited_by: str
    #: How many fit on each host that takes any.
    hosts: Mapping[str, int] = dataclasses.field(default_factory=dict)
    #: How many hosts each resource class or code stops.
    limits: Mapping[str, int] = dataclasses.field(default_factory=dict)
    zones: Sequence[ZoneRoom] = ()
    #: The hosts that are left out of the count, so that more may fit.
    hosts_not_judged: Sequence[str] = ()


def run(
    cloud: model.Cloud,
    flavors: Sequence[model.Flavor],
    zone: str | None = None,
    project: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> tuple[list[FlavorRoom], list[str]]:
    """Each flavor counted alone, and notes for the reader."""
    found = []
    with evaluator.opened(cloud) as asking:
        for done, flavor in enumerate(flavors):
            progress('Counting flavors', done, len(flavors))
            found.append(of_flavor(asking, flavor, zone, project))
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
    return notes


def usable_hosts(state: State, guest: model.Guest) -> list[str]:
    """The UUIDs of the hosts of a new guest's zone that can be counted on."""
    unknown = _not_judged(state, guest)
    return [
        uuid
        for uuid in hypothetical_guest.hosts(state, guest)
        if state.nodes[uuid].up and uuid not in unknown
    ]


def _not_judged(state: State, guest: model.Guest) -> set[str]:
    return unjudged.hosts(state, guest).intersection(
        hypothetical_guest.hosts(state, guest)
    )


def _count(
    asking: evaluator.Evaluator, guest: model.Guest
) -> dict[str, counting.Room]:
    state = asking.state
    # Without ComputeFilter the scheduler picks a host that is down, but no
    # guest boots there.
    down = [
        u
        for u in hypothetical_guest.hosts(state, guest)
        if not state.nodes[u].up
    ]
    return dict.fromkeys(down, _DOWN) | counting.count(
        asking.ask(guest), usable_hosts(state, guest)
    )


def of_flavor(
    asking: evaluator.Evaluator,
    flavor: model.Flavor,
    zone: str | None,
    project: str | None,
) -> FlavorRoom:
    state = asking.state

    def count(zone: str | None) -> dict[str, counting.Room]:
        return _count(asking, hypothetical_guest.guest(flavor, zone, project))

    if unjudged.everywhere(state, hypothetical_guest.guest(flavor)):
        return FlavorRoom(flavor.name, None, unjudged.CODE)
    default = None if zone else hypothetical_guest.default_zone(state)
    rooms = count(zone or default)
    unknown = _not_judged(
        state, hypothetical_guest.guest(flavor, zone or default)
    )
    hosts = collections.Counter[str]()
    by_zone: dict[str, list[counting.Room]] = {}
    for uuid, room in rooms.items():
        name = state.nodes[uuid].name
        by_zone.setdefault(state.zone_of(name), []).append(room)
        hosts[name] += room.guests
    # In these cases the total is not the sum over the zones, so each zone is
    # counted on its own.
    if not zone and (default or state.sharing or asking.loaded.has_foreign):
        zones = {state.zone_of(host.name) for host in state.hosts}
        if default or len(zones) > 1:
            by_zone = {name: list(count(name).values()) for name in zones}
    limits = _limits(rooms.values())
    return FlavorRoom(
        flavor.name,
        hosts.total(),
        next(iter(limits), 'no-host'),
        dict(sorted((+hosts).items())),
        limits,
        [
            ZoneRoom(
                name,
                sum(room.guests for room in in_zone),
                next(iter(_limits(in_zone)), 'no-host'),
            )
            for name, in_zone in sorted(by_zone.items())
        ],
        sorted(state.nodes[uuid].name for uuid in unknown),
    )


def _limits(rooms: Iterable[counting.Room]) -> dict[str, int]:
    """Commonest first, and lasting refusals after resources that run out."""
    counts = collections.Counter(
        (room.stop.lasting, label(room.stop)) for room in rooms
    )
    ordered = sorted(counts, key=lambda key: (key[0], -counts[key], key[1]))
    return {key[1]: counts[key] for key in ordered}


def label(stop: Stop) -> str:
    if stop.code == 'other-filter':
        return stop.stage
    resource = stop.refusal.facts.get('resource')
    if not resource:
        return stop.code
    full = stop.code == 'provider-full'
    return str(resource) if full else f'{stop.code}:{resource}'
