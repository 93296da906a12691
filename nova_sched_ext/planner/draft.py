"""A plan in the making: moves that are each legal at their turn."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
import contextlib
import dataclasses
import functools
import math
from typing import Any, NamedTuple

import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import cpu_use
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.analysis import pages
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.evaluator import Evaluator
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.placement_request import PlacementRequest
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import Refusal
from nova_sched_ext.planner import extra_constraints
from nova_sched_ext.planner.by_load import ByLoad
from nova_sched_ext.planner.limits import Limits
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import part
from nova_sched_ext.progress import silent

LIVE, COLD, EVACUATE = 'live-migrate', 'migrate', 'evacuate'
#: The stage of a stop that is not the scheduler's.
PLANNER = 'planner'
_CLOSED = Stop(PLANNER, Refusal('host-closed', lasting=True))
_NOT_JUDGED = Stop(PLANNER, Refusal(unjudged.CODE, lasting=True))


class Option(NamedTuple):
    """A move that is legal now."""

    action: str
    question: PlacementRequest
    fit: Fit


class Made(NamedTuple):
    action: str
    before: model.Guest
    after: model.Guest


class _Shared:
    """What a draft has in common with those that ``but`` makes of it."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._state = evaluator, evaluator.state
        self.moves: list[Made] = []
        self.cautions = extra_constraints.Cautions(self._state)
        self._obstacles: dict[
            str, tuple[model.Guest, object, dict[str, Refusal | None]]
        ] = {}
        self.use = cpu_use.CPUUse(self._state)

    @functools.cached_property
    def by_load(self) -> ByLoad:
        return ByLoad(self._evaluator)

    def obstacles(
        self, guest: model.Guest, actions: tuple[str, ...]
    ) -> Mapping[str, Refusal | None]:
        """What forbids each action on any terms. A plan asks this often."""
        state = self._state
        # Beyond the guest, only what its providers have free can change.
        now = (
            actions,
            [state.versions[p] for p in state.roots(guest.allocations)],
        )
        known = self._obstacles.get(guest.uuid)
        if known and known[0] is guest and known[1] == now:
            return known[2]
        is_unknown = unjudged.everywhere(state, guest)
        found = {
            action: mobility.why_not_movable(state, guest, action, reset=True)
            or (_NOT_JUDGED.refusal if is_unknown else None)
            for action in actions
        }
        self._obstacles[guest.uuid] = guest, now, found
        return found


