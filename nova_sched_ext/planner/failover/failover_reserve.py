"""Keeps the room that the loss of a host or a rack would need."""

import collections
from collections.abc import Callable, Mapping
import functools
from typing import Any

import numpy
from numpy.typing import NDArray

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import evacuating
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.failover import packing
from nova_sched_ext.planner.failover.packing import Evacuation

#: In a larger cloud the solver is too slow to judge the steps of a plan. A
#: step is then refused unless the quick search finds each evacuation.
_MOST_HOSTS_FOR_SOLVER = 24
#: A host is vital if more losses than this send guests to it. A change to it
#: would spoil all their evacuations, which are slow to find again.
_MOST_USERS = 128
#: The guests of hosts that are down already are *waiting*. Their evacuation is
#: kept like that of a loss, under this name.
_WAITING = ''

#: By the name of a loss, the hosts that may no longer suit its evacuation.
_Spoilt = collections.defaultdict[str, set[str]]


class SpareRoom:
    """A loss that is survived when this is made must be survived afterwards.

    It keeps an evacuation for each such loss. After a step of the plan, it
    finds new hosts only for the guests whose hosts the step may have spoilt.
    An undo of the State brings the old evacuations back.

    :param unit: ``host``, ``rack`` or ``none``.
    """

    def __init__(self, draft: Draft, unit: str) -> None:
        self._state = state = draft.state
        self._table, self._unit = draft.evaluator.table, unit
        self._failing = Draft(draft.evaluator, evacuating=True)
        #: The hosts that the plan powers off.
        self.off = self._table.mask(())
        #: The losses that have refused a step. They are judged first.
        self._tight: dict[str, None] = {}
        #: The evacuation of each loss, by its name.
        self._ways: dict[str, Evacuation] = {}
        #: By the UUID of a host or a server group, the losses that rely on it.
        self._users = collections.defaultdict[str, set[str]](set)
        self._user_counts = numpy.zeros(len(state.nodes), int)
        #: ``settle`` replaces this token, which cancels earlier ``_on_undo``s.
        self._undoable = object()
        #: By a host's UUID, the losses that it is a part of.
        self._parts = collections.defaultdict[str, list[str]](list)
        self._units: Mapping[str, list[model.Host]] = {}
        #: The losses of empty hosts, for which no room is kept.
        self._idle: list[str] = []
        if unit != 'none':
            self._find_first_ways(draft)
        #: The hosts' versions at which the evacuations were last right.
        self._proven = self._versions()
        #: The State's version when the tied guests were last all placed anew.
        self._proven_in_full = state.version

    @property
    def relied_on(self) -> Mask:
        """The hosts to which the evacuations send guests."""
        return self._user_counts > 0

    @property
    def vital(self) -> Mask:
        """The hosts that so many losses rely on that a plan should keep off.

        Only a large cloud has any, and they are few however large it is.
        """
        return self._user_counts > _MOST_USERS

    def settle(self) -> None:
        """Keep the present evacuations even if the steps so far are undone.

        Call it before a plan is undone and made again with small changes. The
        evacuations then nearly fit the new plan, and need few repairs.
        """
        self._undoable = object()

    def switch_off(self, hosts: Mask) -> None:
        """Set ``off``, until an undo of the State."""
        self._state.on_undo(functools.partial(setattr, self, 'off', self.off))
        self.off = hosts

    def keep(self, make_moves: Callable[[], object]) -> None:
        """Run a greedy plan, which must call ``allows`` after each step."""
        mark = self._state.mark()
        make_moves()
        if not self.holds():
            self._state.undo(mark)

    def allows(self) -> bool:
        """Whether the losses that the last steps touch are still survived."""
        versions = self._versions()
        changed = numpy.flatnonzero(versions != self._proven)
        if not self._mend(self._spoilt_by(changed)):
            return False
        self._on_undo(self._proven.put, changed, self._proven[changed])
        self._proven[changed] = versions[changed]
        return True

    def holds(self) -> bool:
        """Whether every loss that was survived still is."""
        state, loaded = self._state, self._failing.evaluator.loaded
        if not self.allows():
            return False
        # In these cases a step can matter to hosts that it does not touch.
        is_coupled = (
            state.sharing or state.disk_pools or loaded.foreign_depends_on
        )
        if is_coupled and state.version != self._proven_in_full:
            tied = {n: set[str]() for n, way in self._ways.items() if way.tied}
            if not self._mend(_Spoilt(set, tied)):
                return False
            self._proven_in_full = state.version
        return True

    def notes(self, fell_short: bool) -> list[str]:
        """:param fell_short: whether the plan does less than was hoped."""
        kept = (
            f'to survive the loss of {self._unit} {name}'
            if name != _WAITING
            else 'for the guests of the hosts that are down'
            for name in list(self._tight)[:fell_short]
        )
        return [
            f'The plan keeps enough room {purpose}. With --survive none it '
            'might do more.'
            for purpose in kept
        ] + [
            f'The loss of {self._unit} {name}, which is empty now, will '
            'strand guests, as other losses do already.'
            for name in self._idle
            if not self._find(name, with_solver=True)
        ]

    def _on_undo(self, revert: Callable[..., object], *args: object) -> None:
        token = self._undoable
        self._state.on_undo(lambda: token is self._undoable and revert(*args))

    def _versions(self) -> NDArray[Any]:
        """A host's number changes with its guests, and when it goes off."""
        versions = self._table.versions()
        return numpy.where(self.off, ~versions, versions)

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
        if found:
            self._store(_WAITING, self._waiting.way)

    def _spoilt_by(self, rows: NDArray[Any]) -> _Spoilt:
        """:param rows: the places in the table of the hosts that changed."""
        state, table, spoilt = self._state, self._table, _Spoilt(set)
        for row in rows if self._ways else ():
            uuid = table.uuids[row]
            is_plain = table.is_plain()[row] and not self.off[row]
            free = table.free()[row]
            present = state.guests_on(state.nodes[uuid])
            groups = {guest.group for guest in present if guest.group}
            for name in self._parts[uuid]:
                spoilt[name].add(uuid)
            for name in self._users[uuid]:
                needs = self._ways[name].needs.get(uuid)
                if needs is None or not is_plain or (needs > free).any():
                    spoilt[name].add(uuid)
            for group in groups:
                for name in self._users[group]:
                    if self._is_too_near(self._ways[name], group, uuid):
                        spoilt[name].add(uuid)
        return spoilt

    def _is_too_near(self, way: Evacuation, group: str, host: str) -> bool:
        """Whether the group's member on this host may spoil the evacuation.

        It may if another member is sent to this host, or if the group has
        changed since a tied member was placed.
        """
        version = self._state.versions[group]
        return any(
            way.hosts.get(member.uuid) == host
            or way.tied.get(member.uuid, version) != version
            for member in self._state.members_of(group)
        )

    def _mend(self, spoilt: _Spoilt) -> bool:
        """Find new evacuations. They are kept only if all are found."""
        mark = self._state.mark()
        # The waiting guests come first, since each loss keeps off their hosts.
        if _WAITING in spoilt:
            before = self._waiting.way
            if not self._mend_one(_WAITING, spoilt[_WAITING]):
                return False
            after = self._waiting.way
            for guest, host in after.hosts.items() - before.hosts.items():
                names = [*self._users[host], *self._parts[host]]
                # Every loss places the tied guests together with its own.
                is_new = guest in after.tied and guest not in before.tied
                for name in self._ways if is_new else names:
                    spoilt[name].add(host)
            del spoilt[_WAITING]
        for name in sorted(spoilt, key=lambda n: (n not in self._tight, n)):
            if not self._mend_one(name, spoilt[name]):
                self._state.undo(mark)
                return False
        return True

    def _mend_one(self, name: str, spoilt: set[str]) -> bool:
        with_solver = len(self._state.nodes) <= _MOST_HOSTS_FOR_SOLVER
        if name == _WAITING:
            way = self._for_the_waiting(spoilt, with_solver)
        else:
            way = self._patched(name, spoilt) or self._find(name, with_solver)
        if not way:
            self._tight[name] = None
            return False
        self._on_undo(self._store, name, self._ways[name])
        self._store(name, way)
        return True

    def _patched(self, name: str, spoilt: set[str]) -> Evacuation | None:
        """Keep what still holds, and send the other guests to other hosts."""
        old, draft = self._ways[name], self._failing.within(~self.off)
        if sum(host.uuid in spoilt for host in self._units[name]) > 1:
            # A guest may have moved within the rack, and so have a new source.
            return None
        draft, needy = self._waiting.problem(draft, self._units[name])
        leaving = {g for g in old.hosts if g in self._waiting.way.hosts}
        leaving.update(guest.uuid for guest in needy)
        gone = {old.hosts[guest] for guest in old.hosts.keys() - leaving}
        kept = old.without(spoilt | gone)
        way = packing.find(
            draft.without(kept.hosts.values()),
            [self._state.guests[g] for g in sorted(leaving - set(kept.hosts))],
            old.hosts,
        )
        return None if way.left else way.beside(kept)

    def _for_the_waiting(
        self, spoilt: set[str], with_solver: bool
    ) -> Evacuation | None:
        """Repair the waiting guests' evacuation, in up to two attempts.

        The first moves only the guests whose hosts are spoilt, and avoids the
        hosts that losses rely on, so as not to spoil their evacuations. The
        second also moves those in the way, and avoids only the vital hosts.
        """
        old, own = self._waiting.way, self._waiting.hosts
        draft = host_loss.in_service(self._failing).within(~self.off)
        for avoided, is_last in (self.relied_on, False), (self.vital, True):
            kept = old.without(spoilt)
            rest = draft.within(own | ~avoided).without(kept.hosts.values())
            guests = [
                self._state.guests[g] for g in old.hosts if g not in kept.hosts
            ]
            way = packing.find(rest, guests, old.hosts)
            if with_solver and is_last:
                way = evacuating.completed(rest, guests, way)
            if not way.left:
                return way.beside(kept)
            spoilt = spoilt.union(self._waiting.in_the_way(draft, way.left))
        return None

    def _find(self, name: str, with_solver: bool) -> Evacuation | None:
        return host_loss.evacuation(
            self._failing.within(~self.off),
            self._units[name],
            self._waiting,
            self._ways[name].hosts if name in self._ways else None,
            with_solver,
        )

    def _store(self, name: str, way: Evacuation) -> None:
        guests, old = self._state.guests, self._ways.get(name, Evacuation({}))
        for each, change in (old, set.discard), (way, set.add):
            for guest, host in each.hosts.items():
                change(self._users[host], name)
                row = self._table.position[host]
                self._user_counts[row] = len(self._users[host])
                if group := guests[guest].group:
                    change(self._users[group], name)
        self._ways[name] = way
        if name == _WAITING:
            self._waiting = host_loss.Waiting(
                self._failing, way, self._waiting.not_judged
            )
