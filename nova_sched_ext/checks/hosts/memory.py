"""Guests on small pages, on hosts that set memory aside as huge ones."""

from collections.abc import Iterator

import os_resource_classes as orc

from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model

#: Kernels have base pages of 4 to 64 KiB.
_LARGEST_SMALL_KB = 64


class MemoryCheck(base.Check):
    title = 'Memory'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return (base.HOST_TOPOLOGY,)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        for host in cloud.hosts:
            inventory = cloud.inventory(host.uuid, orc.MEMORY_MB)
            room = _small_pages_mb(host, inventory) if inventory else None
            if room is None:
                continue
            users = [g for g in cloud.guests_on(host) if _on_small_pages(g)]
            used = sum(guest.flavor.memory_mb for guest in users)
            if used > room:
                yield problems.SMALL_PAGES_EXHAUSTED.at(
                    host.name,
                    f'{len(users)} guests without huge pages have {used} MB, '
                    f'and its huge pages leave them {room} MB. Placement '
                    'counts both kinds as one, so the host swaps or kills '
                    'guests.',
                    used_mb=used,
                    capacity_mb=room,
                    servers=[guest.uuid for guest in users],
                )


def _small_pages_mb(
    host: model.Host, inventory: model.Inventory
) -> int | None:
    """What guests may have of them; None if the host has no huge pages."""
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
