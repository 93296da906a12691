"""Which hosts share a cell. No API says so, but row numbers show it.

Nova lists one cell after the other, each in the order of its own database.
Old microversions show each row's number, so a new cell begins wherever the
numbers start again. Both services and compute nodes are read, because either
sequence could by chance go on rising across two cells.
"""

from collections.abc import Iterable, Iterator, Sequence
import dataclasses
import math
from typing import Any

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.api import compute

# A listing with row numbers cannot be paged, since a marker would match in
# every cell, and nova makes two queries for each compute node in it. With more
# hosts than this, the services' numbers cannot rise across cells by chance.
_MOST_NODES_LISTED = 1000


def assigned(
    nova: compute.Client, hosts: Sequence[model.Host]
) -> list[model.Host]:
    """The hosts, in cells that are named ``cell1``, ``cell2`` and so on."""
    by_host = {
        service['host']: run
        for run, service in _runs(nova.numbered('services'))
        if service['binary'] == 'nova-compute'
    }
    few = len(hosts) <= _MOST_NODES_LISTED
    by_node = {
        node['hypervisor_hostname']: run
        for run, node in _runs(nova.numbered('hypervisors') if few else ())
    }
    names: dict[object, str] = {}
    return [
        dataclasses.replace(
            host,
            cell=names.setdefault(
                (by_host.get(host.name), by_node.get(host.node)),
                f'cell{len(names) + 1}',
            ),
        )
        for host in hosts
    ]


def _runs(rows: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Each row, with the count of restarts of the numbers up to it."""
    run, last = 0, -math.inf
    for row in rows:
        run += row['id'] <= last
        last = row['id']
        yield run, row
