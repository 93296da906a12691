"""A plan in the making: moves that are each legal at their turn."""

from collections.abc import Callable, Collection, Iterable, Iterator
import contextlib
import dataclasses
import functools
import math
from typing import NamedTuple

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.analysis import pages
from nova_sched_ext.model import Refusal
from nova_sched_ext.planner import tracker
from nova_sched_ext.planner.evaluator import Evaluator
from nova_sched_ext.planner.evaluator.question import Question
from nova_sched_ext.planner.evaluator.verdicts import Fit
from nova_sched_ext.planner.evaluator.verdicts import Stop
from nova_sched_ext.planner.moves import cautions
from nova_sched_ext.planner.moves.by_load import ByLoad
from nova_sched_ext.planner.moves.limits import Limits

Progress = Callable[[str, int, int], None]

LIVE, COLD, EVACUATE = 'live-migrate', 'migrate', 'evacuate'
#: The stage of a stop that is not the scheduler's.
PLANNER = 'planner'
CLOSED = Stop(PLANNER, Refusal('host-closed'))
_NOT_JUDGED = Stop(PLANNER, Refusal(cautions.NOT_JUDGED))


class Option(NamedTuple):
    """A move that is legal now."""

    action: str
    question: Question
    fit: Fit


class Made(NamedTuple):
    action: str
    before: model.Guest
    after: model.Guest


