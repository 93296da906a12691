"""The limits of a host that are plain sums, as the solver needs them.

These sums never refuse a move. They only keep the solver from proposing moves
that the evaluator would refuse, so a sum may be too generous but never too
strict.
"""

import collections
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import pages
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import overcommit

MEMBERS_IN_RACK = 'members in a rack'
_MEMBERS_ON_HOST = 'members on a host'
SMALL_PAGES = 'memory outside huge pages'
#: How a shortage is worded: the resource, its unit, and the amount in a unit.
_WORDS = {
    orc.MEMORY_MB: ('memory', ' GiB', 1024),
    orc.DISK_GB: ('disk', ' GB', 1),
    orc.VCPU: ('shared CPUs', ' VCPU', 1),
    orc.PCPU: ('dedicated CPUs', ' PCPU', 1),
}


class Row(NamedTuple):
    #: A host's UUID, a sharing provider's, or the name of a rack.
    place: str
    resource: str
    #: A NUMA cell's ID or a server group's UUID.
    part: int | str | None = None


def held(state: State, guest: model.Guest, host: model.Host) -> dict[Row, int]:
    """What a guest takes, given its cells and allocations on that host."""
    rows = collections.Counter[Row]()
    for uuid, amounts in guest.allocations.items():
        if provider := state.providers.get(uuid):
            for name, amount in amounts.items():
                rows[Row(provider.root, name)] += amount
    for cell in guest.numa_cells:
        pins = len(cell.pinning) + len(cell.reserved_cpus)
        rows[Row(host.uuid, 'pinned CPUs', cell.id)] += pins
        rows[Row(host.uuid, 'shared CPUs', cell.id)] += len(
            cell.floating_vcpus
        )
        rows[Row(host.uuid, 'memory', cell.id)] += cell.memory_mb
        if cell.pagesize_kb:
            pool = f'pages of {cell.pagesize_kb} KiB'
            rows[Row(host.uuid, pool, cell.id)] += cell.memory_mb
    small = pages.small_pages(state, host, guest)
    if small and guest in small.users:
        rows[Row(host.uuid, SMALL_PAGES)] = guest.flavor.memory_mb
    if guest.group:
        rows[Row(host.uuid, _MEMBERS_ON_HOST, guest.group)] = 1
        for rack in sorted(map(str, state.domains_of(host.name))):
            rows[Row(rack, MEMBERS_IN_RACK, guest.group)] = 1
    return +rows


def free(state: State, host: model.Host) -> dict[Row, int]:
    """What is left on a host. It is below 0 where the host is over a limit."""
    rows, ratios = (
        collections.defaultdict[Row, int](int),
        state.ratios_of(host),
    )
    for provider in state.serving(host.uuid):
        for name, inventory in provider.inventories.items():
            left = state.free(provider.uuid, name)
            if provider.uuid != host.uuid:
                left = max(0, left)
            elif name in ratios:
                usable = inventory.total - inventory.reserved
                limit = overcommit.limit(usable, ratios[name])
                left = min(left, limit - state.usage[host.uuid, name])
            rows[Row(provider.root, name)] += left
    for cell in host.numa_cells:
        shared = int(len(cell.cpuset) * host.cpu_allocation_ratio)
        memory = int(cell.memory_mb * max(1, host.ram_allocation_ratio))
        for resource, left in (
            ('pinned CPUs', len(cell.pcpuset - cell.pinned_cpus)),
            ('shared CPUs', shared - cell.cpu_usage),
            ('memory', memory - cell.memory_usage_mb),
        ):
            rows[Row(host.uuid, resource, cell.id)] = left
        for pool in pages.huge_pools(cell):
            left = (pool.total - pool.used - pool.reserved) * pool.size_kb
            name = f'pages of {pool.size_kb} KiB'
            rows[Row(host.uuid, name, cell.id)] = left // 1024
    # If one cell is over its limit, these figures are not the whole host's.
    if (small := pages.small_pages(state, host)) and small.cell is None:
        rows[Row(host.uuid, SMALL_PAGES)] = small.room_mb - small.used_mb
    return dict(rows)


def free_for_group(
    state: State, host: model.Host, group: str, layout: groups.Layout
) -> Iterator[tuple[Row, int]]:
    """How many more members a host and its racks take."""
    if layout.host_limit:
        left = layout.host_limit - layout.per_host[host.name]
        yield Row(host.uuid, _MEMBERS_ON_HOST, group), left
    for rack in state.domains_of(host.name) if layout.cap else ():
        left = (layout.cap or 0) - layout.per_domain[rack]
        yield Row(str(rack), MEMBERS_IN_RACK, group), left


def sure_classes(state: State, hosts: Iterable[str]) -> list[str]:
    """The classes of which a guest needs as much on each of these hosts."""
    classes = [orc.MEMORY_MB] + [orc.DISK_GB] * (not state.sharing)
    # A pinned guest holds VCPU on a legacy host, and PCPU on any other.
    legacy = {cpu.is_legacy(state.nodes[uuid].numa_cells) for uuid in hosts}
    return classes + [orc.VCPU, orc.PCPU] * (True not in legacy)


def shortages(
    state: State,
    needs: Iterable[Mapping[str, int]],
    hosts: Collection[str],
    sources: Iterable[str] = (),
) -> list[str]:
    """A sentence for each resource class that these hosts have too little of.

    No plan makes up for it, since moves among the hosts free nothing.

    :param sources: the hosts on which the needs were measured.
    """
    wanted = collections.Counter[str]()
    for amounts in needs:
        wanted.update(amounts)
    unsure = set(load.CLASSES) - set(sure_classes(state, [*hosts, *sources]))
    left = collections.Counter[str]()
    for uuid in hosts:
        for row, amount in free(state, state.nodes[uuid]).items():
            left[row.resource] += max(0, amount)
    zones = zones_of(state, hosts)
    return [
        shortage(name, amount, left[name], zones)
        for name, amount in sorted(wanted.items())
        if hosts and amount > left[name] and name not in unsure
    ]


def zones_of(state: State, hosts: Iterable[str]) -> list[str]:
    return sorted({state.zone_of(state.nodes[uuid].name) for uuid in hosts})


def shortage(name: str, wanted: int, left: int, zones: Sequence[str]) -> str:
    resource, unit, size = _WORDS.get(name, (name, f' {name}', 1))

    def amount(number: int) -> str:
        return f'{number / size:,.2f}'.rstrip('0').rstrip('.') + unit

    where = f'zone{"s" * (len(zones) > 1)} {", ".join(zones)}'
    return (
        f'The hosts are {amount(wanted - left)} short of {resource}: the '
        f'guests need {amount(wanted)}, and {amount(left)} is free on the '
        f'hosts that may take them in {where}.'
    )
