import collections

from nova_sched_ext.policy import numa_fit
from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import numa
from nova_sched_ext.scheduler.facts.base import PLACEMENT
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.spread import Group
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.scheduler.weighing.devices import Devices
from nova_sched_ext.weights import base

_APART = ('anti-affinity', 'soft-anti-affinity')
# Hard affinity needs the weigher too. Nova's filter misses members that are
# still building, and load alone would send the next member to another host.
_TOGETHER = ('affinity', 'soft-affinity')


class GroupSpreadWeigher(base.RankWeigher):
    """Spread a group over hosts and racks, or gather it on one host."""

    multiplier_name = 'group_spread_weight_multiplier'

    def score(self, request: Request, hosts: list[Host]) -> list[float] | None:
        policy = field(request.spec, 'instance_group', 'policy')
        if policy not in _APART + _TOGETHER:
            return None
        group = request.once(Group)
        if PLACEMENT in group.members.unreadable:
            return None
        tally = group.tally(inflight.members(request, group.members.read_at))
        devices = request.once(Devices)
        guests = len(request.guests) or field(request.spec, 'num_instances')
        # The host of a group's first member must take all the others too.
        is_first = bool(guests) and guests > 1 and not tally.per_host

        def key(host: Host) -> tuple[int, ...]:
            may_fail = host.contested or devices.would_fail(host)
            if policy in _APART:
                return may_fail, *tally.crowding(host.name)
            too_small = is_first and not _holds_all(request, host, guests)
            return may_fail, -tally.per_host[host.name], too_small

        return ranking.scores(list(map(key, hosts)))


def _holds_all(request: Request, host: Host, guests: int) -> bool:
    """Estimates whether a host could take all the guests of a multi-create."""
    offered = host.candidates
    return bool(offered) and (
        _providers_hold(request, offered, guests)
        and _numa_nodes_hold(request, host, guests)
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
        # A provider whose usage is not known is assumed to have room.
        unknown = 0, amount * guests
        used, capacity = request.usage.of(provider, name) or unknown
        places[name, amount] += (capacity - used) // amount
    return all(places[piece] >= n * guests for piece, n in pieces.items())


def _numa_nodes_hold(request: Request, host: Host, guests: int) -> bool:
    topology = field(request.spec, 'numa_topology')
    if not topology:
        return True
    asked, state = numa.guest_cells(topology), host.state
    ratios = numa_fit.Ratios(
        state.cpu_allocation_ratio, state.ram_allocation_ratio
    )
    rooms = [numa_fit.cell_room(asked[-1], c, ratios) for c in host.cells]
    # No two NUMA nodes of one guest share a node of the host.
    places = (guests if n is None else min(n, guests) for n in rooms)
    return sum(places) >= guests * len(asked)


def _pci_pools_hold(request: Request, host: Host, guests: int) -> bool:
    asked, stats = field(request.spec, 'pci_requests'), host.state.pci_stats
    if not (asked and stats):
        return True
    wanted: int = sum(each.count for each in asked.requests)
    free: int = sum(pool['count'] for pool in stats.pools)
    return free >= wanted * guests
