"""Whether a guest would take a host's last room for a larger guest.

An even spread leaves every host with a little room and none with enough for a
large guest. So each host gets a *loss*: the sum of the weights of the larger
sizes that fit it now and would not fit beside this guest. The host with the
least loss is preferred. These are estimates, and no refusal rests on them.
"""

import collections
from collections.abc import Iterable, Mapping, Sequence
import enum
from typing import NamedTuple

from nova_sched_ext.scheduler.sizes import Size

#: How many larger sizes one request looks at, which bounds its work.
MOST_SIZES = 8
# Room for a size is kept on this many hosts for each running guest of that
# size, so a rare flavor costs the cloud little evenness.
_HOSTS_PER_GUEST = 2
# Keeping more than half of a host free unbalances a cloud far more.
_HOSTS_PER_GUEST_OVER_HALF = 0.5


class Amounts(NamedTuple):
    vcpus: float
    pcpus: float
    memory_mb: float
    disk_gb: float


class Cell(NamedTuple):
    """What is free in one of a host's NUMA nodes."""

    pcpus: float
    memory_mb: float
    huge_mb: float = 0


class Room(NamedTuple):
    free: Amounts
    capacity: Amounts
    #: The most vCPUs of one guest. The allocation ratio does not raise it.
    widest: float
    cells: Sequence[Cell] = ()
    has_free_device: bool = False


class Effect(enum.IntEnum):
    """What becomes of a host's room for one size if the guest goes there."""

    #: Not even the empty host would hold that size.
    TOO_SMALL = enum.auto()
    FULL_ALREADY = enum.auto()
    KEPT = enum.auto()
    #: It has room for two such guests now, and would have room for one.
    HALVED = enum.auto()
    LOST = enum.auto()
    #: It is lost, and the size takes more than half of this host.
    LOST_OVER_HALF = enum.auto()


#: The effect on each of ``LargerGuests.sizes``.
Effects = tuple[Effect, ...]
_NO_ROOM = Effect.TOO_SMALL, Effect.FULL_ALREADY


class LargerGuests:
    """The sizes that one guest should leave room for.

    :param running: how many guests of each size the cloud runs.
    :param packs_cells: whether computes fill a host's fullest NUMA node first.
    """

    def __init__(
        self, guest: Size, running: Mapping[Size, int], packs_cells: bool
    ) -> None:
        self._guest = guest
        self._running = running
        self._packs_cells = packs_cells
        cpus = sum((s.vcpus + s.pcpus) * n for s, n in running.items()) or 1
        memory = sum(s.memory_mb * n for s, n in running.items()) or 1
        # A size weighs as much as its guests' share of what the cloud runs.
        self._weights = {
            size: count
            * max((size.vcpus + size.pcpus) / cpus, size.memory_mb / memory)
            for size, count in running.items()
            if count and _is_larger(size, guest)
        }
        self.sizes = sorted(
            self._weights, key=lambda s: (self._weights[s], s), reverse=True
        )[:MOST_SIZES]
        #: The effects on a host that has ``plenty`` free.
        self.all_kept = (Effect.KEPT,) * len(self.sizes)
        #: Enough for the guest and two of any size. Most hosts have that, and
        #: need no look at each size.
        self.plenty = Amounts(
            *(
                2 * max((getattr(s, name) for s in self.sizes), default=0)
                + getattr(guest, name)
                for name in Amounts._fields
            )
        )
        parts = [_per_cell(size) for size in self.sizes if size.cells]
        own = _per_cell(guest) if guest.cells else (0, 0, 0)
        #: Enough in one NUMA node for the guest's part and that of any size.
        self.plenty_in_a_cell = Cell(
            *(
                max((part[n] for part in parts), default=0) + own[n]
                for n in range(len(own))
            )
        )

    def effects(self, room: Room) -> Effects:
        guest, free = self._guest, room.free
        left = Amounts(
            free.vcpus - guest.vcpus,
            free.pcpus - guest.pcpus,
            free.memory_mb - guest.memory_mb,
            free.disk_gb - guest.disk_gb,
        )
        cells_left = cells_after(room.cells, guest, self._packs_cells)
        return tuple(
            [_effect(size, room, left, cells_left) for size in self.sizes]
        )

    def lost(self, of_hosts: Iterable[Effects]) -> dict[Effects, list[Size]]:
        """For each distinct ``Effects``, the sizes whose loss matters.

        A loss does not matter while enough of these hosts have such room.
        """
        hosts = collections.Counter(of_hosts)
        lost: dict[Effects, list[Size]] = {effects: [] for effects in hosts}
        for position, size in enumerate(self.sizes):
            counts = collections.Counter[Effect]()
            for effects, count in hosts.items():
                counts[effects[position]] += count
            with_room = sum(n for f, n in counts.items() if f not in _NO_ROOM)
            matter = set()
            if with_room <= _HOSTS_PER_GUEST * self._running[size]:
                matter.add(Effect.LOST)
                # Some hosts suit this guest but are too small for that size.
                # So those that can hold the size keep room for two of it.
                if counts[Effect.TOO_SMALL]:
                    matter.add(Effect.HALVED)
            if with_room <= _HOSTS_PER_GUEST_OVER_HALF * self._running[size]:
                matter.add(Effect.LOST_OVER_HALF)
            for effects, found in lost.items():
                if effects[position] in matter:
                    found.append(size)
        return lost

    def loss(self, lost: Iterable[Size]) -> float:
        return sum(self._weights[size] for size in lost)

    def possible_on(self, of_hosts: Iterable[Effects]) -> set[Size]:
        """The sizes that one of these hosts would hold if it were empty."""
        return {
            size
            for effects in of_hosts
            for size, effect in zip(self.sizes, effects, strict=True)
            if effect is not Effect.TOO_SMALL
        }