@dataclasses.dataclass(frozen=True, eq=False)
class Draft:
    """An undo of the State also takes back the moves made since its mark.

    Its fields are the terms on which moves are made.
    """

    evaluator: Evaluator
    limits: Limits = Limits()
    progress: Progress = silent
    #: Play the failure of hosts. Every move is then an evacuation that names
    #: no host, so the scheduler alone judges it.
    evacuating: bool = False
    #: The hosts that may take guests. None means all that are not excluded.
    is_open: Mask = None  # type: ignore[assignment]
    #: The hosts that are tried first.
    is_preferred: Mask | None = None
    #: The UUIDs of the hosts that the operator wants emptied.
    emptying: Collection[str] = ()
    #: The names of the hosts whose guests leave by evacuation.
    dead: Collection[str] = ()
    #: The UUIDs of the guests that the goal itself must move. Any other guest
    #: is a bystander.
    required: Collection[str] = ()
    #: How many guests the command moves, if it pursues many goals in turn.
    #: Each goal then gets its share of the work.
    moving: int = 0
    #: Counts what is wrong with a host. No arrival may raise the count.
    faults_of: Callable[[model.Host], int] = lambda host: 0
    #: Is asked after each move, which is taken back if it says no.
    accepts: Callable[[], bool] = lambda: True
    #: Refuse a move that would make a host too busy, by measured use.
    keeps_cool: bool = False
    _shared: _Shared = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        vars(self)['_shared'] = self._shared or _Shared(self.evaluator)
        if self.is_open is None:
            excluded = self.evaluator.table.mask(self.limits.excluded_hosts)
            vars(self)['is_open'] = ~excluded

    def but(self, **terms: Any) -> 'Draft':
        """The same plan, to be continued on other terms."""
        return dataclasses.replace(self, **terms)

    def within(self, hosts: Mask) -> 'Draft':
        """The same plan, in which all other hosts take no more guests."""
        return self.but(is_open=self.is_open & hosts)

    def without(self, uuids: Iterable[str]) -> 'Draft':
        """The same plan, in which these hosts take no more guests."""
        return self.within(~self.evaluator.table.mask(uuids))

    def during(self, start: float, end: float) -> 'Draft':
        """The same plan, for work that spans this share of its progress."""
        return self.but(progress=part(self.progress, start, end))

    @contextlib.contextmanager
    def beyond_its_limit(self) -> Iterator['Draft']:
        """A trial, and a draft in which any number of moves may be made."""
        limits = dataclasses.replace(self.limits, most_moves=math.inf)
        with self.state.trial():
            yield self.but(limits=limits)

    @functools.cached_property
    def state(self) -> State:
        return self.evaluator.state

    @property
    def moves(self) -> list[Made]:
        return self._shared.moves

    @property
    def by_load(self) -> ByLoad:
        return self._shared.by_load

    @property
    def use(self) -> cpu_use.CPUUse:
        return self._shared.use

    @property
    def is_full(self) -> bool:
        return len(self.moves) >= self.limits.most_moves

    def is_closed(self, host: str) -> bool:
        return not self.is_open[self.state.positions[host]]

    def host_of(self, guest: model.Guest) -> model.Host:
        host = self.state.host_of(guest)
        assert host
        return host

    def disk_gb(self, guest: model.Guest) -> int:
        """The part of a guest's disk that is on its own host."""
        own = guest.allocations.get(self.host_of(guest).uuid, {})
        return own.get(orc.DISK_GB, 0)

    def size_mb(self, guest: model.Guest) -> int:
        """What a move copies: the guest's memory and its local disk."""
        return guest.flavor.memory_mb + 1024 * self.disk_gb(guest)

    def actions(self, guest: model.Guest) -> list[str]:
        """The ways in which a guest may move at all, the best first."""
        return [a for a, no in self._obstacles(guest).items() if not no]

    def may_move(self, guest: model.Guest) -> bool:
        """Whether the operator has left the guest to the plan."""
        limits = self.limits
        return guest.uuid not in limits.excluded_guests and (
            not limits.excluded_hosts
            or self.host_of(guest).uuid not in limits.excluded_hosts
            or self.host_of(guest).uuid in self.emptying
        )

    def must_stop(self, guest: model.Guest) -> bool:
        """Whether it is running, and can move only by being stopped."""
        return any(stops(guest, action) for action in self.actions(guest)[:1])

    def why_immovable(self, guest: model.Guest) -> Refusal | None:
        found = self._obstacles(guest)
        if not all(found.values()):
            return None
        # Nova moves a paused guest only live, and any other at least cold.
        paused = guest.vm_state == 'paused'
        return found.get(EVACUATE) or found[LIVE if paused else COLD]

    def followed(self, guest: model.Guest) -> Refusal | None:
        """A guest must stay with those that follow it, unless all leave."""
        refusal = self._shared.cautions.against_leaving(guest)
        is_emptied = refusal and self.is_closed(self.host_of(guest).uuid)
        return None if is_emptied else refusal

    def layout(self, guest: model.Guest) -> groups.Layout | None:
        """Where the other members of the guest's server group are."""
        group = self.state.groups.get(guest.group or '')
        return self.claimed_by(group).without(guest) if group else None

    def is_simple(self, guest: model.Guest) -> bool:
        """False if moves among other hosts may change whether one takes it."""
        layout = self.layout(guest)
        return not (
            guest.hints.keys() - {'group'}
            or (layout and layout.cap)
            or self.evaluator.loaded.spans_hosts
        )

    def is_bound(self, guest: model.Guest) -> bool:
        """Whether it is in an affinity group."""
        group = self.state.groups.get(guest.group or '')
        return bool(group and group.policy == 'affinity')

    def claimed_by(self, group: model.Group) -> groups.Layout:
        def find() -> groups.Layout:
            members = self.state.members_of(group.uuid)
            return groups.Layout(self.state, group, members, under_way=True)

        return self.state.remembered('layout', group.uuid, find)

    def ask(self, guest: model.Guest, action: str) -> PlacementRequest:
        return self.evaluator.ask(guest, action, named=not self.evacuating)

    def question(self, guest: model.Guest) -> PlacementRequest | None:
        """None if the guest may not move at all."""
        actions = self.actions(guest)
        return self.ask(guest, actions[-1]) if actions else None

    def objection(
        self,
        guest: model.Guest,
        layout: groups.Layout | None,
        host: model.Host,
        action: str,
    ) -> Stop | None:
        """What forbids a move, whatever the scheduler says."""
        if stop := self._objection(guest, layout, host):
            return stop
        source = self.host_of(guest)
        refusal = mobility.why_not_to(self.state, guest, source, host, action)
        return Stop(PLANNER, refusal) if refusal else None

    def judge(
        self,
        guest: model.Guest,
        hosts: Iterable[str],
        layout: groups.Layout | None = None,
    ) -> dict[str, Option | Stop]:
        """By the host's UUID, in the order given, for a guest that may move.

        :param layout: the result of ``layout``, if the caller has it.
        """
        layout, nodes = layout or self.layout(guest), self.state.nodes
        found: dict[str, Option | Stop] = dict.fromkeys(hosts, _CLOSED)
        waiting = list(found)
        for action in self.actions(guest):
            asked = []
            for uuid in waiting:
                if stop := self.objection(guest, layout, nodes[uuid], action):
                    found[uuid] = stop
                else:
                    asked.append(uuid)
            if not asked:
                continue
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

    def objects(self, guest: model.Guest, uuid: str, action: str) -> bool:
        """Whether anything but the scheduler forbids this destination."""
        layout = None if self.evacuating else self.layout(guest)
        host = self.state.nodes[uuid]
        return bool(self.objection(guest, layout, host, action))

    def option(self, guest: model.Guest, host: str) -> Option | None:
        found = self.judge(guest, [host])[host]
        return found if isinstance(found, Option) else None

    def take(self, option: Option) -> bool:
        """False if the plan is full, or if the move fails or adds a fault."""
        if self.is_full:
            return False
        state, host = self.state, option.fit.host
        mark, faults = state.mark(), self.faults_of(state.nodes[host])
        placed = option.question.place(option.fit)
        if isinstance(placed, Stop):
            return False
        if self.faults_of(state.nodes[host]) > faults or not self.accepts():
            state.undo(mark)
            return False
        self.moves.append(Made(option.action, option.question.guest, placed))
        self.state.on_undo(self.moves.pop)
        return True

    def take_first(self, options: Iterable[Option]) -> bool:
        return not self.is_full and any(map(self.take, options))

    def repeat(self, made: Made) -> bool:
        """Send the same guest to the same host, from where it is now."""
        guest = self.state.guests[made.before.uuid]
        # A guest that was stopped once may be stopped in the repetition too.
        stopped = [guest.uuid] if stops(made.before, made.action) else []
        draft = self.but(required=stopped) if stopped else self
        option = draft.option(guest, self.host_of(made.after).uuid)
        return bool(option and self.take(option))

    def replay(self, moves: Iterable[Made]) -> None:
        """Make moves again that were undone from this very state."""
        for made in moves:
            if not self.repeat(made):
                raise AssertionError(f'A move is no longer legal: {made}')

    def _obstacles(self, guest: model.Guest) -> dict[str, Refusal | None]:
        """For each way to move the guest, what forbids it."""
        limits = self.limits
        evacuate = self.evacuating or guest.host in self.dead
        actions = (EVACUATE,) if evacuate else (LIVE, COLD)
        if not self.may_move(guest):
            return dict.fromkeys(actions, Refusal('excluded'))
        found = dict(self._shared.obstacles(guest, actions))
        may_stop = limits.stopping == 'any' or (
            limits.stopping == 'required' and guest.uuid in self.required
        )
        if not (evacuate or may_stop) and stops(guest, COLD):
            found[COLD] = found[COLD] or Refusal('cold-only')
        return found

    def _option(
        self, action: str, question: PlacementRequest, fit: Fit
    ) -> Option | Stop:
        """Judge the pages, which depend on nova's choice of cells."""
        guest, host = question.guest, self.state.nodes[fit.host]
        has_huge = any(
            p.total for c in host.numa_cells for p in pages.huge_pools(c)
        )
        if self.evacuating or not (has_huge or guests.asks_for_pages(guest)):
            return Option(action, question, fit)
        with contextlib.suppress(resource_claim.Refused):
            cells, _ = question.shape.claim(fit)
            if (
                action == LIVE
                and guests.asks_for_pages(guest)
                and mobility.changes_page_size(guest, cells)
            ):
                return Stop(PLANNER, Refusal('other-page-size'))
            there = dataclasses.replace(guest, numa_cells=cells)
            if refusal := extra_constraints.against_memory(
                self.state, there, host
            ):
                return Stop(PLANNER, refusal)
        return Option(action, question, fit)

    def _objection(
        self,
        guest: model.Guest,
        layout: groups.Layout | None,
        host: model.Host,
    ) -> Stop | None:
        if self.is_closed(host.uuid) or host.name == guest.host:
            return _CLOSED
        if unjudged.on_host(self.state, guest, host):
            return _NOT_JUDGED
        # Nova would move the guest cold to such a host, where it cannot boot.
        if cpu_models.other_arch(self.host_of(guest), host):
            return Stop(PLANNER, Refusal('other-cpu', lasting=True))
        if full := extra_constraints.against_disk_pool(
            self.state, guest, host
        ):
            return Stop(PLANNER, full)
        if self.evacuating:
            return None
        dead = guest.host in self.dead
        refusal = self._shared.cautions.against(guest, layout, host, dead)
        refusal = refusal or self.followed(guest)
        if self.keeps_cool and self.use.overheats(guest, host):
            refusal = refusal or Refusal('host-busy')
        return Stop(PLANNER, refusal) if refusal else None


def stops(guest: model.Guest, action: str) -> bool:
    """Whether such a move stops a guest that is running."""
    return (
        action == COLD
        and guest.vm_state != 'stopped'
        and guest.power_state != 'shutdown'
    )