class Draft:
    """An undo of the State takes the moves since its mark back too.

    :param evacuating: play failures, in which the scheduler alone decides.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        limits: Limits | None = None,
        progress: Progress = lambda stage, done, total: None,
        evacuating: bool = False,
    ) -> None:
        self.evaluator = evaluator
        self.state = evaluator.state
        self.progress = progress
        self.limits = limits or Limits()
        self.moves: list[Made] = []
        self.most_moves = self.limits.most_moves
        #: The UUIDs of the hosts that take no guest.
        self.closed = set(self.limits.excluded_hosts)
        #: The UUIDs of the hosts that are tried first.
        self.preferred: Collection[str] = ()
        #: What a person should know of the result.
        self.notes: list[str] = []
        #: Counts what is wrong with a host. No arrival may raise that.
        self.faults_of: Callable[[model.Host], int] = lambda host: 0
        self.evacuating = evacuating
        self._cautions = cautions.Cautions(self.state)

    @functools.cached_property
    def by_load(self) -> ByLoad:
        return ByLoad(self.state)

    @property
    def is_full(self) -> bool:
        return len(self.moves) >= self.most_moves

    @contextlib.contextmanager
    def beyond_its_limit(self) -> Iterator[None]:
        """A trial in which ``most_moves`` does not hold."""
        limit, self.most_moves = self.most_moves, math.inf
        try:
            with self.state.trial():
                yield
        finally:
            self.most_moves = limit

    def host_of(self, guest: model.Guest) -> model.Host:
        host = self.state.host_of(guest)
        assert host
        return host

    def actions(self, guest: model.Guest) -> list[str]:
        """The ways in which a guest can move at all, the best first."""
        if cautions.cannot_judge(self.state, guest):
            return []
        if guest.uuid in self.limits.excluded_guests:
            return []
        no_cold = self.limits.stopping == 'none' and guest.vm_state == 'active'
        return [
            action
            for action in ((EVACUATE,) if self.evacuating else (LIVE, COLD))
            if not mobility.why_not_movable(self.state, guest, action)
            and not (no_cold and action == COLD)
        ]

    def why_immovable(self, guest: model.Guest) -> Refusal | None:
        if self.actions(guest):
            return None
        if guest.uuid in self.limits.excluded_guests:
            return Refusal('excluded')
        action = EVACUATE if self.evacuating else COLD
        if self.limits.stopping == 'none' and guest.vm_state == 'active':
            action = EVACUATE if self.evacuating else LIVE
        # Only a live move is open to a paused guest.
        if guest.vm_state == 'paused' and not self.evacuating:
            action = LIVE
        refusal = mobility.why_not_movable(self.state, guest, action)
        return refusal or _NOT_JUDGED.refusal

    def layout(self, guest: model.Guest) -> groups.Layout | None:
        """Of the others in its server group."""
        group = self.state.groups.get(guest.group or '')
        if not group:
            return None
        return self.claimed_by(group).without(guest)

    def claimed_by(self, group: model.Group) -> groups.Layout:
        members = self.state.members_of(group.uuid)
        return groups.Layout(self.state, group, members, under_way=True)

    def ask(self, guest: model.Guest, action: str) -> Question:
        return self.evaluator.ask(guest, action, named=not self.evacuating)

    def judge(
        self,
        guest: model.Guest,
        hosts: Iterable[str],
        layout: groups.Layout | None = None,
    ) -> dict[str, Option | Stop]:
        """By UUID, in the order given, for a guest that can move.

        :param layout: its group's, if that is at hand.
        """
        state, source = self.state, self.host_of(guest)
        layout = layout or self.layout(guest)
        found: dict[str, Option | Stop] = dict.fromkeys(hosts, CLOSED)
        waiting = []
        for uuid in found:
            if stop := self._objection(guest, layout, state.nodes[uuid]):
                found[uuid] = stop
            else:
                waiting.append(uuid)
        for action in self.actions(guest) if waiting else ():
            asked = []
            for uuid in waiting:
                if refusal := mobility.why_not_to(
                    state, guest, source, state.nodes[uuid], action
                ):
                    found[uuid] = Stop(PLANNER, refusal)
                else:
                    asked.append(uuid)
            question = self.ask(guest, action)
            for uuid, verdict in question.verdicts(asked).items():
                found[uuid] = (
                    self._option(action, question, verdict)
                    if isinstance(verdict, Fit)
                    else verdict
                )
            waiting = [u for u in waiting if isinstance(found[u], Stop)]
            if not waiting:
                break
        return found

    def take(self, option: Option) -> bool:
        """False if the plan is full, or the move fails or does harm."""
        if self.is_full:
            return False
        state, host = self.state, option.fit.host
        mark, faults = state.mark(), self.faults_of(state.nodes[host])
        placed = option.question.place(option.fit)
        if isinstance(placed, Stop):
            return False
        if self.faults_of(state.nodes[host]) > faults:
            state.undo(mark)
            return False
        self.moves.append(Made(option.action, option.question.guest, placed))
        self.state.on_undo(self.moves.pop)
        return True

    def replay(self, moves: Iterable[Made]) -> None:
        """Make moves again that were undone from this very state."""
        for made in moves:
            if not self.repeat(made):
                raise AssertionError(f'A move is no longer legal: {made}')

    def repeat(self, made: Made) -> bool:
        """Send that guest to that host, from where it is now."""
        guest = self.state.guests[made.before.uuid]
        host = self.host_of(made.after).uuid
        option = self.judge(guest, [host])[host]
        return isinstance(option, Option) and self.take(option)

    def _option(
        self, action: str, question: Question, fit: Fit
    ) -> Option | Stop:
        """Some harm shows only in the cells that the guest would get."""
        guest, host = question.guest, self.state.nodes[fit.host]
        has_huge = any(map(pages.huge_pools, host.numa_cells))
        if self.evacuating or not (has_huge or guests.asks_for_pages(guest)):
            return Option(action, question, fit)
        with contextlib.suppress(tracker.Refused):
            cells, _ = question.shape.claim(fit)
            if (
                action == LIVE
                and guests.asks_for_pages(guest)
                and mobility.changes_page_size(guest, cells)
            ):
                return Stop(PLANNER, Refusal('other-page-size'))
            there = dataclasses.replace(guest, numa_cells=cells)
            if refusal := cautions.against_memory(self.state, there, host):
                return Stop(PLANNER, refusal)
        return Option(action, question, fit)

    def _objection(
        self,
        guest: model.Guest,
        layout: groups.Layout | None,
        host: model.Host,
    ) -> Stop | None:
        if host.uuid in self.closed or host.name == guest.host:
            return CLOSED
        if cautions.may_be_pinned_legacy(self.state, host):
            return _NOT_JUDGED
        if self.evacuating:
            return None
        refusal = self._cautions.against(guest, layout, host)
        # From a host that is being emptied, its followers come along.
        if not refusal and self.host_of(guest).uuid not in self.closed:
            refusal = self._cautions.against_leaving(guest)
        return Stop(PLANNER, refusal) if refusal else None


def cost(moves: Iterable[Made]) -> tuple[int, int]:
    """Fewer moves come first, and then less memory."""
    memory = [made.before.flavor.memory_mb for made in moves]
    return len(memory), sum(memory)
