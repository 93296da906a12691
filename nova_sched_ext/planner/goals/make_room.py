"""Move guests so that some more of one flavor can boot."""

from collections.abc import Hashable

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.room import counting
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner import parts
from nova_sched_ext.planner import plans
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import solver
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.milp import Program
from nova_sched_ext.planner.milp import Terms

#: The most guests that a plan lists as able to boot, and as unable to.
_MOST_LISTED = 1000
_PART_SIZE = 40


def run(
    draft: Draft,
    flavor: model.Flavor,
    count: int = 1,
    zone: str | None = None,
    project: str | None = None,
) -> tuple[plan.Plan, list[model.Guest]]:
    """The plan, and the guests that can boot after it."""
    zone = zone or hypothetical_guest.default_zone(draft.state)

    def wanted(first: int, last: int) -> list[model.Guest]:
        numbers = range(first, last + 1)[:_MOST_LISTED]
        return [
            hypothetical_guest.guest(flavor, zone, project, n) for n in numbers
        ]

    (guest,) = wanted(1, 1)
    fits, code, counts = 0, unjudged.CODE, dict[str, int]()
    is_proven, notes = False, []
    if not unjudged.everywhere(draft.state, guest):
        goal = _Room(draft, guest, count)
        notes = (
            goal.shortages() if goal.shortfall() and not goal.unknown else []
        )
        is_proven = _solve(draft, goal, is_hopeless=bool(notes))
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


class _Room(parts.Counted):
    """The goal that ``count`` guests like ``boot`` can boot."""

    def __init__(self, draft: Draft, boot: model.Guest, count: int) -> None:
        self.boot, self.count = boot, count
        self._state = state = draft.state
        self._question = draft.evaluator.ask(boot)
        hosts = [
            u
            for u in hypothetical_guest.hosts(state, boot)
            if u not in draft.closed
        ]
        self.unknown = unjudged.hosts(state, boot).intersection(hosts)
        self.hosts = [uuid for uuid in hosts if uuid not in self.unknown]
        self._known: dict[Hashable, counting.Room] = {}

    def rooms(self) -> dict[str, counting.Room]:
        state, known = self._state, self._known
        # Here the room on one host depends on the guests of other hosts.
        if state.sharing or self._question.shape.loaded.spans_hosts:
            return counting.count(self._question, self.hosts)
        keys = {uuid: (uuid, state.versions[uuid]) for uuid in self.hosts}
        new = [uuid for uuid, key in keys.items() if key not in known]
        for uuid, room in counting.count(self._question, new).items():
            known[keys[uuid]] = room
        return {uuid: known[key] for uuid, key in keys.items()}

    def reached(self) -> int:
        return sum(room.guests for room in self.rooms().values())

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
        hosts = [u for u in self.hosts if self._state.nodes[u].up]
        return capacity_constraints.shortages(self._state, needs, hosts)


def _solve(draft: Draft, goal: _Room, is_hopeless: bool) -> bool:
    """Returns whether no plan is shorter."""
    if not goal.shortfall():
        return True
    rooms = goal.rooms()
    pools = [
        sorted(
            (e.uuid for e in draft.by_load.of(pool) if e.uuid in rooms),
            key=lambda uuid: rooms[uuid].stop.lasting,
        )
        for pool in sorted(draft.by_load.racks)
    ]
    pools = [p for p in pools if p and not rooms[p[0]].stop.lasting]
    if len(hosts := [u for pool in pools for u in pool]) <= solver.MOST_HOSTS:
        start = solver.Start.here(draft)
        return solver.improve(draft, goal, start, hosts, quickly=is_hopeless)
    if is_hopeless:
        parts.improve(draft, goal, pools, most_parts=2, quickly=True)
    # Parts of another size bring other hosts together.
    for size in () if is_hopeless else (_PART_SIZE, solver.MOST_HOSTS):
        parts.improve(draft, goal, pools, size)
    return len(draft.moves) == 1
