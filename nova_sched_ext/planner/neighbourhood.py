"""The guests and hosts of one neighbourhood, in the terms of the solver.

Guests that the scheduler treats alike form a *kind*, and are counted instead
of named. A *slot* is one way for a kind to sit on a host, such as on its first
NUMA cell. A plan takes guests out of some slots and puts them into others.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
import dataclasses
import itertools
import math

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.model import Depends
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner import draft as drafts
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option

_MOST_CELL_CHOICES = 8


@dataclasses.dataclass(eq=False)
class Kind:
    guests: list[model.Guest]
    #: Whether the goal requires these guests to move.
    required: bool = False
    #: Whether it stands for new guests, which boot once the moves are made.
    boots: bool = False
    slots: list['Slot'] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Slot:
    kind: Kind
    host: str
    #: What one guest takes there.
    takes: Mapping[capacity_constraints.Row, int]
    #: The UUIDs of the guests that are there now.
    guests: list[str] = dataclasses.field(default_factory=list)
    #: Whether guests may arrive, whether that stops them, and what speaks
    #: against it.
    is_open: bool = False
    stops: bool = False
    dislike: float = 0

    @property
    def cells(self) -> set[int]:
        return {row.part for row in self.takes if isinstance(row.part, int)}


def kind_of(draft: Draft, guest: model.Guest) -> Hashable:
    """Equal for guests that may go to the same hosts. None if it must stay."""
    if not (actions := draft.actions(guest)):
        return None
    state, source = draft.state, draft.host_of(guest)
    # Another package's rule may tell any two guests apart.
    unique = guest.uuid in state.hinted or (
        Depends.GUEST in draft.evaluator.loaded.foreign_depends_on
    )
    return (
        guests.needs(guest),
        (guest.zone, guest.group, frozenset(guest.hints.items())),
        (mobility.key(guest), draft.size_mb(guest), *actions),
        guest.uuid in draft.required,
        tuple(cell.pagesize_kb for cell in guest.numa_cells),
        draft.evaluator.project_key(guest),
        unique and guest.uuid,
        # Where a guest may go also depends on where it comes from.
        (state.zone_of(source.name), source.cell, cpu_models.of(source)),
        (source.hypervisor_type, source.hypervisor_version),
    )


class Neighbourhood:
    """The evaluator says which slots are open, on hosts that it has emptied.

    :param hosts: the UUIDs of the hosts that may take guests.
    :param movers: the guests that may move.
    :param boot: a new guest, for a goal that makes room.
    :param allows: whether the goal lets a guest go to a host.
    """

    def __init__(
        self,
        draft: Draft,
        hosts: Sequence[str],
        movers: Sequence[model.Guest],
        boot: model.Guest | None,
        allows: Callable[[model.Guest, str], bool],
    ) -> None:
        self.draft, self.hosts, state = draft, hosts, draft.state
        #: Whether it leaves out no move that a plan could make on its hosts.
        #: Another package's rule may accept what an emptied host refuses.
        self.is_exact = not (
            draft.evaluator.loaded.foreign_depends_on
            or (draft.keeps_cool and draft.use)
        )
        self.kinds = self._kinds(movers)
        self._slots: dict[Hashable, Slot] = {}
        for kind in self.kinds:
            for guest in kind.guests:
                self._slot(kind, guest).guests.append(guest.uuid)
        self.free: dict[capacity_constraints.Row, int] = {}
        layouts = {
            group.uuid: draft.claimed_by(group)
            for kind in self.kinds
            if (group := state.groups.get(kind.guests[0].group or ''))
        }
        for uuid in dict.fromkeys([*hosts, *(s.host for s in self.slots)]):
            host = state.nodes[uuid]
            self.free |= capacity_constraints.free(state, host)
            for group_uuid, layout in layouts.items():
                self.free.update(
                    capacity_constraints.free_for_group(
                        state, host, group_uuid, layout
                    )
                )
        if draft.evacuating:
            # Only a plan spares the small pages. Nova's scheduler does not.
            self.free = {
                row: left
                for row, left in self.free.items()
                if row.resource != capacity_constraints.SMALL_PAGES
            }
        self._open(boot, allows)

    @property
    def slots(self) -> list[Slot]:
        return list(self._slots.values())

    def _kinds(self, movers: Sequence[model.Guest]) -> list[Kind]:
        found: dict[Hashable, Kind] = {}
        for guest in movers:
            key = kind_of(self.draft, guest)
            if key and not self._is_tied(guest):
                required = guest.uuid in self.draft.required
                found.setdefault(key, Kind([], required)).guests.append(guest)
        return sorted(
            found.values(), key=lambda k: (not k.required, -len(k.guests))
        )

    def _slot(self, kind: Kind, guest: model.Guest) -> Slot:
        host = self.draft.host_of(guest)
        takes = capacity_constraints.held(self.draft.state, guest, host)
        key = kind, host.uuid, frozenset(takes.items())
        if key not in self._slots:
            self._slots[key] = Slot(kind, host.uuid, takes)
            kind.slots.append(self._slots[key])
        return self._slots[key]

    def _open(
        self,
        boot: model.Guest | None,
        allows: Callable[[model.Guest, str], bool],
    ) -> None:
        draft, state = self.draft, self.draft.state
        # The goal and the guest's group judge the hosts as they are now.
        liked = {kind: self._liked(kind, allows) for kind in self.kinds}
        moving = {g.uuid for kind in self.kinds for g in kind.guests}
        with state.trial():
            for guest in (g for kind in self.kinds for g in kind.guests):
                state.remove(guest.uuid)
            for kind, dislikes in liked.items():
                for option in self._options(kind, list(dislikes), moving):
                    for slot in self._slots_of(kind, option):
                        slot.is_open = True
                        slot.stops = drafts.stops(
                            kind.guests[0], option.action
                        )
                        slot.dislike = dislikes[slot.host]
            if boot:
                self.kinds.append(kind := Kind([boot], boots=True))
                question = draft.evaluator.ask(boot)
                for fit in question.verdicts(self.hosts).values():
                    if isinstance(fit, Fit):
                        option = Option('boot', question, fit)
                        for slot in self._slots_of(kind, option):
                            slot.is_open = True

    def _liked(
        self, kind: Kind, allows: Callable[[model.Guest, str], bool]
    ) -> dict[str, float]:
        """How much speaks against each host that the goal allows."""
        draft, guest = self.draft, kind.guests[0]
        question = draft.ask(guest, draft.actions(guest)[-1])
        position = draft.evaluator.table.position
        grave, slight = destinations.dislike(draft, guest, draft.layout(guest))
        # A host's load, from 0 to 1, decides between those equally disliked.
        loads = draft.by_load.loads_with(question.screen.needs).clip(0, 100)
        if load.packs(draft.state, draft.host_of(guest)):
            loads = 100 - loads
        against = 8 * sum((*grave, *slight), 0 * loads) + loads / 100
        hosts = [u for u in self.hosts if question.screen.suited[position[u]]]
        least = min((against[position[u]] for u in hosts), default=0)
        liked = {
            uuid: against[position[uuid]] - least
            for uuid in hosts
            if any(allows(each, uuid) for each in kind.guests)
        }
        self.is_exact &= len(liked) == len(hosts)
        return liked

    def _is_tied(self, guest: model.Guest) -> bool:
        """Whether it could move only if other guests came along."""
        if self.draft.is_bound(guest):
            members = self.draft.state.members_of(guest.group or '')
            # Members that are apart may join each other, which is left out.
            self.is_exact &= len({member.host for member in members}) == 1
            return len(members) > 1
        is_followed = bool(self.draft.followed(guest))
        self.is_exact &= not is_followed
        return is_followed

    def _options(
        self, kind: Kind, hosts: list[str], moving: set[str]
    ) -> Iterator[Option]:
        draft, state = self.draft, self.draft.state
        first = kind.guests[0]
        # The first guest cannot be judged for the host that it is on.
        home = draft.host_of(first).uuid
        other = next((g for g in kind.guests if g.host != first.host), None)
        for guest, asked in (first, hosts), (other, {home} & set(hosts)):
            if not guest:
                continue
            # The program keeps a guest with those that it must follow.
            if moving.intersection(guest.hints.get('same_host', ())):
                hints = {**guest.hints, 'same_host': ()}
                guest = dataclasses.replace(guest, hints=hints)
            with state.trial():
                state.place(guest)
                verdicts = draft.judge(guest, asked).values()
            yield from (v for v in verdicts if isinstance(v, Option))

    def _slots_of(self, kind: Kind, option: Option) -> Iterator[Slot]:
        """One for each choice of NUMA cells that nova might make."""
        host = self.draft.state.nodes[option.fit.host]
        try:
            cells, _ = option.question.shape.claim(option.fit)
        except resource_claim.Refused:
            return
        shares = option.fit.candidate['allocations']
        ids = [cell.id for cell in host.numa_cells]
        choices = list(itertools.combinations(ids, len(cells))) or [()]
        if math.comb(len(ids), len(cells)) > _MOST_CELL_CHOICES:
            choices = [()]
        for choice in choices:
            there = dataclasses.replace(
                kind.guests[0],
                host=host.name,
                node=host.node,
                numa_cells=tuple(
                    dataclasses.replace(cell, id=number)
                    for cell, number in zip(cells, choice, strict=False)
                ),
                allocations={u: s['resources'] for u, s in shares.items()},
            )
            yield self._slot(kind, there)
