"""``keep_room``: each host's room for larger guests, and its best fit."""

from collections.abc import Iterable, Mapping, Sequence
import math
import operator
from typing import Any

import nova.conf
import os_resource_classes as orc

from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.scheduler import sizes
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import last_room
from nova_sched_ext.scheduler.weighing.devices import Devices

_NO_INVENTORY = 0, 0
_UNLIMITED = 0, math.inf


class KeepRoom:
    def __init__(self, request: Request) -> None:
        spec = request.spec
        self._guest = sizes.of_guest(spec.flavor, field(spec, 'numa_topology'))
        # Computes read this option. Most clouds give the scheduler the same.
        options = nova.conf.CONF.compute
        self._packs_cells = options.packing_host_numa_cells_allocation_strategy
        self.larger = last_room.LargerGuests(
            self._guest, request.facts.guests_by_size(), self._packs_cells
        )
        kept = self.larger.sizes
        self._most_cells = max((size.cells for size in kept), default=0)
        self._widest = max((size.vcpus for size in kept), default=0)
        self._reads_pages = any(s.huge_pages for s in (self._guest, *kept))
        self._reads_devices = any(size.devices for size in kept)
        self._devices = request.once(Devices)
        self._effects_by_room: dict[last_room.Room, last_room.Effects] = {}

    def effects(
        self,
        host: Host,
        pools: Mapping[str, tuple[int, int]],
        takes_disk: bool,
    ) -> last_room.Effects:
        """:param pools: the host's used amount and capacity, by class.
        :param takes_disk: whether the guest would use the host's own disk.
        """
        if not self.larger.sizes:
            return ()
        floating = pools.get(orc.VCPU, _NO_INVENTORY)
        pinned = pools.get(orc.PCPU, _NO_INVENTORY)
        if self._guest.pcpus and host.legacy:
            # A legacy host counts its pinned guests as VCPU.
            pinned = floating[0], cpu.pinnable_cpus(host.cells)
            floating = _NO_INVENTORY
        memory = pools.get(orc.MEMORY_MB, _UNLIMITED)
        disk = pools[orc.DISK_GB] if takes_disk else _UNLIMITED
        vcpus, pcpus, memory_mb, disk_gb = self.larger.plenty
        if (
            memory[1] - memory[0] >= memory_mb
            and floating[1] - floating[0] >= vcpus
            and pinned[1] - pinned[0] >= pcpus
            and disk[1] - disk[0] >= disk_gb
            and host.state.vcpus_total >= self._widest
            and not self._reads_devices
            and self._cells_have_plenty(host)
        ):
            return self.larger.all_kept
        amounts = floating, pinned, memory, disk
        room = last_room.Room(
            last_room.Amounts(*[total - used for used, total in amounts]),
            last_room.Amounts(*[total for _, total in amounts]),
            host.state.vcpus_total,
            tuple(map(self._free, host.cells)) if self._most_cells else (),
            self._reads_devices and self._devices.has_free(host),
        )
        if room not in self._effects_by_room:
            self._effects_by_room[room] = self.larger.effects(room)
        return self._effects_by_room[room]

    def _cells_have_plenty(self, host: Host) -> bool:
        """Whether the NUMA nodes have room for the guest and a larger one."""
        # NUMA nodes are slow to read, so skip them if the guest uses none.
        missing = self._most_cells if self._guest.cells else 0
        plenty = self.larger.plenty_in_a_cell
        for cell in host.cells if missing else ():
            missing -= all(map(operator.ge, self._free(cell), plenty))
            if not missing:
                break
        return not missing

    def unused_share(self, host: Host, shares: Iterable[float]) -> float:
        """How much the guest would leave unused, over all resources.

        For a guest that is bound to NUMA nodes, only those nodes count.

        :param shares: how full each of the host's resources would be.
        """
        if self._guest.cells and host.cells:
            before = list(map(self._free, host.cells))
            after = last_room.cells_after(
                before, self._guest, self._packs_cells
            )
            if unused := _unused(host.cells, before, after):
                return math.hypot(*unused)
        return math.hypot(*[max(0.0, 1 - share) for share in shares])

    def _free(self, cell: Any) -> last_room.Cell:
        pages = cell.mempages if self._reads_pages else ()
        huge_kb = sum(p.free_kb for p in pages if numa_fit.is_huge(p.size_kb))
        return last_room.Cell(
            len(cell.free_pcpus), cell.avail_memory, huge_kb / 1024
        )


def _unused(
    cells: Sequence[Any],
    before: Sequence[last_room.Cell],
    after: Sequence[last_room.Cell],
) -> list[float]:
    """The shares of CPUs and memory left in the guest's NUMA nodes."""
    shares = []
    for cell, old, new in zip(cells, before, after, strict=True):
        if new.pcpus != old.pcpus:
            shares.append(new.pcpus / len(cell.pcpuset))
        if new.memory_mb != old.memory_mb:
            shares.append(new.memory_mb / cell.memory)
    return shares
