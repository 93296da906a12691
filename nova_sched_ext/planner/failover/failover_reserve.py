"""Keeps the room that the loss of a host or a rack would need."""

from collections.abc import Callable, Hashable, Iterator, Sequence
import itertools

from nova_sched_ext.cloud import model
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.failover.failover_bound import AmpleRoom

_LOSSES_AT_ONCE = 32


class SpareRoom:
    """A loss that is survived when this is made must be survived afterwards.

    ``survive`` judges each loss, as it does for ``capacity``. Judging them all
    after each move would take too long. So only the losses that an earlier
    attempt broke are *watched*, and all are judged at the end.

    :param unit: ``host``, ``rack`` or ``none``.
    """

    def __init__(self, draft: Draft, unit: str) -> None:
        self._draft, self._state = draft, draft.state
        self._unit = unit
        self._failing = Draft(draft.evaluator, evacuating=True)
        self._watched: list[str] = []
        self._marks: list[int] = []
        #: The states in which all losses were judged, and are survived.
        self._held: set[Hashable] = set()
        self._ample = AmpleRoom(self._failing)
        self._down = [host for host in self._state.hypervisors if not host.up]
        #: The UUIDs of the hosts that the plan powers off.
        self.off = self._failing.closed
        units = {} if unit == 'none' else host_loss.units(self._state, unit)
        self._units = {name: [h.uuid for h in units[name]] for name in units}
        lost = set(self._broken(list(units)))
        # Where other losses strand guests already, an empty host is better
        # used than kept empty so that its own loss does no harm.
        idle = [
            n
            for n in units
            if not host_loss.needing_a_host(self._state, units[n])
        ]
        self._idle = [name for name in idle if lost and name not in lost]
        lost.update(self._idle)
        self._kept = [name for name in units if name not in lost]

    def keep(self, make_moves: Callable[[], object]) -> None:
        """Run a greedy plan, which must call ``allows`` after each step."""
        # Each further attempt costs a judgement of every loss.
        for _ in range(max(1, min(8, 512 // max(1, len(self._kept))))):
            self._marks = [self._state.mark()]
            make_moves()
            steps = 1
            while len(self._marks) > 1 and not self.holds():
                del self._marks[max(1, len(self._marks) - steps) :]
                self._state.undo(self._marks[-1])
                steps *= 2
            if steps == 1:
                return

    def allows(self) -> bool:
        """Whether the watched losses are survived after the last step."""
        if not all(map(self._survives, self._watched)):
            return False
        self._marks.append(self._state.mark())
        return True

    def holds(self) -> bool:
        """Whether every loss that was survived still is."""
        key = self._state.version, frozenset(self.off)
        if key not in self._held and all(map(self._survives, self._watched)):
            name = next(self._broken(self._kept), None)
            self._watched += [name] if name else []
            self._held.update([] if name else [key])
        return key in self._held

    def notes(self, fell_short: bool) -> list[str]:
        """:param fell_short: whether the plan does less than was hoped."""
        return [
            f'The plan keeps enough room to survive the loss of {self._unit} '
            f'{name}. With --survive none it might do more.'
            for name in self._watched[:fell_short]
        ] + [
            f'The loss of {self._unit} {name}, which is empty now, will '
            'strand guests, as other losses do already.'
            for name in self._idle
            if not self._survives(name)
        ]

    def _hosts(self, name: str) -> list[model.Host]:
        return [self._state.nodes[uuid] for uuid in self._units[name]]

    def _survives(self, name: str) -> bool:
        hosts = self._hosts(name)
        return self._has_ample_room(hosts) or host_loss.survives(
            self._failing, hosts
        )

    def _broken(self, names: Sequence[str]) -> Iterator[str]:
        """Those of the losses that are not survived."""
        tight = (n for n in names if not self._has_ample_room(self._hosts(n)))
        # Judging many at once is cheaper, but the first often settles it.
        size = 1
        while some := list(itertools.islice(tight, size)):
            self._draft.progress(
                'Judging losses', names.index(some[0]), len(names)
            )
            size = min(2 * size, _LOSSES_AT_ONCE)
            found = host_loss.losses(
                self._failing, {n: self._hosts(n) for n in some}
            )
            yield from [loss.lost for loss in found if not loss.survives]

    def _has_ample_room(self, hosts: Sequence[model.Host]) -> bool:
        failing = {host.uuid: host for host in (*hosts, *self._down)}
        leaving = host_loss.needing_a_host(self._state, failing.values())
        return self._ample.holds(leaving, len(hosts))
