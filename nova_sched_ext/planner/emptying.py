"""Finds hosts for guests that must all leave theirs."""

from collections.abc import Callable, Iterable, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import draft as drafts
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import solver
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.milp import Program
from nova_sched_ext.planner.milp import Terms

#: Gives a guest's options, the best first.
Choose = Callable[[model.Guest], Iterable[Option]]

#: The most hosts in a neighbourhood in which no bystander moves.
_MOST_DESTINATIONS = 4 * solver.MOST_HOSTS
#: On a large cloud: the guests to make room for in one neighbourhood, its
#: hosts, and how many neighbourhoods in a row may bring nothing.
_GUESTS_AT_ONCE, _HOSTS_AT_ONCE, _MOST_FAILURES = 8, 32, 2


@dataclasses.dataclass(frozen=True)
class Emptied:
    #: Empty if every guest has left.
    unplaced: Sequence[plan.Unplaced]
    fewest_possible: bool = False
    #: What the other hosts are short of, if the sums alone rule it out.
    notes: Sequence[str] = ()


class Leave(solver.Goal):
    """The goal that some guests leave their hosts.

    :param wanted: which hosts are of use to these guests' server group. No
        other group may then be made worse.
    """

    def __init__(
        self,
        draft: Draft,
        leaving: Iterable[model.Guest],
        wanted: destinations.Wanted | None = None,
    ) -> None:
        self.draft, self.wanted = draft, wanted
        self.guests = {guest.uuid: guest for guest in leaving}

    def left(self) -> list[model.Guest]:
        now = self.draft.state.guests
        return [
            now[u] for u, g in self.guests.items() if now[u].host == g.host
        ]

    def shortfall(self) -> float:
        return len(self.left())

    def shortfall_in(self, program: Program) -> tuple[Terms, int]:
        homes = [
            s for s in program.around.slots if s.kind.required and s.guests
        ]
        return program.departures(homes, -1), len(self.left())

    def allows(self, guest: model.Guest, host: str) -> bool:
        if not self.wanted or not (layout := self.draft.layout(guest)):
            return True
        required = guest.uuid in self.guests
        wanted = self.wanted if required else groups.Layout.is_no_worse
        return wanted(layout, self.draft.state.nodes[host].name)


def empty_hosts(
    draft: Draft,
    hosts: Sequence[model.Host],
    leaving: Sequence[model.Guest] | None = None,
    *,
    all_or_nothing: bool = False,
    shortlist: int = destinations.SHORTLIST,
) -> Emptied:
    """Move the guests off these hosts, which take no guest meanwhile.

    :param leaving: the guests to move, if not those of these hosts.
    :param all_or_nothing: make no move unless every guest can leave.
    :param shortlist: how many hosts the weighers compare for each guest.
    """
    state, is_whole = draft.state, leaving is None
    if leaving is None:
        leaving = [guest for host in hosts for guest in state.guests_on(host)]
    goal, mark = Leave(draft, leaving), state.mark()
    uuids = {host.uuid for host in hosts}
    with draft.using(closed=draft.closed | uuids, emptying=uuids):
        is_proven, notes = move_all(goal, all_or_nothing, shortlist)
        # Whoever asks if a loss is survived needs only one guest for a no.
        most = 1 if all_or_nothing and draft.evacuating else None
        unplaced = {g.uuid: refusals.of(draft, g) for g in goal.left()[:most]}
        for guest in (
            []
            if draft.evacuating
            else state.distinct(goal.left())[:_GUESTS_AT_ONCE]
        ):
            found = draft.judge(
                guest, destinations.hosts_for(draft, guest)
            ).values()
            if len(stops := [v for v in found if isinstance(v, Stop)]) == len(
                found
            ):
                notes += refusals.never(guest.name, stops)
    for host in hosts if is_whole else ():
        for guest in in_transit(state, host):
            busy = plan.Unplaced(
                guest.uuid, guest.name, 'guest-busy', host.name
            )
            unplaced.setdefault(guest.uuid, busy)
    if unplaced and all_or_nothing:
        state.undo(mark)
    return Emptied(list(unplaced.values()), is_proven, notes)


def in_transit(state: State, host: model.Host) -> list[model.Guest]:
    """The guests that are on their way to a host, or may return to it."""
    return [
        guest
        for guest in state.holders_of(host)
        if (guest.migration and guest.host != host.name)
        or (guests.why_busy(guest) and not state.host_of(guest))
    ]


