"""Finds hosts for guests that must all leave theirs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
import dataclasses
import functools

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import search
from nova_sched_ext.planner.draft import LIVE
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option
from nova_sched_ext.planner.draft import stops
from nova_sched_ext.planner.formulation import Program
from nova_sched_ext.planner.goal import Goal
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.goal import cost
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.planner.milp import Terms

#: Gives a guest's options, the best first.
Choose = Callable[[model.Guest], Iterable[Option]]

#: How many guests get a note on why no host would ever take them.
_MOST_NOTES = 8
#: The least share of the command's work that a search gets. With under twice
#: as much, a caller in a hurry does without the search.
_LEAST_SHARE = 0.025


@dataclasses.dataclass(frozen=True)
class Emptied:
    #: Empty if every guest has left.
    unplaced: Sequence[plan.Unplaced]
    fewest_possible: bool = False
    #: What the other hosts are short of, if the sums alone rule it out.
    notes: Sequence[str] = ()


class Leave(Goal):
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
        self.guests = {guest.uuid: guest for guest in leaving}
        self.draft, self.wanted = draft.but(required=self.guests), wanted
        self.hosts = ()
        self._bystanders, self._first = False, len(draft.moves)
        #: For each guest that the greedy plan left, the hosts to search.
        self._chances: dict[str, Mask] = {}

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

    def waiting(self) -> list[model.Guest]:
        """Those that are left, and then those that might have moved live."""
        stopped = [
            made.before
            for made in self.draft.moves[self._first :]
            if made.before.uuid in self.guests
            and stops(made.before, made.action)
            and not self.draft.must_stop(made.before)
        ]
        return sorted(self.left(), key=_hard_first) + stopped

    def movers_on(self, host: str) -> Sequence[model.Guest]:
        present = super().movers_on(host)
        return [
            g for g in present if self._bystanders or g.uuid in self.guests
        ]

    def at_fault(self) -> Iterator[str]:
        """The hosts that might take a waiting guest if others left them."""
        draft = self.draft
        for guest in self.waiting():
            if guest.uuid not in self._chances:
                continue
            layout = draft.layout(guest)
            is_left = draft.state.guests[guest.uuid].host == guest.host
            for uuid in draft.by_load.emptiest(self._chances[guest.uuid]):
                found = (
                    draft.judge(guest, [uuid], layout)[uuid]
                    if is_left
                    else draft.objection(
                        guest, layout, draft.state.nodes[uuid], LIVE
                    )
                )
                lasts = isinstance(found, Stop) and found.lasting
                if not lasts and self.allows(guest, uuid):
                    yield uuid

    def near(self, host: str) -> Iterable[str]:
        return super().near(host) if self._bystanders else self.hosts

    def open(self, chances: dict[str, Mask], bystanders: bool) -> None:
        """Set what the search may use. ``chances`` has each guest's hosts."""
        self._chances, self._bystanders = chances, bystanders
        hosts = self.draft.evaluator.table.mask(())
        for each in chances.values():
            hosts |= each
        self.hosts = self.draft.by_load.emptiest(hosts)

    def allows(self, guest: model.Guest, host: str) -> bool:
        if not self.wanted or not (layout := self.draft.layout(guest)):
            return True
        required = guest.uuid in self.guests
        wanted = self.wanted if required else groups.Layout.is_no_worse
        return wanted(layout, self.draft.state.nodes[host].name)


def try_emptying(draft: Draft, hosts: Sequence[model.Host]) -> bool:
    """Empty these hosts if that takes little work, or else change nothing."""
    state, mark = draft.state, draft.state.mark()
    leaving = [guest for host in hosts for guest in state.guests_on(host)]
    for some in _rivals(draft, leaving):
        goal = Leave(_without(draft, hosts, leaving), some)
        # A hurried plan might stop guests that a search would spare.
        move_all(goal, True, hurried=draft.limits.stopping == 'none')
    if not (is_done := all(is_empty(state, host) for host in hosts)):
        state.undo(mark)
    return is_done


def is_empty(state: State, host: model.Host) -> bool:
    """Whether no guest is on it, on its way to it, or may return to it."""
    return not (state.guests_on(host) or in_transit(state, host))


