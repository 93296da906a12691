"""Clear the findings that moves can clear."""

from collections.abc import Callable, Iterator, Sequence
import math

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.model import FailureDomain
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import plans
from nova_sched_ext.planner import refusals
from nova_sched_ext.planner import search
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.formulation import Program
from nova_sched_ext.planner.goal import Goal
from nova_sched_ext.planner.goal import Start
from nova_sched_ext.planner.goals import faults
from nova_sched_ext.planner.goals import spread_groups
from nova_sched_ext.planner.milp import Terms


def run(draft: Draft) -> plan.Plan:
    state, start = draft.state, Start.here(draft)
    # Each guest that mend chooses is at fault, so it is no bystander.
    goal = _Mend(draft.but(required=state.guests, moving=len(state.hosts)))
    draft = goal.draft
    first = {g.uuid: g for g in goal.in_the_wrong(faults.BEYOND_SUMS, [])}
    goal.greedily()
    search.merge_second_moves(draft, start, lambda: True)
    if draft.moves or goal.shortfall():
        # One move may clear two faults, which the greedy plan does not seek.
        goal.draft = draft.but(required=first).during(0.9, 1)
        search.improve(goal, start)
    left = {guest.uuid: guest for guest in goal.in_the_wrong()}
    notes = [
        f'Group {state.groups[uuid].name} stays in {rack}: no move helps.'
        for uuid, rack in goal.in_one_rack().items()
        if uuid in goal.stuck
    ]
    for host in (host for host in goal.included() if not host.up):
        present = state.guests_on(host)
        if waiting := [g for g in present if not mobility.is_discarded(g)]:
            left.update((guest.uuid, guest) for guest in waiting)
            notes.append(
                f'{host.name} is down with guests on it. Bring it back, or '
                'use "plan evacuate".'
            )
    unknown = [
        each
        for each in refusals.not_judged(draft, goal.included())
        if each.server not in left and state.guests[each.server].numa_cells
    ]
    cut_short = draft.is_full or not goal.in_one_rack().keys() <= goal.stuck
    return plans.finish(
        draft,
        'mend',
        [refusals.of(draft, guest) for guest in left.values()] + unknown,
        complete=not (cut_short and goal.shortfall()),
        fewest_possible=not draft.moves,
        notes=notes,
    )