def move_all(
    goal: Leave,
    all_or_nothing: bool = False,
    shortlist: int = destinations.SHORTLIST,
) -> tuple[bool, list[str]]:
    """Make a greedy plan, and have the solver improve it if it may be able to.

    :returns: whether no plan is shorter, and what the hosts are short of.
    """
    draft, start = goal.draft, solver.Start.here(goal.draft)

    def choose(guest: model.Guest) -> Iterable[Option]:
        # Whether a loss is survived does not depend on the weighers.
        if draft.evacuating:
            return destinations.emptiest(draft, guest)
        return destinations.weighed(draft, guest, goal.wanted, shortlist)

    with draft.using(required=goal.guests):
        movable = [g for g in goal.guests.values() if draft.actions(g)]
        must_stop = sum(map(draft.must_stop, movable))
        stuck = len(goal.guests) - len(movable)

        def is_ideal() -> bool:
            ideal = stuck, must_stop, len(movable)
            return solver.cost(draft, goal, start)[:3] == ideal

        greedily(draft, movable, choose)
        if is_ideal() or (stuck and all_or_nothing):
            return True, []
        greedy = draft.moves[start.moves :]
        draft.state.undo(start.mark)
        notes = _shortages(draft, movable)
        every = _hosts_for(draft, movable)
        direct = _with_room(draft, movable, every, greedy)
        draft.replay(greedy)
        if draft.is_full or (notes and all_or_nothing):
            return False, notes
        if len(direct) <= _MOST_DESTINATIONS:
            solver.improve(
                draft,
                goal,
                start,
                direct,
                movable,
                bystanders=False,
                quickly=bool(notes),
            )
        if is_ideal() or notes or draft.evacuating:
            return is_ideal(), notes
        if len(every) <= solver.MOST_HOSTS:
            return solver.improve(
                draft, goal, start, every, movable, again=True
            ), notes
        _piecemeal(goal)
    return False, notes


def greedily(
    draft: Draft, leaving: Sequence[model.Guest], choose: Choose
) -> list[model.Guest]:
    """Move each guest once, the hard ones first. Returns those that stay."""
    left, before = sorted(leaving, key=_hard_first), None
    # One guest's move may let another follow it, or enter its rack.
    while left and len(left) != before:
        before, waiting, left = len(left), left, []
        for done, guest in enumerate(waiting):
            draft.progress('Finding hosts', done, len(waiting))
            if not draft.take_first(choose(guest)):
                left.append(guest)
    return left


def _hard_first(guest: model.Guest) -> tuple[object, ...]:
    """Those that need devices, cells or distance, and then the large ones."""
    flavor = guest.flavor
    return (
        not guests.has_devices(guest),
        not guest.numa_cells,
        not (guest.group or guest.hints),
        -flavor.memory_mb,
        -flavor.vcpus,
        guest.name,
        guest.uuid,
    )


def _hosts_for(draft: Draft, leaving: Sequence[model.Guest]) -> list[str]:
    by_pools = {tuple(destinations.pools_for(draft, g)): g for g in leaving}
    lists = (destinations.hosts_for(draft, g) for g in by_pools.values())
    return list(dict.fromkeys(uuid for each in lists for uuid in each))


def _shortages(draft: Draft, leaving: Sequence[model.Guest]) -> list[str]:
    by_pools: dict[tuple[load.Pool, ...], list[model.Guest]] = {}
    for guest in leaving:
        pools = tuple(destinations.pools_for(draft, guest))
        by_pools.setdefault(pools, []).append(guest)
    return [
        f'Zone {pools[0][0]}: {note}' if len(by_pools) > 1 else note
        for pools, some in by_pools.items()
        for note in capacity_constraints.shortages(
            draft.state,
            (held for guest in some for held in guest.allocations.values()),
            destinations.hosts_for(draft, some[0]),
            {draft.host_of(guest).uuid for guest in some},
        )
    ]


def _with_room(
    draft: Draft,
    leaving: Sequence[model.Guest],
    hosts: Sequence[str],
    greedy: Sequence[drafts.Made],
) -> list[str]:
    """The hosts among which the guests might fit without other moves."""
    if len(hosts) <= solver.MOST_HOSTS:
        return list(hosts)
    moved = {made.before.uuid for made in greedy}
    left = [guest for guest in leaving if guest.uuid not in moved]
    # More room for the others matters only if it frees some for these.
    if not any(any(destinations.emptiest(draft, g)) for g in left or leaving):
        return []
    used = [draft.host_of(made.after).uuid for made in greedy]
    return list(dict.fromkeys([*used, *hosts[: solver.MOST_HOSTS]]))


def _piecemeal(goal: Leave) -> None:
    """On a large cloud, make room for a few guests at a time."""
    draft, failures = goal.draft, 0
    tried: set[str] = set()
    while failures < _MOST_FAILURES and not draft.is_full:
        left = [guest for guest in goal.left() if draft.actions(guest)]
        for guest in sorted(left, key=_hard_first):
            hosts = destinations.hosts_for(draft, guest)
            if hopeful := [
                uuid
                for uuid, found in draft.judge(guest, hosts).items()
                if uuid not in tried
                and not (isinstance(found, Stop) and found.lasting)
                and goal.allows(guest, uuid)
            ][: _HOSTS_AT_ONCE // 2]:
                break
        else:
            return
        # The emptiest hosts are there to take the bystanders.
        hosts = list(dict.fromkeys([*hopeful, *hosts]))[:_HOSTS_AT_ONCE]
        left.sort(key=lambda other: (other is not guest, _hard_first(other)))
        start, few = solver.Start.here(draft), left[:_GUESTS_AT_ONCE]
        solver.improve(
            draft, Leave(draft, few, goal.wanted), start, hosts, few
        )
        if len(draft.moves) > start.moves:
            failures = 0
        else:
            failures += 1
            tried.update(hopeful)