def empty_hosts(
    draft: Draft,
    hosts: Sequence[model.Host],
    leaving: Sequence[model.Guest] | None = None,
    *,
    all_or_nothing: bool = False,
    hurried: bool = False,
) -> Emptied:
    """Move the guests off these hosts, which take no guest meanwhile.

    :param leaving: the guests to move, if not those of these hosts.
    :param all_or_nothing: make no move unless every guest can leave.
    :param hurried: as for ``move_all``.
    """
    state, is_whole, mark = draft.state, leaving is None, draft.state.mark()
    if leaving is None:
        leaving = [guest for host in hosts for guest in state.guests_on(host)]
    draft, rivals = _without(draft, hosts, leaving), _rivals(draft, leaving)
    is_proven, notes, left = True, [], []
    for done, some in enumerate(rivals):
        share = done / len(rivals), (done + 1) / len(rivals)
        goal = Leave(draft.during(*share), some)
        is_best, shortages = move_all(
            goal, all_or_nothing and not hurried, hurried
        )
        is_proven &= is_best
        notes += shortages
        left += goal.left()
    unplaced = {guest.uuid: refusals.of(draft, guest) for guest in left}
    for guest in state.distinct(left)[:_MOST_NOTES]:
        found = draft.judge(guest, destinations.hosts_for(draft, guest))
        nos = [each for each in found.values() if isinstance(each, Stop)]
        if len(nos) == len(found):
            notes += refusals.never(guest.name, nos)
    for host in hosts if is_whole else ():
        for guest in in_transit(state, host):
            busy = plan.Unplaced(
                guest.uuid, guest.name, 'guest-busy', host.name
            )
            unplaced.setdefault(guest.uuid, busy)
    if unplaced and all_or_nothing:
        state.undo(mark)
    return Emptied(list(unplaced.values()), is_proven, notes)


def _without(
    draft: Draft, hosts: Sequence[model.Host], leaving: Sequence[model.Guest]
) -> Draft:
    uuids, moving = {host.uuid for host in hosts}, draft.moving or len(leaving)
    return draft.without(uuids).but(emptying=uuids, moving=moving)


def _rivals(
    draft: Draft, leaving: Sequence[model.Guest]
) -> list[Sequence[model.Guest]]:
    """The guests, in sets that do not compete for any host."""
    by_pools: dict[tuple[load.Pool, ...], list[model.Guest]] = {}
    for guest in leaving:
        pools = tuple(destinations.pools_for(draft, guest))
        by_pools.setdefault(pools, []).append(guest)
    if any(len(pools) > 1 for pools in by_pools):
        return [leaving]
    return list(by_pools.values())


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
    hurried: bool = False,
) -> tuple[bool, list[str]]:
    """Make a greedy plan, and have the solver improve it if it may be able to.

    :param hurried: do without the search if its share of the work is small.
        With ``all_or_nothing``, it gives up at the first guest that stays.
    :returns: whether no plan is shorter, and what the hosts are short of.
    """
    draft, start = goal.draft, Start.here(goal.draft)

    def choose(guest: model.Guest) -> Iterable[Option]:
        return destinations.weighed(draft, guest, goal.wanted)

    movable = [g for g in goal.guests.values() if draft.actions(g)]
    stuck = len(goal.guests) - len(movable)
    ideal = stuck, sum(map(draft.must_stop, movable)), len(movable)
    share = len(goal.guests) / max(1, draft.moving, len(goal.guests))
    hurried &= share < 2 * _LEAST_SHARE
    gives_up = hurried and all_or_nothing
    greedily(draft.during(0, 0.7), movable, choose, gives_up)
    if cost(goal, start)[:3] == ideal or (stuck and all_or_nothing):
        return True, []
    if gives_up:
        return False, []
    greedy = draft.moves[start.moves :]
    left = [guest for guest in goal.left() if draft.actions(guest)]
    draft.state.undo(start.mark)
    direct = {g.uuid: hosts_of_use(draft, g, True) for g in movable}
    suited = {g.uuid: hosts_of_use(draft, g) for g in movable}
    notes = _shortages(draft, suited, left)
    draft.replay(greedy)
    is_hopeless = notes or not all(suited[g.uuid].any() for g in left)
    if (
        hurried
        or draft.is_full
        or (is_hopeless and (all_or_nothing or share < _LEAST_SHARE))
    ):
        return False, notes
    goal.draft, goal.all_or_nothing = draft.during(0.7, 1), all_or_nothing
    budget = Budget(max(share, _LEAST_SHARE))
    # Other hosts for the rest matter only if they free some for those left.
    hopes = [direct[guest.uuid].any() for guest in left]
    if not hopes or (all(hopes) if all_or_nothing else any(hopes)):
        goal.open(direct, bystanders=False)
        search.improve(goal, start, budget)
    is_ideal = cost(goal, start)[:3] == ideal
    if is_ideal or notes:
        return is_ideal, notes
    goal.open(suited, bystanders=True)
    by_load, table = draft.by_load, draft.evaluator.table
    wider = _with_their_guests_hosts(draft, table.mask(goal.hosts))
    # Guests that few hosts suit are best helped by moves among those few.
    if wider.sum() > len(goal.hosts) and search.is_small(goal, budget):
        search.improve(goal, start, budget)
        if share < _LEAST_SHARE:
            return False, notes
    goal.hosts = by_load.emptiest(wider)
    return search.improve(goal, start, budget), notes


