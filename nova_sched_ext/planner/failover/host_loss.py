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
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Progress
from nova_sched_ext.planner.failover.failover_bound import AmpleRoom

YES, NO, NOT_JUDGED = 'yes', 'no', unjudged.CODE

#: Nova's refusals of an evacuation that a reset to ``error`` lifts.
_LIFTED_BY_RESET = ('guest-busy', 'guest-state')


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


class _Waiting(NamedTuple):
    """The guests of the hosts that are down already."""

    #: The UUIDs of those that have room now, and must keep it after a loss.
    placeable: Sequence[str]
    #: Nobody knows how much room these take from the guests of a loss.
    not_judged: Sequence[plan.Unplaced]


def run(
    cloud: model.Cloud,
    unit: str,
    among: Iterable[model.Host] | None = None,
    progress: Progress = lambda stage, done, total: None,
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


def survives(draft: Draft, hosts: Sequence[model.Host]) -> bool:
    """Whether this one loss is survived. The draft must be evacuating."""
    with draft.state.trial():
        waiting = _evacuate_waiting(draft)
    with draft.state.trial():
        return not (
            _in_the_way(draft.state, waiting, hosts)
            or _evacuate(draft, hosts, waiting.placeable, all_or_nothing=True)
        )


def losses(
    draft: Draft, lost: Mapping[str, Sequence[model.Host]]
) -> Iterator[Loss]:
    """Judge each loss alone, in any order. The State ends as it began."""
    state, again = draft.state, []
    counts = {name: len(needing_a_host(state, lost[name])) for name in lost}

    def loss(name: str, left: Sequence[plan.Unplaced]) -> Loss:
        unknown = [*left, *_in_the_way(state, waiting, lost[name])]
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
        waiting, ample = _evacuate_waiting(draft), AmpleRoom(draft)
        for name, hosts in lost.items():
            if ample.holds(needing_a_host(state, hosts), len(hosts)):
                yield loss(name, ())
                continue
            with state.trial():
                left = _evacuate(
                    draft, hosts, all_or_nothing=bool(waiting.placeable)
                )
            if left and waiting.placeable:
                again.append(name)
            else:
                yield loss(name, left)
    for name in again:
        with state.trial():
            left = _evacuate(draft, lost[name], waiting.placeable)
        yield loss(name, left)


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
    return needing_a_host(state, _down(state))


def notes_on(state: State, unit: str) -> Iterator[str]:
    """What the reader should know about how the losses were judged."""
    if waiting := waiting_guests(state):
        names = sorted({guest.host or '' for guest in waiting})
        yield (
            f'Down already: {", ".join(names)}. The guests there need room '
            'too, so they are evacuated together with each loss.'
        )
    guests = [guest for guest, host in state.placed if not host.is_bare_metal]
    if deleted := sum(map(mobility.is_discarded, guests)):
        yield f'Soft-deleted guests, which need no new host: {deleted}.'
    if resets := sum(_needs_reset(state, guest) for guest in guests):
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


def _down(state: State) -> list[model.Host]:
    return [host for host in state.hypervisors if not host.up]


def _evacuate_waiting(draft: Draft) -> _Waiting:
    guests = waiting_guests(draft.state)
    left = _evacuate(draft, _down(draft.state)) if guests else []
    unplaced = {guest.server for guest in left}
    return _Waiting(
        [guest.uuid for guest in guests if guest.uuid not in unplaced],
        list(filter(_is_unknown, left)),
    )


def _in_the_way(
    state: State, waiting: _Waiting, hosts: Sequence[model.Host]
) -> list[plan.Unplaced]:
    """The unjudged guests of down hosts that may need this zone's room."""
    zones = None, state.zone_of(hosts[0].name)
    return [
        guest
        for guest in waiting.not_judged
        if state.guests[guest.server].zone in zones
    ]


def _evacuate(
    draft: Draft,
    hosts: Sequence[model.Host],
    others: Iterable[str] = (),
    *,
    all_or_nothing: bool = False,
) -> Sequence[plan.Unplaced]:
    """Evacuate these hosts and these other guests. Returns those left."""
    state = draft.state
    uuids = [guest.uuid for guest in needing_a_host(state, hosts)]
    leaving = [_reset(state, u) for u in dict.fromkeys([*uuids, *others])]
    if not leaving:
        return ()
    # Without ComputeFilter, the scheduler would choose a host that is down.
    closed = {host.uuid: host for host in (*hosts, *_down(state))}
    return emptying.empty_hosts(
        draft, list(closed.values()), leaving, all_or_nothing=all_or_nothing
    ).unplaced


def _needs_reset(state: State, guest: model.Guest) -> bool:
    if guest.vm_state == 'active' and not (
        guest.task_state or guest.migration
    ):
        return False
    if mobility.is_discarded(guest):
        return False
    refusal = mobility.why_not_movable(state, guest, 'evacuate')
    return guest.vm_state == 'building' or (
        refusal is not None and refusal.code in _LIFTED_BY_RESET
    )


def _reset(state: State, uuid: str) -> model.Guest:
    """Reset a guest's state if nova needs that, as Masakari does."""
    guest = state.guests[uuid]
    if not _needs_reset(state, guest):
        return guest
    state.remove(uuid)
    if guest.migration:
        # A reset does not release what an unfinished move holds.
        state.hold(guest.migration.allocations)
    guest = dataclasses.replace(
        guest,
        vm_state='error',
        task_state=None,
        migration=None,
        # One that is being built is judged as it will be when it runs.
        launched=guest.launched or guest.vm_state == 'building',
    )
    state.place(guest)
    return guest


def _is_unknown(guest: plan.Unplaced) -> bool:
    """Whether the guest, or a host that might take it, was not judged."""
    return guest.code == NOT_JUDGED or NOT_JUDGED in guest.refusals
