"""How many more guests of each flavor fit, and what runs out."""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.planner import evaluator
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.evaluator.verdicts import Stop
from nova_sched_ext.planner.moves import bystanders
from nova_sched_ext.planner.moves import cautions
from nova_sched_ext.planner.moves.draft import Progress
from nova_sched_ext.planner.room import boots
from nova_sched_ext.planner.room import counting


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
            found.append(_of_flavor(asking, flavor, zone, project))
        state = asking.state
        notes = plans.notes_on(state)
        limit = state.option('scheduler', 'max_placement_results', 1000, int)
    if len(cloud.hosts) > limit:
        notes.append(
            f'max_placement_results is {limit}, below the number of hosts. A '
            'boot can fail earlier, if the filters refuse all that Placement '
            'returns.'
        )
    return found, notes


def _of_flavor(
    asking: evaluator.Evaluator,
    flavor: model.Flavor,
    zone: str | None,
    project: str | None,
) -> FlavorRoom:
    state = asking.state

    def count(zone: str | None) -> dict[str, counting.Room]:
        guest = boots.guest(flavor, zone, project)
        hosts = [
            uuid
            for uuid in boots.hosts(state, guest)
            if not cautions.may_be_pinned_legacy(state, state.nodes[uuid])
        ]
        return counting.count(asking.ask(guest), hosts)

    if cautions.cannot_judge(state, boots.guest(flavor)):
        return FlavorRoom(flavor.name, None, cautions.NOT_JUDGED)
    default = None if zone else boots.default_zone(state)
    rooms = count(zone or default)
    hosts = collections.Counter[str]()
    by_zone: dict[str, list[counting.Room]] = {}
    for uuid, room in rooms.items():
        name = state.nodes[uuid].name
        by_zone.setdefault(state.zone_of(name), []).append(room)
        hosts[name] += room.guests
    # Then the zones' figures are no parts of the total.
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
    )


def _limits(rooms: Iterable[counting.Room]) -> dict[str, int]:
    """Commonest first, but what runs out before what was never there."""
    counts = collections.Counter(
        (not bystanders.may_pass(room.stop), _label(room.stop))
        for room in rooms
    )
    ordered = sorted(counts, key=lambda key: (key[0], -counts[key], key[1]))
    return {key[1]: counts[key] for key in ordered}


def _label(stop: Stop) -> str:
    if stop.code == 'other-filter':
        return stop.stage
    resource = stop.refusal.facts.get('resource')
    if not resource:
        return stop.code
    full = stop.code == 'provider-full'
    return str(resource) if full else f'{stop.code}:{resource}'