class _Mend(Goal):
    def __init__(self, draft: Draft) -> None:
        self._draft = self.draft = draft.but(faults_of=self._faults_of)
        self._state = draft.state
        self.hosts = [host.uuid for host in self.included() if host.up]
        self._groups = [
            uuid
            for uuid, members in groups.members(self._state).items()
            if not all(draft.is_closed(draft.host_of(g).uuid) for g in members)
        ]
        #: The groups that no move takes out of their only rack.
        self.stuck: set[str] = set()
        self._apart = set(self._groups) - self.in_one_rack().keys()

    def included(self) -> list[model.Host]:
        excluded = self._draft.limits.excluded_hosts
        return [h for h in self._state.hosts if h.uuid not in excluded]

    def in_one_rack(self) -> dict[str, FailureDomain]:
        return {
            uuid: rack
            for uuid in self._groups
            if (rack := spread_groups.only_rack(self._draft, uuid))
        }

    def in_the_wrong(
        self,
        of_hosts: Sequence[faults.Fault] = faults.OF_HOSTS,
        of_groups: Sequence[str] | None = None,
    ) -> Iterator[model.Guest]:
        for host in self.included():
            for fault in of_hosts:
                yield from next(iter(fault(self._draft, host)), ())
        for uuid in self._groups if of_groups is None else of_groups:
            yield from faults.over_limit(self._draft, uuid)

    def shortfall(self) -> float:
        return (
            any(self.in_the_wrong())
            or not self.in_one_rack().keys() <= self.stuck
            or any(
                spread_groups.can_improve(self._draft, uuid)
                for uuid in self._groups
            )
        )

    def shortfall_in(self, program: Program) -> tuple[Terms, int]:
        """The required guests leave, and every sum ends within its limit."""
        for slot in program.around.slots:
            if slot.kind.required and slot.guests:
                program.at_least(program.departures([slot]), len(slot.guests))
                program.at_most(program.arrivals([slot]), 0)
        for row, free in program.around.free.items():
            if free < 0 and not isinstance(row.part, int):
                program.at_most(program.change_in(row), free)
        return [], 0

    def allows(self, guest: model.Guest, host: str) -> bool:
        layout = self._draft.layout(guest)
        name = self._state.nodes[host].name
        return not layout or layout.is_no_worse(name) or layout.improves(name)

    def greedily(self) -> None:
        """The faults of hosts are graver than groups', so they go first."""
        draft, state = self._draft, self._state
        start = Start.here(draft)
        left = self._in_turns(self._mend_hosts, self._mend_groups)
        if self.in_one_rack() and (moves := draft.moves[start.moves :]):
            # The hosts' guests may have taken the room that a group needed.
            state.undo(start.mark)
            if self._in_turns(self._mend_groups, self._mend_hosts) >= left:
                state.undo(start.mark)
                draft.replay(moves)
        self.stuck = set(self.in_one_rack())
        for uuid in (
            sorted(self.stuck) if draft.limits.most_moves < math.inf else ()
        ):
            with draft.beyond_its_limit() as unlimited:
                if spread_groups.leave_rack(
                    unlimited.during(0, 0), state.members_of(uuid)
                ):
                    self.stuck.remove(uuid)

    def _in_turns(self, *steps: Callable[[], None]) -> tuple[int, int]:
        """Repeat the steps, since one may make the room that another lacked.

        Returns how many guests and how many groups are still at fault.
        """
        # If a state came a second time, the loop would never end.
        seen = set()
        while self._state.version not in seen and not self._draft.is_full:
            seen.add(self._state.version)
            for step in steps:
                step()
        return len(list(self.in_the_wrong())), len(self.in_one_rack())

    def _mend_hosts(self) -> None:
        draft, state = self._draft, self._state
        for done, host in enumerate(self.included()):
            draft.progress('Mending', done, 2 * len(state.nodes))
            for fault in faults.OF_HOSTS:
                if ways := fault(draft, state.nodes[host.uuid]):
                    self._clear(ways)

    def _mend_groups(self) -> None:
        progress = self._draft.during(0.5, 0.9).progress
        for done, uuid in enumerate(self._groups):
            progress('Mending', done, len(self._groups))
            self._spread(uuid)

    def _spread(self, group: str) -> None:
        draft = self._draft.during(0, 0)
        spread_groups.spread(draft, group)
        if over := faults.over_limit(draft, group):
            self._clear([over[:1]], group)
        # The guests in the way may find room only in the group's own rack.
        if spread_groups.only_rack(draft, group):
            spread_groups.leave_rack(draft, self._state.members_of(group))
        elif over := faults.over_limit(draft, group):
            spread_groups.leave_rack(draft, over)

    def _clear(self, ways: faults.Ways, group: str | None = None) -> None:
        """Take the first way that works whole, or else a part of the best.

        :param group: the server group whose limit the guests are over.
        """
        draft, state = self._draft, self._state
        # A bystander must not take the room that is being cleared.
        closed = {draft.host_of(ways[0][0]).uuid}
        if group and (layout := draft.layout(ways[0][0])):
            closed.update(
                host.uuid
                for host in state.hosts
                if layout.domain_is_full(host.name)
                and not layout.improves(host.name)
            )
        mark = state.mark()
        draft = draft.without(closed).during(0, 0)
        for leaving in [*ways, ways[0]] if len(ways) > 1 else ways:
            state.undo(mark)
            goal = emptying.Leave(draft, leaving)
            emptying.move_all(goal)
            if not goal.left():
                return

    def _faults_of(self, host: model.Host) -> int:
        """Faults that the scheduler would allow and audit would report."""
        present = {guest.group for guest in self._state.guests_on(host)}
        gathered = sum(
            bool(spread_groups.only_rack(self._draft, uuid))
            for uuid in self._apart & present
        )
        blocking = faults.in_the_way_of_conversion(self._state, host)
        return gathered + len(blocking)
