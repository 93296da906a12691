"""Keeps the room that the loss of a host or a rack would need."""

from collections.abc import Callable, Hashable, Iterator, Sequence
import dataclasses
import itertools

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.planner.goals import survive
from nova_sched_ext.planner.moves import destinations
from nova_sched_ext.planner.moves.draft import Draft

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
        self._counts: dict[Hashable, tuple[int, int]] = {}
        self._counted_at: Hashable = None
        self._waiting: list[int] = []
        #: The UUIDs of the hosts that the plan powers off.
        self.off = self._failing.closed
        units = {} if unit == 'none' else survive.units(self._state, unit)
        self._units = {name: [h.uuid for h in units[name]] for name in units}
        lost = set(self._broken(list(units)))
        # Where other losses strand guests already, an empty host is better
        # used than kept empty so that its own loss does no harm.
        idle = [
            n
            for n in units
            if not survive.needing_a_host(self._state, units[n])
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
        return self._has_ample_room(hosts) or survive.survives(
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
            found = survive.losses(
                self._failing, {n: self._hosts(n) for n in some}
            )
            yield from [loss.lost for loss in found if not loss.survives]

    def _has_ample_room(self, hosts: Sequence[model.Host]) -> bool:
        """A quick yes: each guest could have a different host to itself.

        The scheduler is asked only once for all guests of a kind.
        """
        state = self._state
        if state.sharing or self._draft.evaluator.loaded.foreign_depends_on:
            return False
        if self._counted_at != (now := (state.version, len(self.off))):
            self._counted_at, self._counts = now, {}
            waiting = survive.waiting_guests(state)
            self._waiting = [
                self._hosts_taking(g, len(waiting) + 64) for g in waiting
            ]
        leaving = survive.needing_a_host(state, hosts)
        enough = len(leaving) + len(self._waiting) + len(hosts)
        counts = [self._hosts_taking(guest, enough) for guest in leaving]
        ordered = enumerate(sorted(counts + self._waiting))
        return all(count - len(hosts) > before for before, count in ordered)

    def _hosts_taking(self, guest: model.Guest, enough: int) -> int:
        """At least this many hosts would take the guest."""
        draft, taken = self._failing, 0
        if group := self._state.groups.get(guest.group or ''):
            layout = draft.claimed_by(group)
            if layout.cap or group.policy == 'affinity':
                return 0
            # Only the hosts of the other members can refuse it for its group.
            taken = len(layout.per_host)
        if guest.hints.keys() - {'group'} or guest.migration:
            return 0
        key = (
            guests.needs(guest),
            mobility.key(guest),
            guest.zone,
            draft.evaluator.loaded.minds_projects and guest.project_id,
            *destinations.pools_for(draft, guest),
        )
        count, sought = self._counts.get(key, (0, 0))
        if count == sought < enough + taken:
            alone = dataclasses.replace(guest, group=None)
            sought = 2 * (enough + taken)
            options = destinations.emptiest(draft, alone)
            count = sum(1 for _ in itertools.islice(options, sought))
            self._counts[key] = count, sought
        return count - taken