def cells_after(
    cells: Sequence[Cell], guest: Size, packs_cells: bool
) -> Sequence[Cell]:
    """The NUMA nodes after the compute has placed the guest in them.

    Like nova, it goes by free CPUs and then by free memory.
    """
    if not (guest.cells and cells):
        return cells
    pcpus, memory_mb, huge_mb = _per_cell(guest)
    left, missing = list(cells), guest.cells
    order = sorted(
        range(len(cells)), key=cells.__getitem__, reverse=not packs_cells
    )
    for position in order:
        cell = cells[position]
        if missing and _cell_holds(cell, pcpus, memory_mb, huge_mb):
            missing -= 1
            left[position] = Cell(
                cell.pcpus - pcpus,
                cell.memory_mb - memory_mb,
                cell.huge_mb - huge_mb,
            )
    return left


def _is_larger(size: Size, guest: Size) -> bool:
    """Whether it needs more of any resource than the guest does."""
    return (
        size.vcpus > guest.vcpus
        or size.pcpus > guest.pcpus
        or size.memory_mb > guest.memory_mb
        or size.disk_gb > guest.disk_gb
    )


def _effect(
    size: Size, room: Room, left: Amounts, cells_left: Sequence[Cell]
) -> Effect:
    capacity = room.capacity
    if size.vcpus > room.widest or not _holds(capacity, size):
        return Effect.TOO_SMALL
    if size.devices and not room.has_free_device:
        return Effect.FULL_ALREADY
    if _holds(left, size) and _cells_hold(cells_left, size):
        halved = not _holds(left, size, 2) and _holds(room.free, size, 2)
        return Effect.HALVED if halved else Effect.KEPT
    if not (_holds(room.free, size) and _cells_hold(room.cells, size)):
        return Effect.FULL_ALREADY
    return Effect.LOST if _holds(capacity, size, 2) else Effect.LOST_OVER_HALF


def _holds(amounts: Amounts, size: Size, guests: int = 1) -> bool:
    vcpus, pcpus, memory_mb, disk_gb = amounts
    return (
        guests * size.memory_mb <= memory_mb
        and guests * size.vcpus <= vcpus
        and guests * size.pcpus <= pcpus
        and guests * size.disk_gb <= disk_gb
    )


def _cells_hold(cells: Sequence[Cell], size: Size) -> bool:
    if not size.cells:
        return True
    part = _per_cell(size)
    return sum([_cell_holds(cell, *part) for cell in cells]) >= size.cells


def _per_cell(size: Size) -> tuple[float, float, float]:
    memory_mb = size.memory_mb / size.cells
    return size.pcpus // size.cells, memory_mb, memory_mb * size.huge_pages


def _cell_holds(
    cell: Cell, pcpus: float, memory_mb: float, huge_mb: float
) -> bool:
    return (
        pcpus <= cell.pcpus
        and memory_mb <= cell.memory_mb
        and huge_mb <= cell.huge_mb
    )
