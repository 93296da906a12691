"""Keeps the room that the loss of a host or a rack would need."""

import collections
from collections.abc import Callable, Iterable, Mapping
import functools
from typing import Any

import numpy
from numpy.typing import NDArray

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.host_table import Column
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.failover.packing import Evacuation

#: In a larger cloud the solver is too slow to judge the steps of a plan. A
#: step is then refused unless the quick search finds each evacuation.
_MOST_HOSTS_FOR_SOLVER = 24


class SpareRoom:
    """A loss that is survived when this is made must be survived afterwards.

    It keeps an evacuation for each such loss. After a step of the plan, it
    looks for new ones only where the step may have spoilt the old. An undo of
    the State brings the old ones back.

    :param unit: ``host``, ``rack`` or ``none``.
    """

    def __init__(self, draft: Draft, unit: str) -> None:
        self._state = state = draft.state
        self._table, self._unit = draft.evaluator.table, unit
        self._failing = Draft(draft.evaluator, evacuating=True)
        #: The UUIDs of the hosts that the plan powers off.
        self.off: set[str] = set()
        #: The losses that have refused a step. They are judged first.
        self._tight: dict[str, None] = {}
        self._ways: dict[str, Evacuation] = {}
        #: By a host's UUID, the losses that send guests to it.
        self._users = collections.defaultdict[str, set[str]](set)
        #: By a host's UUID, the losses that it is a part of.
        self._parts = collections.defaultdict[str, list[str]](list)
        self._units: Mapping[str, list[model.Host]] = {}
        self._idle: list[str] = []
        if unit != 'none':
            self._find_first_ways(draft)
        self._versions = Column(
            state, lambda host: state.versions[host.uuid] % 2**62, int
        )
        #: The hosts' versions at which the evacuations were last right.
        self._proven = self._versions().copy()
        self._proven_off: frozenset[str] = frozenset()
        self._proven_in_full = state.version

    def keep(self, make_moves: Callable[[], object]) -> None:
        """Run a greedy plan, which must call ``allows`` after each step."""
        mark = self._state.mark()
        make_moves()
        if not self.holds():
            self._state.undo(mark)

    def allows(self) -> bool:
        """Whether the losses that the last steps touch are still survived."""
        changed = numpy.flatnonzero(self._versions() != self._proven)
        hosts = {self._table.uuids[row] for row in changed}
        if not self._prove(
            self._spoilt_by(hosts | self.off - self._proven_off)
        ):
            return False
        undo = changed, self._proven[changed], self._proven_off
        self._state.on_undo(functools.partial(self._set_proven, *undo))
        self._set_proven(changed, self._versions()[changed], self.off)
        return True

    def holds(self) -> bool:
        """Whether every loss that was survived still is."""
        state, loaded = self._state, self._failing.evaluator.loaded
        if not self.allows():
            return False
        # In these cases a step can matter to hosts that it does not touch.
        is_coupled = state.sharing or loaded.foreign_depends_on
        if is_coupled and state.version != self._proven_in_full:
            if not self._prove(self._ways):
                return False
            self._proven_in_full = state.version
        return True

    def scarce_hosts(self) -> set[str]:
        """The destinations that the losses can least do without.

        Those are all that a loss which has refused a step uses, and those of
        guests that need more than plain room, such as pinned ones.
        """
        return {
            uuid
            for name, way in self._ways.items()
            for uuid in way.hosts.values()
            if name in self._tight or uuid not in way.needs
        }

    def notes(self, fell_short: bool) -> list[str]:
        """:param fell_short: whether the plan does less than was hoped."""
        return [
            f'The plan keeps enough room to survive the loss of {self._unit} '
            f'{name}. With --survive none it might do more.'
            for name in list(self._tight)[:fell_short]
        ] + [
            f'The loss of {self._unit} {name}, which is empty now, will '
            'strand guests, as other losses do already.'
            for name in self._idle
            if not self._find(name, with_solver=True)
        ]

    def _find_first_ways(self, draft: Draft) -> None:
        self._units = units = host_loss.units(self._state, self._unit)
        self._waiting = host_loss.waiting(self._failing)
        found = {}
        for done, name in enumerate(units):
            draft.progress('Judging losses', done, len(units))
            if way := self._find(name, with_solver=True):
                found[name] = way
        # Where other losses strand guests already, an empty host is better
        # used than kept empty so that its own loss does no harm.
        for name in list(found) if len(found) < len(units) else ():
            if not host_loss.needing_a_host(self._state, units[name]):
                self._idle.append(name)
                del found[name]
        for name, way in found.items():
            self._store(name, way)
            for host in units[name]:
                self._parts[host.uuid].append(name)

    def _spoilt_by(self, hosts: Iterable[str]) -> set[str]:
        """The losses whose evacuations may not suit these hosts any more."""
        state, table, names = self._state, self._table, set[str]()
        for uuid in hosts if self._ways else ():
            row = table.position[uuid]
            is_plain = table.is_plain()[row] and uuid not in self.off
            free = table.free()[row]
            names.update(self._parts[uuid])
            for name in self._users[uuid] - names:
                needs = self._ways[name].needs.get(uuid)
                if needs is None or not is_plain or (needs > free).any():
                    names.add(name)
            for guest in state.guests_on(state.nodes[uuid]):
                names.update(self._spoilt_by_member(guest, uuid))
        return names

    def _spoilt_by_member(self, guest: model.Guest, uuid: str) -> list[str]:
        """The losses of other members that may not go near this one."""
        state, names = self._state, []
        racks = state.domains_of(guest.host or '')
        for member in state.members_of(guest.group) if guest.group else ():
            home = state.host_of(member)
            # A member on a host that is down is a part of every loss.
            losses = self._parts[home.uuid] if home and home.up else self._ways
            for name in losses:
                way = self._ways[name]
                to = way.hosts.get(member.uuid)
                # Only a member that was not packed can have a cap by rack.
                if to == uuid or (
                    to
                    and to not in way.needs
                    and racks & state.domains_of(state.nodes[to].name)
                ):
                    names.append(name)
        return names

    def _prove(self, names: Iterable[str]) -> bool:
        """Find new evacuations. They are kept only if all are found."""
        with_solver = len(self._state.nodes) <= _MOST_HOSTS_FOR_SOLVER
        found = {}
        for name in sorted(names, key=lambda n: (n not in self._tight, n)):
            if not (way := self._find(name, with_solver)):
                self._tight[name] = None
                return False
            found[name] = way
        for name, way in found.items():
            undo = functools.partial(self._store, name, self._ways[name])
            self._state.on_undo(undo)
            self._store(name, way)
        return True

    def _find(self, name: str, with_solver: bool) -> Evacuation | None:
        earlier = self._ways.get(name)
        return host_loss.evacuation(
            self._failing.but(closed=frozenset(self.off)),
            self._units[name],
            self._waiting,
            earlier.hosts if earlier else None,
            with_solver=with_solver,
        )

    def _store(self, name: str, way: Evacuation) -> None:
        if before := self._ways.get(name):
            for uuid in before.hosts.values():
                self._users[uuid].discard(name)
        for uuid in way.hosts.values():
            self._users[uuid].add(name)
        self._ways[name] = way

    def _set_proven(
        self, rows: NDArray[Any], versions: NDArray[Any], off: Iterable[str]
    ) -> None:
        self._proven[rows] = versions
        self._proven_off = frozenset(off)
