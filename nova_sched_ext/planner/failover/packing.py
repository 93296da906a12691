"""A quick search for a way to evacuate some guests.

On most hosts only sums and group counts can refuse a floating guest, so such
guests are packed by arithmetic. The filters judge the others. This settles
most losses, but if it finds no way, the solver still may.
"""

import collections
from collections.abc import Iterable, Mapping, Sequence
import dataclasses
import random
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.question import Question
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import Draft

#: A guest that the filters refuse on this many hosts is left to the solver.
_MOST_REFUSALS = 32


@dataclasses.dataclass(frozen=True)
class Evacuation:
    """A way to place the guests of one loss."""

    #: The UUID of each guest's new host, by the guest's UUID.
    hosts: Mapping[str, str]
    #: For the hosts that take only packed guests, the room that those need,
    #: in the columns of ``HostTable.free``.
    needs: Mapping[str, NDArray[Any]] = dataclasses.field(default_factory=dict)

    def after(self, judged: Mapping[str, str]) -> 'Evacuation':
        """With more guests before its own, whose hosts the filters judged."""
        others = set(judged.values())
        needs = {u: row for u, row in self.needs.items() if u not in others}
        return Evacuation({**judged, **self.hosts}, needs)


class Stuck(Exception):
    """The search found no host for this guest."""

    def __init__(self, guest: model.Guest) -> None:
        self.guest = guest


class _Item(NamedTuple):
    question: Question
    #: The hosts that take the guest as long as they have room.
    hosts: Mask


class Packing:
    def __init__(self) -> None:
        # Choosing by chance spreads the losses over the hosts, so that a
        # change to one host spoils few evacuations.
        self._chance = random.Random(0)

    def find(
        self,
        draft: Draft,
        leaving: Sequence[model.Guest],
        earlier: Mapping[str, str] | None = None,
    ) -> Evacuation:
        """Raises Stuck. The State ends as it began.

        :param draft: one that is evacuating, with the lost hosts closed.
        :param earlier: the hosts to try first, as in ``Evacuation.hosts``.
        """
        for guest in leaving:
            if guest.migration or not draft.actions(guest):
                raise Stuck(guest)
        is_open = ~draft.evaluator.table.mask(draft.closed)
        by_size = sorted(
            leaving, key=lambda g: (-g.flavor.memory_mb, -g.flavor.vcpus)
        )
        earlier, judged, plain = earlier or {}, {}, []
        with draft.state.trial():
            for question in (draft.ask(guest, EVACUATE) for guest in by_size):
                uuid = question.guest.uuid
                if (question.certain() & is_open).any():
                    plain.append(question)
                elif host := self._place(draft, question, earlier.get(uuid)):
                    judged[uuid] = host
                else:
                    raise Stuck(question.guest)
            items = [_Item(q, _takers(q) & is_open) for q in plain]
            items.sort(key=lambda item: numpy.count_nonzero(item.hosts))
            try:
                packed = self._pack(draft, items, earlier)
            except Stuck:
                packed = self._pack(draft, items, None)
        return packed.after(judged)

    def _place(
        self, draft: Draft, question: Question, first: str | None
    ) -> str | None:
        """Move one guest in the State. Returns the UUID of its host."""
        hosts = draft.evaluator.table.listed(question.hopeful())
        hosts = [uuid for uuid in hosts if uuid not in draft.closed]
        tried = self._chance.sample(hosts, min(len(hosts), _MOST_REFUSALS))
        for uuid in [first, *tried] if first in hosts else tried:
            option = draft.option(question.guest, uuid or '')
            if option and draft.take(option):
                return uuid
        return None

    def _pack(
        self,
        draft: Draft,
        items: Iterable[_Item],
        earlier: Mapping[str, str] | None,
    ) -> Evacuation:
        """:param earlier: None to put each guest where most like it fit."""
        table = draft.evaluator.table
        free = table.free().T.copy()
        hosts: dict[str, str] = {}
        needs: dict[str, NDArray[Any]] = {}
        taken = collections.defaultdict[str | None, list[int]](list)
        for question, allowed in items:
            guest, amounts = question.guest, question.screen.needs
            fits = allowed & (free >= amounts[:, None]).all(axis=0)
            if apart := _apart_from(draft, guest):
                fits[taken[apart]] = False
            while True:
                if not len(rows := numpy.flatnonzero(fits)):
                    raise Stuck(guest)
                if earlier is None:
                    asked = amounts > 0
                    copies = free[asked][:, rows] / amounts[asked, None]
                    row = rows[copies.min(axis=0).argmax()]
                else:
                    row = table.position.get(earlier.get(guest.uuid, ''))
                    if row is None or not fits[row]:
                        row = rows[self._chance.randrange(len(rows))]
                if not draft.objects(guest, table.uuids[row], EVACUATE):
                    break
                fits[row] = False
            free[:, row] -= amounts
            taken[apart].append(row)
            hosts[guest.uuid] = uuid = table.uuids[row]
            needs[uuid] = needs.get(uuid, 0) + amounts
        return Evacuation(hosts, needs)


def _takers(question: Question) -> Mask:
    found = question.certain()
    return found & question.hopeful() if question.guest.group else found


def _apart_from(draft: Draft, guest: model.Guest) -> str | None:
    """Its group, if no two packed members may go to one host."""
    group = draft.state.groups.get(guest.group or '')
    return group.uuid if group and group.policy == 'anti-affinity' else None
