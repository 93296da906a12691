"""A quick search for a way to evacuate some guests.

On most hosts only sums and group counts can refuse a floating guest, so such
guests are packed by arithmetic. The filters judge the others. This settles
most losses, but if it finds no way, the solver still may.
"""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
import dataclasses
import random
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.question import Question
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import Draft

#: A guest that the filters refuse on this many hosts is left to the solver.
_MOST_REFUSALS = 32

#: Gives the row of one of the hosts that fit, from their room by class.
_Choose = Callable[[Question, Mask, NDArray[Any]], int]


@dataclasses.dataclass(frozen=True)
class Evacuation:
    """A way to place the guests of one loss."""

    #: The UUID of each guest's new host, by the guest's UUID.
    hosts: Mapping[str, str]
    #: For the hosts that take only packed guests, the room that those need,
    #: in the columns of ``HostTable.free``.
    needs: Mapping[str, NDArray[Any]] = dataclasses.field(default_factory=dict)
    #: The guests for which no host was found.
    left: Sequence[model.Guest] = ()

    def after(self, judged: Mapping[str, str]) -> 'Evacuation':
        """With more guests before its own, whose hosts the filters judged."""
        others = set(judged.values())
        needs = {u: row for u, row in self.needs.items() if u not in others}
        return Evacuation({**judged, **self.hosts}, needs, self.left)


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
        """The State ends as it began.

        :param draft: one that is evacuating, with the lost hosts closed.
        :param earlier: the hosts to try first, as in ``Evacuation.hosts``.
        """
        is_open = ~draft.evaluator.table.mask(draft.closed)
        earlier, judged, plain, left = earlier or {}, {}, [], []
        with draft.state.trial():
            for guest in sorted(leaving, key=_largest_first):
                if guest.migration or not draft.actions(guest):
                    left.append(guest)
                    continue
                question = draft.ask(guest, EVACUATE)
                if (question.certain() & is_open).any():
                    plain.append(question)
                elif to := self._place(
                    draft, question, earlier.get(guest.uuid)
                ):
                    judged[guest.uuid] = to
                else:
                    left.append(guest)
            items = [_Item(q, _takers(draft, q) & is_open) for q in plain]
            items.sort(key=lambda item: numpy.count_nonzero(item.hosts))
            tries = []
            for choose in self._anywhere(draft, earlier), _roomiest, _tightest:
                tries.append(_pack(draft, items, choose))
                if not tries[-1].left:
                    break
        best = min(tries, key=lambda way: len(way.left))
        return dataclasses.replace(best, left=[*left, *best.left]).after(
            judged
        )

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

    def _anywhere(self, draft: Draft, earlier: Mapping[str, str]) -> _Choose:
        position = draft.evaluator.table.position

        def choose(question: Question, fits: Mask, free: NDArray[Any]) -> int:
            row = position.get(earlier.get(question.guest.uuid, ''))
            if row is not None and fits[row]:
                return row
            rows = numpy.flatnonzero(fits)
            return int(rows[self._chance.randrange(len(rows))])

        return choose


def _roomiest(question: Question, fits: Mask, free: NDArray[Any]) -> int:
    """The host that takes most such guests, which keeps resources in step."""
    return int(numpy.where(fits, _copies(question, free), 0).argmax())


def _tightest(question: Question, fits: Mask, free: NDArray[Any]) -> int:
    """The host with the least room, which keeps large gaps for others."""
    return int(numpy.where(fits, _copies(question, free), numpy.inf).argmin())


def _copies(question: Question, free: NDArray[Any]) -> Any:
    needs = question.screen.needs
    return (free[needs > 0] / needs[needs > 0, None]).min(axis=0)


def _pack(draft: Draft, items: Iterable[_Item], choose: _Choose) -> Evacuation:
    table = draft.evaluator.table
    free = table.free().T.copy()
    hosts, left = {}, []
    needs: dict[str, NDArray[Any]] = {}
    taken = collections.defaultdict[str | None, list[int]](list)
    for question, allowed in items:
        guest, amounts = question.guest, question.screen.needs
        fits = allowed & (free >= amounts[:, None]).all(axis=0)
        if apart := _apart_from(draft, guest):
            fits[taken[apart]] = False
        while fits.any():
            row = choose(question, fits, free)
            if not draft.objects(guest, table.uuids[row], EVACUATE):
                free[:, row] -= amounts
                taken[apart].append(row)
                hosts[guest.uuid] = uuid = table.uuids[row]
                needs[uuid] = needs.get(uuid, 0) + amounts
                break
            fits[row] = False
        else:
            left.append(guest)
    return Evacuation(hosts, needs, left)


def _largest_first(guest: model.Guest) -> tuple[int, int]:
    return -guest.flavor.memory_mb, -guest.flavor.vcpus


def _takers(draft: Draft, question: Question) -> Mask:
    state, guest, found = draft.state, question.guest, question.certain()
    if state.disk_pools and storage.local_gb(guest):
        # The sums do not show how much of another disk pool is left.
        own = state.disk_pool_of(guest.host or '')
        found = found & question.table.where(
            ('disk pool', own),
            lambda host: state.disk_pool_of(host.name) in (None, own),
        )
    return found & question.hopeful() if guest.group else found


def _apart_from(draft: Draft, guest: model.Guest) -> str | None:
    """Its group, if no two packed members may go to one host."""
    group = draft.state.groups.get(guest.group or '')
    return group.uuid if group and group.policy == 'anti-affinity' else None
