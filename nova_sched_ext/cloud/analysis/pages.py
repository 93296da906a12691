"""The memory that huge pages leave to the guests that do not use them."""

from typing import NamedTuple

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model

#: Kernels have base pages of 4 to 64 KiB.
_LARGEST_SMALL_KB = 64


class SmallPages(NamedTuple):
    users: list[model.Guest]
    used_mb: int
    room_mb: int


def small_pages(cloud: index.Index, host: model.Host) -> SmallPages | None:
    """None for a host without huge pages, where Placement's sums are right."""
    inventory = cloud.inventory(host.uuid, orc.MEMORY_MB)
    room = _room_mb(host, inventory) if inventory else None
    if room is None:
        return None
    users = list(filter(_on_small_pages, cloud.guests_on(host)))
    return SmallPages(users, sum(g.flavor.memory_mb for g in users), room)


def _room_mb(host: model.Host, inventory: model.Inventory) -> int | None:
    pools = [
        pages
        for cell in host.numa_cells
        for pages in cell.pages
        if pages.size_kb > _LARGEST_SMALL_KB
    ]
    huge = sum(pages.size_kb * pages.total for pages in pools) // 1024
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
    return all(
        (cell.pagesize_kb or 0) <= _LARGEST_SMALL_KB
        for cell in guest.numa_cells
    )
