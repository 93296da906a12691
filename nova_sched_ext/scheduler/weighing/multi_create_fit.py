"""Whether one host could take all the guests of a multi-create."""

import collections

from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request


def holds(request: Request, host: Host, guests: int) -> bool:
    """An estimate that is good enough to rank by. No refusal rests on it."""
    offered = host.candidates
    return bool(offered) and (
        _providers_hold(request, offered, guests)
        and _cells_hold(request, host, guests)
        and _pci_pools_hold(request, host, guests)
        and all(
            rule.has_room_for(host, offered[0], guests)
            for rule in request.rules.values()
        )
    )


def _providers_hold(
    request: Request, offered: list[candidates.Candidate], guests: int
) -> bool:
    """The guests may take different devices, so every candidate counts."""
    pieces = collections.Counter(
        (name, amount) for _, name, amount in candidates.amounts(offered[0])
    )
    places = collections.Counter[tuple[str, int]]()
    for provider, name, amount in {
        piece for each in offered for piece in candidates.amounts(each)
    }:
        # A provider that we know nothing of is no objection.
        unknown = 0, amount * guests
        used, capacity = request.usage.of(provider, name) or unknown
        places[name, amount] += (capacity - used) // amount
    return all(places[piece] >= n * guests for piece, n in pieces.items())


def _cells_hold(request: Request, host: Host, guests: int) -> bool:
    """A guest's NUMA cell cannot span two of the host's."""
    topology = field(request.spec, 'numa_topology')
    if not topology:
        return True
    wanted, places = topology.cells[0], 0
    pins = len(field(wanted, 'pcpuset') or ())
    page_kb = field(wanted, 'pagesize') or 0
    for cell in host.cells:
        limits = [guests]
        if pins:
            limits += [
                len(cell.free_pcpus) // pins,
                cell.avail_memory // wanted.memory,
            ]
        if page_kb > 0:
            free_kb = sum(
                pages.free_kb
                for pages in cell.mempages
                if pages.size_kb == page_kb
            )
            limits.append(free_kb // (wanted.memory * 1024))
        places += max(0, min(limits))
    return places >= guests * len(topology.cells)


def _pci_pools_hold(request: Request, host: Host, guests: int) -> bool:
    asked, stats = field(request.spec, 'pci_requests'), host.state.pci_stats
    if not (asked and stats):
        return True
    wanted: int = sum(each.count for each in asked.requests)
    free: int = sum(pool['count'] for pool in stats.pools)
    return free >= wanted * guests
