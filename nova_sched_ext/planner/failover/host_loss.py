"""Could the guests of each host, or of each rack, all be evacuated?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import dataclasses
from typing import NamedTuple

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import evacuating
from nova_sched_ext.planner.failover.packing import Evacuation
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent

YES, NO, NOT_JUDGED = 'yes', 'no', unjudged.CODE


@dataclasses.dataclass(frozen=True)
class Loss:
    """Field names are those of the JSON output."""

    #: The host or the rack.
    lost: str
    zone: str
    guests: int
    #: True only if no guest is stranded and every guest could be judged.
    survives: bool
    #: These may include guests of a host that is down already.
    stranded: Sequence[plan.Unplaced]
    not_judged: Sequence[plan.Unplaced] = ()


class Waiting(NamedTuple):
    """The guests of the hosts that are down already."""

    #: The UUIDs of those that have room now, and must keep it after a loss.
    placeable: Sequence[str]
    #: These may need any amount of room, so no loss in their zone is a yes.
    not_judged: Sequence[plan.Unplaced]


def run(
    cloud: model.Cloud,
    unit: str,
    among: Iterable[model.Host] | None = None,
    progress: Progress = silent,
) -> tuple[list[Loss], list[str]]:
    """The loss of each ``host`` or ``rack``, and notes for the reader.

    :param among: the hosts that can fail, if not all.
    """
    with evaluator.opened(cloud) as asking:
        state = asking.state
        lost, found = units(state, unit, among), list[Loss]()
        for loss in losses(Draft(asking, evacuating=True), lost):
            found.append(loss)
            progress(f'Failing each {unit}', len(found), len(lost))
        notes = [*unjudged.notes(state), *notes_on(state, unit)]
    return sorted(found, key=lambda loss: loss.lost), notes


def verdict(found: Sequence[Loss]) -> str:
    """The answer for all of these losses: YES, NO or NOT_JUDGED."""
    if any(loss.stranded for loss in found):
        return NO
    return YES if found and all(x.survives for x in found) else NOT_JUDGED


def verdict_on(left: Sequence[plan.Unplaced]) -> str:
    """The same for an emptied host, from the guests that found no other."""
    if not left:
        return YES
    return NOT_JUDGED if all(map(_is_unknown, left)) else NO


def units(
    state: State, unit: str, among: Iterable[model.Host] | None = None
) -> dict[str, list[model.Host]]:
    """The hosts that fail together, by the name of the host or the rack."""
    found: dict[str, list[model.Host]] = {}
    for host in state.hosts if among is None else among:
        # Nova cannot evacuate an Ironic node.
        if not host.is_bare_metal:
            racks = state.domains_of(host.name) if unit == 'rack' else ()
            for name in sorted(map(str, racks)) or [host.name]:
                found.setdefault(name, []).append(host)
    return found


def waiting(draft: Draft) -> Waiting:
    with draft.state.trial():
        return _evacuate_waiting(draft)


def evacuation(
    draft: Draft,
    hosts: Sequence[model.Host],
    others: Waiting,
    earlier: Mapping[str, str] | None = None,
    with_solver: bool = True,
) -> Evacuation | None:
    """A way to survive one loss. The draft must be evacuating.

    :param earlier: as for ``packing.find``.
    """
    if _unjudged_rivals(draft.state, others, hosts):
        return None
    problem = _problem(draft, hosts, others.placeable)
    return evacuating.find(*problem, earlier, with_solver)


def losses(
    draft: Draft,
    lost: Mapping[str, Sequence[model.Host]],
    trial: Budget | None = None,
) -> Iterator[Loss]:
    """Judge each loss alone, in any order. The State ends as it began.

    :param trial: as for ``evacuating.stranded``.
    """
    state, again = draft.state, []
    counts = {name: len(needing_a_host(state, lost[name])) for name in lost}

    def judge(name: str, others: Sequence[str] = ()) -> Loss:
        left = evacuating.stranded(*_problem(draft, lost[name], others), trial)
        unknown = [*left, *_unjudged_rivals(state, down, lost[name])]
        return Loss(
            name,
            state.zone_of(lost[name][0].name),
            counts[name],
            not unknown,
            [guest for guest in left if not _is_unknown(guest)],
            list({g.server: g for g in unknown if _is_unknown(g)}.values()),
        )

    # The guests of hosts that are down are placed once, for all losses. Only
    # if a loss then fails are they placed anew, together with its guests.
    with state.trial():
        down = _evacuate_waiting(draft)
        for name in lost:
            if (loss := judge(name)).survives or not down.placeable:
                yield loss
            else:
                again.append(name)
    for name in again:
        yield judge(name, down.placeable)


def needing_a_host(
    state: State, hosts: Iterable[model.Host]
) -> list[model.Guest]:
    """The guests of these hosts, but for those that were deleted."""
    return [
        guest
        for host in hosts
        for guest in state.guests_on(host)
        if not mobility.is_discarded(guest)
    ]


def waiting_guests(state: State) -> list[model.Guest]:
    """The guests that need room because their host is down."""
    return needing_a_host(state, (h for h in state.hypervisors if not h.up))


def notes_on(state: State, unit: str) -> Iterator[str]:
    """What the reader should know about how the losses were judged."""
    if names := sorted({guest.host or '' for guest in waiting_guests(state)}):
        yield (
            f'Down already: {", ".join(names)}. The guests there need room '
            'too, so they are evacuated together with each loss.'
        )
    placed = [pair for pair in state.placed if not pair[1].is_bare_metal]
    yield from mobility.notes_on(
        (guest, mobility.doubt(state, guest, host, host, EVACUATE))
        for guest, host in placed
    )
    guests = [guest for guest, _ in placed]
    if deleted := sum(map(mobility.is_discarded, guests)):
        yield f'Soft-deleted guests, which need no new host: {deleted}.'
    if resets := sum(evacuating.needs_reset(state, guest) for guest in guests):
        yield (
            'Guests that are paused, suspended, rescued or busy: '
            f'{resets}. Nova evacuates them only after "openstack server set '
            '--state error", which is assumed here.'
        )
    if len(state.hypervisors) < len(state.hosts):
        yield 'Ironic nodes are left out, since nova cannot evacuate them.'
    if unit == 'rack' and not all(
        state.domains_of(host.name) for host in state.hypervisors
    ):
        yield 'A host that is in no rack counts as its own.'


def _evacuate_waiting(draft: Draft) -> Waiting:
    guests = [guest.uuid for guest in waiting_guests(draft.state)]
    left = evacuating.move(*_problem(draft, (), guests))
    unplaced = {guest.server for guest in left}
    return Waiting(
        [uuid for uuid in guests if uuid not in unplaced],
        list(filter(_is_unknown, left)),
    )


def _unjudged_rivals(
    state: State, down: Waiting, hosts: Sequence[model.Host]
) -> list[plan.Unplaced]:
    """The unjudged guests of down hosts that may need this zone's room."""
    zones = None, state.zone_of(hosts[0].name)
    return [
        guest
        for guest in down.not_judged
        if state.guests[guest.server].zone in zones
    ]


def _problem(
    draft: Draft, hosts: Sequence[model.Host], others: Iterable[str] = ()
) -> tuple[Draft, list[model.Guest]]:
    """A draft with the lost hosts closed, and the guests that need a host."""
    state, table = draft.state, draft.evaluator.table
    # Without ComputeFilter, the scheduler would choose a host that is down.
    down = table.listed(table.where('down', lambda host: not host.up))
    closed = {*draft.closed, *down, *(host.uuid for host in hosts)}
    own = [guest.uuid for guest in needing_a_host(state, hosts)]
    leaving = [state.guests[uuid] for uuid in dict.fromkeys([*own, *others])]
    return draft.but(closed=closed), leaving


def _is_unknown(guest: plan.Unplaced) -> bool:
    """Whether the guest, or a host that might take it, was not judged."""
    return guest.code == NOT_JUDGED or NOT_JUDGED in guest.refusals
