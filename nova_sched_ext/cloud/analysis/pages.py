"""The memory that huge pages leave to the guests that do not use them."""

import itertools
from typing import NamedTuple

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.policy import numa_fit


class SmallPages(NamedTuple):
    users: list[model.Guest]
    used_mb: int
    room_mb: int
    #: The NUMA node that runs short, if the host as a whole does not.
    cell: int | None = None


def small_pages(
    cloud: index.Index, host: model.Host, *arriving: model.Guest
) -> SmallPages | None:
    """None for a host without huge pages, where Placement's sum is right."""
    inventory = cloud.inventory(host.uuid, orc.MEMORY_MB)
    room = _room_mb(host, inventory) if inventory else None
    if not inventory or room is None:
        return None
    users = list(filter(_on_small_pages, (*cloud.guests_on(host), *arriving)))
    whole = SmallPages(users, sum(g.flavor.memory_mb for g in users), room)
    cells = (
        _of_cell(cell, users, inventory.allocation_ratio)
        for cell in host.numa_cells
    )
    places = itertools.chain([whole], cells)
    return next((p for p in places if p.used_mb > p.room_mb), whole)


def huge_pools(cell: model.HostCell) -> list[model.Pages]:
    return [pool for pool in cell.pages if numa_fit.is_huge(pool.size_kb)]


def _total_mb(pools: list[model.Pages]) -> int:
    return sum(pool.size_kb * pool.total for pool in pools) // 1024


def _of_cell(
    cell: model.HostCell, users: list[model.Guest], ratio: float
) -> SmallPages:
    """A guest with a NUMA topology cannot borrow another node's memory."""
    bound = [g for g in users if any(c.id == cell.id for c in g.numa_cells)]
    used = sum(
        c.memory_mb for g in bound for c in g.numa_cells if c.id == cell.id
    )
    huge = _total_mb(huge_pools(cell))
    room = int(max(cell.memory_mb - huge, 0) * ratio)
    return SmallPages(bound, used, room, cell.id)


def _room_mb(host: model.Host, inventory: model.Inventory) -> int | None:
    pools = [pool for cell in host.numa_cells for pool in huge_pools(cell)]
    huge = _total_mb(pools)
    if not huge:
        return None
    # reserved_host_memory_mb often covers the host's own huge pages, and
    # sometimes all of them.
    covered = sum(pages.size_kb * pages.reserved for pages in pools) // 1024
    if inventory.reserved >= huge:
        covered = huge
    small = inventory.total - huge - max(inventory.reserved - covered, 0)
    return int(max(small, 0) * inventory.allocation_ratio)


def _on_small_pages(guest: model.Guest) -> bool:
    return not any(
        numa_fit.is_huge(cell.pagesize_kb) for cell in guest.numa_cells
    )
