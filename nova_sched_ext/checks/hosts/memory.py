"""Hosts that set memory aside as huge pages, and lack either kind."""

from collections.abc import Iterator

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import pages

SMALL_PAGES_EXHAUSTED = base.Problem(
    'small-pages-exhausted',
    base.FAILURE,
    'host',
    'Keep such guests off the host with an aggregate or a trait, or give '
    'their flavors hw:mem_page_size=small, which makes nova count them. '
    '"nova-sched-ext plan drain" moves those that are there.',
)
HUGE_PAGES_EXHAUSTED = base.Problem(
    'huge-pages-exhausted',
    base.WARNING,
    'host',
    'Give the host its pages back, lower reserved_huge_pages, or move guests '
    'away with "nova-sched-ext plan drain".',
)


class MemoryCheck(base.Check):
    title = 'Memory'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return (base.HOST_TOPOLOGY,)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        for host in cloud.hosts:
            yield from _small(cloud, host)
            yield from _huge(host)


def _small(cloud: index.Index, host: model.Host) -> Iterator[base.Finding]:
    small = pages.small_pages(cloud, host)
    if small and small.used_mb > small.room_mb:
        users, used, room, cell = small
        where = '' if cell is None else f' in NUMA node {cell}'
        yield SMALL_PAGES_EXHAUSTED.at(
            host.name,
            f'{len(users)} guests without huge pages have {used} MB{where}, '
            f'and its huge pages leave them {room} MB. Placement counts both '
            'kinds as one, so the host swaps or kills guests.',
            used_mb=used,
            capacity_mb=room,
            numa_cell=cell,
            servers=[guest.uuid for guest in users],
        )


def _huge(host: model.Host) -> Iterator[base.Finding]:
    for cell in host.numa_cells:
        for pool in pages.huge_pools(cell):
            room = max(pool.total - pool.reserved, 0)
            if pool.used > room:
                yield HUGE_PAGES_EXHAUSTED.at(
                    host.name,
                    f'Its guests have {pool.used} pages of {pool.size_kb} KiB '
                    f'in NUMA node {cell.id}, which has {room} for them, so '
                    'not all of them can start.',
                    numa_cell=cell.id,
                    size_kb=pool.size_kb,
                    used=pool.used,
                    capacity=room,
                )
