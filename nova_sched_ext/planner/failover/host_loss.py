"""Could the guests of each host, or of each rack, all be evacuated?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import evacuating
from nova_sched_ext.planner.failover import packing
from nova_sched_ext.planner.failover.packing import Evacuation
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent

YES, NO, NOT_JUDGED = 'yes', 'no', unjudged.CODE
#: How many of the hosts that are set aside for waiting guests one loss may
#: open. It keeps the cost of a loss from growing with the hosts that are down.
_MOST_OPENED = 32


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


class Waiting:
    """Room for the *waiting* guests: those of hosts that are down already.

    All losses share one evacuation of these guests, and keep off its hosts.
    A loss may *open* one of those hosts for its own guests. It must then also
    find room for the waiting guests that were to go there.

    :param not_judged: guests that may need any amount of room, so that no loss
        in their zone is a yes.
    """

    def __init__(
        self,
        draft: Draft,
        way: Evacuation,
        not_judged: Sequence[plan.Unplaced] = (),
    ) -> None:
        self.way, self.not_judged = way, not_judged
        self.hosts = draft.evaluator.table.mask(way.hosts.values())
        self._tied = list(dict.fromkeys(way.hosts[uuid] for uuid in way.tied))
        self._on: dict[str, list[str]] = {}
        for guest, host in way.hosts.items():
            self._on.setdefault(host, []).append(guest)

    def problem(
        self,
        draft: Draft,
        lost: Sequence[model.Host],
        opened: Iterable[str] = (),
    ) -> tuple[Draft, list[model.Guest]]:
        """A draft without the lost hosts, and the guests that need a host.

        :param opened: the hosts to open. Those of tied guests always are.
        """
        state, uuids = draft.state, [host.uuid for host in lost]
        opened = dict.fromkeys([*uuids, *self._tied, *opened])
        free = ~self.hosts | draft.evaluator.table.mask(opened)
        own = needing_a_host(state, lost)
        return in_service(draft).within(free).without(uuids), [
            *(guest for guest in own if guest.uuid not in self.way.hosts),
            *(state.guests[g] for u in opened for g in self._on.get(u, ())),
        ]

    def in_the_way(
        self, draft: Draft, left: Sequence[model.Guest]
    ) -> list[str]:
        """The hosts worth opening for the guests that found no other."""
        if len(self._on) <= _MOST_OPENED:
            return list(self._on)
        table = draft.evaluator.table
        useful = table.mask(())
        for guest in left:
            useful |= emptying.hosts_of_use(draft, guest, as_they_are=True)
        return table.listed(useful & self.hosts)[:_MOST_OPENED]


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
    draft, guests = in_service(draft), waiting_guests(draft.state)
    way = packing.find(draft, guests)
    hosts, left = evacuating.stranded(draft, guests, way)
    if left or way.left:
        way = Evacuation(hosts, {}, packing.tied(draft, hosts))
    return Waiting(draft, way, list(filter(_is_unknown, left)))


def evacuation(
    draft: Draft,
    hosts: Sequence[model.Host],
    others: Waiting,
    earlier: Mapping[str, str] | None = None,
    with_solver: bool = True,
) -> Evacuation | None:
    """A way to survive one loss. The draft must be evacuating.

    The waiting guests that it does not name go where ``others`` sends them.

    :param earlier: as for ``packing.find``.
    """
    if _unjudged_rivals(draft.state, others, hosts):
        return None
    draft, leaving, way = _packed(draft, hosts, others, earlier)
    way = evacuating.completed(draft, leaving, way) if with_solver else way
    return None if way.left else way


def losses(
    draft: Draft,
    lost: Mapping[str, Sequence[model.Host]],
    trial: Budget | None = None,
) -> Iterator[Loss]:
    """Judge each loss alone. The State ends as it began.

    :param trial: as for ``evacuating.stranded``.
    """
    state, down = draft.state, waiting(draft)
    for name, hosts in lost.items():
        _, left = evacuating.stranded(*_packed(draft, hosts, down), trial)
        unknown = [*left, *_unjudged_rivals(state, down, hosts)]
        yield Loss(
            name,
            state.zone_of(hosts[0].name),
            len(needing_a_host(state, hosts)),
            not unknown,
            [guest for guest in left if not _is_unknown(guest)],
            list({g.server: g for g in unknown if _is_unknown(g)}.values()),
        )


def in_service(draft: Draft) -> Draft:
    """Without ComputeFilter, nova would choose a host that is down."""
    return draft.within(draft.evaluator.table.where('up', lambda h: h.up))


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


def _packed(
    draft: Draft,
    hosts: Sequence[model.Host],
    others: Waiting,
    earlier: Mapping[str, str] | None = None,
) -> tuple[Draft, list[model.Guest], Evacuation]:
    """The quick search's way for one loss, and the problem that it solves."""
    problem = others.problem(draft, hosts)
    way = packing.find(*problem, earlier)
    if way.left and (opened := others.in_the_way(draft, way.left)):
        problem = others.problem(draft, hosts, opened)
        way = packing.find(*problem, earlier)
    return *problem, way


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


def _is_unknown(guest: plan.Unplaced) -> bool:
    """Whether the guest, or a host that might take it, was not judged."""
    return guest.code == NOT_JUDGED or NOT_JUDGED in guest.refusals
