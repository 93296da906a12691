"""Move guests so that some more of one flavor can boot."""

from collections.abc import Hashable

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.room import counting
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner import plans
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import search
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.formulation import Program
from nova_sched_ext.planner.goal import Goal
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.milp import Terms

#: The most guests that a plan lists as able to boot, and as unable to.
_MOST_LISTED = 1000


def run(
    draft: Draft,
    flavor: model.Flavor,
    count: int = 1,
    zone: str | None = None,
    project: str | None = None,
    volume_backed: bool = False,
) -> tuple[plan.Plan, list[model.Guest]]:
    """The plan, and the guests that can boot after it."""
    hypothetical_guest.check_project(draft.state.cloud, project)
    zone = zone or hypothetical_guest.default_zone(draft.state)

    def wanted(first: int, last: int) -> list[model.Guest]:
        numbers = range(first, last + 1)[:_MOST_LISTED]
        return [
            hypothetical_guest.guest(
                flavor, zone, project, n, volume_backed=volume_backed
            )
            for n in numbers
        ]

    (guest,) = wanted(1, 1)
    fits, code, counts = 0, unjudged.CODE, dict[str, int]()
    is_proven, notes = False, []
    if not unjudged.everywhere(draft.state, guest):
        goal = _Room(draft, guest, count)
        notes = (
            goal.shortages() if goal.shortfall() and not goal.unknown else []
        )
        is_proven = (
            not goal.shortfall()
            or search.improve(goal, Start.here(draft))
            or len(draft.moves) == 1
        )
        fits = count - int(goal.shortfall())
        stops = [room.stop for room in goal.rooms().values()]
        code, counts = refusals.sum_up(stops)
        notes += refusals.never(flavor.name, stops) if not fits else []
        if goal.unknown:
            code, is_proven = unjudged.CODE, not draft.moves
    if fits < count:
        notes.append(f'{fits} of the {count} can boot afterwards.')
        code = refusals.MAX_MOVES if draft.is_full else code
    unplaced = [
        plan.Unplaced(guest.uuid, guest.name, code, None, counts)
        for guest in wanted(fits + 1, count)
    ]
    finished = plans.finish(
        draft, 'make-room', unplaced, fewest_possible=is_proven, notes=notes
    )
    return finished, wanted(1, fits)


class _Room(Goal):
    """The goal that ``count`` guests like ``boot`` can boot."""

    def __init__(self, draft: Draft, boot: model.Guest, count: int) -> None:
        self.draft, self.boot, self.count = draft, boot, count
        self._state = state = draft.state
        self._question = draft.evaluator.ask(boot)
        hosts = [
            u
            for u in hypothetical_guest.hosts(state, boot)
            if not draft.is_closed(u)
        ]
        self.unknown = unjudged.hosts(state, boot).intersection(hosts)
        self._judged = [uuid for uuid in hosts if uuid not in self.unknown]
        self._known: dict[Hashable, counting.Room] = {}
        table = draft.evaluator.table
        #: The hosts that would take such a guest if they were empty.
        self._possible = table.mask(
            uuid
            for uuid, room in self.rooms().items()
            if room.guests or not room.stop.lasting
        )
        pools = draft.by_load.pools.items()
        useful = [
            pool for pool, mask in pools if (mask & self._possible).any()
        ]
        self.hosts = draft.by_load.emptiest(
            draft.by_load.in_pools(useful) & table.mask(self._judged)
        )

    def rooms(self) -> dict[str, counting.Room]:
        state, known = self._state, self._known
        # Here the room on one host depends on the guests of other hosts.
        if (
            state.sharing
            or state.disk_pools
            or self._question.shape.loaded.spans_hosts
        ):
            return counting.count(self._question, self._judged)
        keys = {uuid: (uuid, state.versions[uuid]) for uuid in self._judged}
        new = [uuid for uuid, key in keys.items() if key not in known]
        for uuid, room in counting.count(self._question, new).items():
            known[keys[uuid]] = room
        return {uuid: known[key] for uuid, key in keys.items()}

    def shortfall(self) -> float:
        fits = sum(room.guests for room in self.rooms().values())
        return max(0, self.count - fits)

    def at_fault(self) -> list[str]:
        """Those that are the nearest to taking one more come first."""
        table, needs = self.draft.evaluator.table, self._question.screen.needs
        rooms = self.rooms()

        def nearness(uuid: str) -> float:
            free = table.free()[table.position[uuid]]
            return float(
                min((free / needs.clip(1))[needs > 0], default=0)
                - rooms[uuid].guests
            )

        hosts = table.listed(self._possible & table.mask(self.hosts))
        return sorted(hosts, key=nearness, reverse=True)

    def shortfall_in(self, program: Program) -> tuple[Terms, int]:
        rooms, inside = self.rooms(), set(program.around.hosts)
        outside = sum(r.guests for u, r in rooms.items() if u not in inside)
        new = [slot for slot in program.around.slots if slot.kind.boots]
        program.at_most(program.arrivals(new), self.count - outside)
        return program.arrivals(new, -1), self.count - outside

    def shortages(self) -> list[str]:
        needs = [
            {name: self.count * n for name, n in each.query.totals.items()}
            for each in self._question.shape.generators[:1]
        ]
        hosts = [u for u in self._judged if self._state.nodes[u].up]
        return capacity_constraints.shortages(self._state, needs, hosts)