def greedily(
    draft: Draft,
    leaving: Sequence[model.Guest],
    choose: Choose,
    give_up: bool = False,
) -> list[model.Guest]:
    """Move each guest once, the hard ones first. Returns those that stay.

    :param give_up: return as soon as one guest is sure to stay.
    """
    left, before = sorted(leaving, key=_hard_first), None
    # One guest's move may let another follow it, or enter its rack.
    while left and len(left) != before:
        before, waiting, left = len(left), left, []
        for done, guest in enumerate(waiting):
            draft.progress('Finding hosts', done, len(waiting))
            if not draft.take_first(choose(guest)):
                if give_up and draft.is_simple(guest):
                    return left + waiting[done:]
                left.append(guest)
    return left


def has_hope(draft: Draft, guest: model.Guest) -> bool:
    """False if no host takes the guest unless a guest leaves that host."""
    return bool(hosts_of_use(draft, guest, as_they_are=True).any())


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


def hosts_of_use(
    draft: Draft, guest: model.Guest, as_they_are: bool = False
) -> Mask:
    """The hosts that might take a guest, now or after other moves."""
    question = draft.question(guest)
    if not question:
        return draft.evaluator.table.mask(())
    hosts = destinations.open_to(draft, guest)
    if draft.actions(guest) == [LIVE]:
        hosts = destinations.with_its_cpu(draft, guest, hosts)
    if not draft.is_simple(guest):
        return hosts
    return hosts & (
        question.hopeful() if as_they_are else question.screen.suited
    )


def _with_their_guests_hosts(draft: Draft, hosts: Mask) -> Mask:
    """Add the hosts that their guests could go to, and so on."""
    state, table = draft.state, draft.evaluator.table
    anywhere = draft.but(is_open=None, required=())

    def reach(host: model.Host) -> Mask:
        found = table.mask(())
        for guest in state.guests_on(host):
            found |= hosts_of_use(anywhere, guest)
        return found

    hosts, seen = hosts.copy(), table.mask(())
    while (new := hosts & ~seen).any():
        seen |= new
        for host in map(state.nodes.__getitem__, table.listed(new)):
            pool = draft.by_load.in_pools([load.pool_of(state, host)])
            if (pool & draft.is_open & ~hosts).any():
                key = 'reach', draft.limits
                hosts |= draft.is_open & state.remembered(
                    key, host.uuid, functools.partial(reach, host)
                )
    return hosts


def _shortages(
    draft: Draft, suited: Mapping[str, Mask], left: Sequence[model.Guest]
) -> list[str]:
    """What the hosts that suit these guests lack, whatever else moves.

    :param suited: by UUID, the hosts of each guest that is to leave.
    """
    state, notes = draft.state, list[str]()
    tried, short = set[bytes](), draft.evaluator.table.mask(())
    for guest in left:
        own = suited[guest.uuid]
        if own.tobytes() in tried or not (own & ~short).any():
            continue
        hosts = _with_their_guests_hosts(draft, own)
        tried.update((own.tobytes(), hosts.tobytes()))
        confined = [
            state.guests[uuid]
            for uuid, each in suited.items()
            if each.any() and not (each & ~hosts).any()
        ]
        if found := capacity_constraints.shortages(
            state,
            (held for each in confined for held in each.allocations.values()),
            draft.evaluator.table.listed(hosts),
            {draft.host_of(each).uuid for each in confined},
        ):
            notes += found
            short |= hosts
    return notes
