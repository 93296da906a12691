"""Could the guests of each host, or of each rack, all be evacuated?"""

from collections.abc import Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.planner import evaluator
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.moves import emptying
from nova_sched_ext.planner.moves import refusals
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Draft
from nova_sched_ext.planner.moves.draft import Progress
from nova_sched_ext.planner.state import State

_TRIES = 3000


@dataclasses.dataclass(frozen=True)
class Loss:
    """Field names are those of the JSON output."""

    #: The host or the rack.
    lost: str
    zone: str
    guests: int
    survives: bool
    stranded: Sequence[plan.Unplaced]


def run(
    cloud: model.Cloud,
    unit: str,
    zone: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> tuple[list[Loss], list[str]]:
    """:param unit: ``host`` or ``rack``."""
    losses = []
    with evaluator.opened(cloud) as asking:
        state = asking.state
        destinations = Destinations(Draft(asking, evacuating=True))
        units = _units(state, unit, zone)
        for done, (name, hosts) in enumerate(sorted(units.items())):
            progress(f'Failing each {unit}', done, len(units))
            losses.append(_lose(destinations, name, hosts))
        notes = [*plans.notes_on(state), *destinations.draft.notes]
        if unit == 'rack' and not all(
            state.domains_of(host.name) for host in state.hosts
        ):
            notes.append('A host that is in no rack counts as its own.')
    return losses, notes


def _units(
    state: State, unit: str, zone: str | None
) -> dict[str, list[model.Host]]:
    units: dict[str, list[model.Host]] = {}
    for host in state.hosts:
        if zone in (None, state.zone_of(host.name)):
            racks = state.domains_of(host.name) if unit == 'rack' else ()
            for name in list(map(str, racks)) or [host.name]:
                units.setdefault(name, []).append(host)
    return units


def _lose(
    destinations: Destinations, name: str, hosts: Sequence[model.Host]
) -> Loss:
    draft, state = destinations.draft, destinations.draft.state
    draft.closed = {host.uuid for host in hosts}
    leaving = [guest for host in hosts for guest in state.guests_on(host)]
    with state.trial():
        left = emptying.empty(
            destinations, leaving, destinations.emptiest, _TRIES
        )
        stranded = [refusals.of(destinations, guest) for guest in left]
    zone = state.zone_of(hosts[0].name)
    return Loss(name, zone, len(leaving), not stranded, stranded)
