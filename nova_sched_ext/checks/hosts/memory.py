"""Guests on small pages, on hosts that set memory aside as huge ones."""

from collections.abc import Iterator

from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud.analysis import pages


class MemoryCheck(base.Check):
    title = 'Memory'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return (base.HOST_TOPOLOGY,)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        for host in cloud.hosts:
            small = pages.small_pages(cloud, host)
            if small and small.used_mb > small.room_mb:
                users, used, room = small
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
