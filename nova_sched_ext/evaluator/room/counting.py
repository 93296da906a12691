"""Fills hosts with guests until the scheduler refuses one."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy
import os_resource_classes as orc

from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator import verdicts
from nova_sched_ext.evaluator.placement_request import PlacementRequest
from nova_sched_ext.evaluator.room.bulk_placement import Batch
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import Refusal

# Hosts are judged in batches: each request has a fixed cost, but one for all
# hosts would hold too many of nova's objects in memory.
_HOSTS_AT_ONCE = 250
_POOL_FULL = Stop('claim', Refusal('provider-full', {'resource': orc.DISK_GB}))


class Room(NamedTuple):
    guests: int
    #: What refuses the next one.
    stop: Stop


def count(question: PlacementRequest, hosts: Iterable[str]) -> dict[str, Room]:
    """By compute node UUID, for a guest without a server group."""
    loaded = question.shape.loaded
    state, hosts = loaded.state, list(hosts)
    rooms = _by_sums(question, hosts)
    apart: list[str] = []
    coupled: list[str] = []
    for uuid in (uuid for uuid in hosts if uuid not in rooms):
        shares = len(state.serving(uuid)) > len(state.trees.get(uuid, ()))
        (coupled if shares or loaded.spans_hosts else apart).append(uuid)
    for start in range(0, len(apart), _HOSTS_AT_ONCE):
        with state.trial():
            rooms.update(
                _fill(question, apart[start : start + _HOSTS_AT_ONCE])
            )
    # A guest on one of these hosts takes room from the others, for example in
    # a shared disk pool. Hosts with no disk of their own are filled first.
    coupled.sort(key=lambda uuid: bool(state.inventory(uuid, orc.DISK_GB)))
    with state.trial():
        for uuid in coupled:
            rooms.update(_fill(question, [uuid]))
    _limit_by_disk_pools(question, rooms)
    return rooms


def _by_sums(
    question: PlacementRequest, hosts: Sequence[str]
) -> dict[str, Room]:
    """The room on those of the hosts where only sums can refuse the guest.

    Of the hosts that run out of the same resources, one is really filled, so
    that the scheduler names the cause. The figures in the refusal are those
    of that one host.
    """
    state, table = question.shape.loaded.state, question.table
    rows = numpy.flatnonzero(question.certain() & table.mask(hosts))
    needs = question.screen.needs
    columns = numpy.flatnonzero(needs)
    if not len(rows) or not len(columns):
        return {}
    room_by_class = table.free()[rows][:, columns] // needs[columns]
    amounts = [(table.classes[c], int(needs[c])) for c in columns]
    stops: dict[Hashable, Stop] = {}
    rooms = {}
    for row, each in zip(rows.tolist(), room_by_class.tolist(), strict=True):
        uuid, guests = table.uuids[row], min(each)
        # An aggregate's ratio may end a resource before Placement does.
        causes = tuple(
            room == guests and 1 + (state.free(uuid, name) // amount > room)
            for room, (name, amount) in zip(each, amounts, strict=True)
        )
        if causes not in stops:
            with state.trial():
                stops[causes] = _fill(question, [uuid])[uuid].stop
        rooms[uuid] = Room(guests, stops[causes])
    return rooms


def _limit_by_disk_pools(
    question: PlacementRequest, rooms: dict[str, Room]
) -> None:
    """Each host of such a pool reports all of it to Placement as its own."""
    state = question.shape.loaded.state
    disk_gb = storage.local_gb(question.guest)
    for pool, hosts in state.disk_pools.items() if disk_gb else ():
        left = max(0, storage.free_gb(state, pool)) // disk_gb
        there = [h.uuid for h in hosts if h.uuid in rooms]
        if sum(rooms[uuid].guests for uuid in there) <= left:
            continue
        for uuid in there:
            if rooms[uuid].guests or not rooms[uuid].stop.lasting:
                rooms[uuid] = Room(min(left, rooms[uuid].guests), _POOL_FULL)
                left -= rooms[uuid].guests


def _fill(question: PlacementRequest, hosts: Sequence[str]) -> dict[str, Room]:
    placed, rooms = dict.fromkeys(hosts, 0), {}
    while hosts:
        batches = []
        for uuid, verdict in question.judge(hosts).items():
            if isinstance(verdict, Fit):
                try:
                    batches.append(Batch(question, verdict))
                    continue
                except resource_claim.Refused as refused:
                    verdict = verdicts.claim_refused(refused)
            rooms[uuid] = Room(placed[uuid], verdict)
        for batch, accepted in _accepted(question, batches).items():
            batch.place(accepted)
            placed[batch.fit.host] += accepted
        hosts = [batch.fit.host for batch in batches]
    return rooms


def _accepted(
    question: PlacementRequest, batches: Sequence[Batch]
) -> dict[Batch, int]:
    """How many of each batch the filters take, by bisection.

    A host that takes the last of N guests is trusted to take the others.
    """
    state = question.shape.loaded.state
    least = dict.fromkeys(batches, 1)
    most = {batch: batch.likely for batch in batches}
    guesses = {batch: n for batch, n in most.items() if n > 1}
    while guesses:
        with state.trial():
            for batch, guess in guesses.items():
                batch.place(guess - 1)
            answers = question.judge([batch.fit.host for batch in guesses])
        for batch, guess in guesses.items():
            answer = answers[batch.fit.host]
            if isinstance(answer, Fit) and (
                answer.candidate == batch.fit.candidate
            ):
                least[batch] = guess
            else:
                most[batch] = guess - 1
        guesses = {
            batch: (least[batch] + most[batch] + 1) // 2
            for batch in guesses
            if least[batch] < most[batch]
        }
    return least
