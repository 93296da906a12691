"""Whether any host could hold a request's flavor, if it were empty.

In doubt the answer is yes: the user is then told no more than that the cloud
is full.
"""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nova import objects
import os_resource_classes as orc
import os_traits

from nova_sched_ext.policy import ownership
from nova_sched_ext.scheduler.facts.cells import Cells
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request

# In a cloud that is merely full, one of the first few hosts settles it.
_SAMPLE = 10
_MOST_INVENTORIES_READ = 10

Amounts = Mapping[str, int]


def could_hold(request: Request, offered: Iterable[Any]) -> bool:
    """:param offered: the HostStates of hosts where Placement found room."""
    if request.picks or not request.facts.queries:
        return True
    if any(_cells_could_hold(request, s.numa_topology) for s in offered):
        return True
    if _asks_for_an_absent_trait(request):
        return False
    search = _Search(request)
    return search.finds(_SAMPLE) or search.finds(None)


def _asks_for_an_absent_trait(request: Request) -> bool:
    specs = field(request.spec.flavor, 'extra_specs') or {}
    of_flavor = {key.partition(':')[2] for key in specs}
    required = {
        trait
        for _, group in request.facts.queries[0].groups()
        for trait in group.required_traits
    }
    return any(_is_absent(request, t) for t in sorted(required & of_flavor))


def _is_absent(request: Request, trait: str) -> bool:
    body = request.placement.get(f'/resource_providers?required={trait}')
    return body is not None and not body['resource_providers']


def _amounts(query: Query) -> Amounts:
    amounts = collections.Counter[str]()
    for _, group in query.groups():
        for name in ownership.HOST_CLASSES & group.resources.keys():
            amounts[name] += group.resources[name]
    return amounts


def _cells_could_hold(request: Request, topology: Any) -> bool:
    """A necessary condition only. Nova's full fit can take seconds a host."""
    guest = field(request.spec, 'numa_topology')
    if not guest:
        return True
    cells: Sequence[Any] = topology.cells if topology else ()
    return len(cells) >= len(guest.cells) and all(
        any(_cell_could_hold(cell, wanted) for cell in cells)
        for wanted in guest.cells
    )


def _cell_could_hold(cell: Any, wanted: Any) -> bool:
    # Negative sizes stand for "small", "large" and "any".
    page_kb = field(wanted, 'pagesize') or 0
    return (
        wanted.memory <= cell.memory
        and len(field(wanted, 'cpuset') or ()) <= len(cell.cpuset)
        and len(field(wanted, 'pcpuset') or ()) <= len(cell.pcpuset)
        and (
            page_kb <= 0
            or any(
                pages.size_kb == page_kb
                and pages.total * page_kb >= wanted.memory * 1024
                for pages in cell.mempages
            )
        )
    )


class _Search:
    """Rules hosts out by their records, and reads one inventory per size."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._asked = [_amounts(query) for query in request.facts.queries]
        self._sizes_read: set[tuple[Any, ...]] = set()

    def finds(self, limit: int | None) -> bool:
        """:param limit: how many of each cell's hosts to look at."""
        cells = self._request.host_manager.cells.values()
        # A cell may have been disabled so that no request waits for it.
        if any(cell.disabled for cell in cells):
            return True
        answers, down = self._request.once(Cells).ask(
            cells,
            lambda context: objects.ComputeNodeList.get_by_pagination(
                context, limit=limit
            ),
        )
        nodes = [node for answer in answers for node in answer]
        return bool(down) or not nodes or any(map(self._could_hold, nodes))

    def _could_hold(self, node: Any) -> bool:
        size: tuple[Any, ...] = (
            node.vcpus,
            node.memory_mb,
            node.local_gb,
            node.cpu_allocation_ratio,
            node.ram_allocation_ratio,
            node.disk_allocation_ratio,
        )
        if not any(self._within_totals(node, a) for a in self._asked):
            return False
        if field(self._request.spec, 'numa_topology'):
            topology = node.numa_topology and (
                objects.NUMATopology.obj_from_db_obj(node.numa_topology)
            )
            if not _cells_could_hold(self._request, topology):
                return False
            size += (sum(len(cell.pcpuset) for cell in topology.cells),)
        if size in self._sizes_read:
            # Equal hosts may reserve unequal amounts.
            capacities = self._request.once(_capacities)
            size += (capacities.get(node.uuid, node.uuid),)
        if size in self._sizes_read:
            return False
        self._sizes_read.add(size)
        if len(self._sizes_read) > _MOST_INVENTORIES_READ:
            return True
        body = self._request.placement.get(
            f'/resource_providers/{node.uuid}/inventories'
        )
        return body is None or any(
            all(self._fits(body['inventories'], a)) for a in self._asked
        )

    @staticmethod
    def _within_totals(node: Any, asked: Amounts) -> bool:
        return all(
            asked[name] <= total * max(ratio or 1, 1)
            for name, total, ratio in (
                (orc.VCPU, node.vcpus, node.cpu_allocation_ratio),
                (orc.MEMORY_MB, node.memory_mb, node.ram_allocation_ratio),
            )
        )

    def _fits(self, inventories: Any, asked: Amounts) -> Iterator[bool]:
        for name, amount in asked.items():
            most = 0
            if has := inventories.get(name):
                usable = has['total'] - has['reserved']
                most = min(has['max_unit'], usable * has['allocation_ratio'])
            yield amount <= most or (
                name == orc.DISK_GB and self._request.once(_may_share_disk)
            )


def _capacities(request: Request) -> dict[str, frozenset[tuple[str, int]]]:
    """By provider, for every host that has any memory left."""
    body = request.placement.get(
        f'/allocation_candidates?resources={orc.MEMORY_MB}:1'
    )
    return {
        uuid: frozenset(
            (name, has['capacity'])
            for name, has in summary['resources'].items()
        )
        for uuid, summary in (
            body['provider_summaries'] if body else {}
        ).items()
    }


def _may_share_disk(request: Request) -> bool:
    return not _is_absent(request, os_traits.MISC_SHARES_VIA_AGGREGATE)
