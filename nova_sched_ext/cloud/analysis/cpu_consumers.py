"""What each guest needs of a host's CPU sets when nova-compute restarts.

A guest in the midst of a move remains on both of its hosts, and an allocation
that nobody owns must still fit the inventory.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence
import dataclasses
from typing import NamedTuple

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests


class Holding(NamedTuple):
    """The CPUs of one allocation. A guest in mid-move may have two."""

    vcpu: int
    pcpu: int
    #: Whether nova's reshape would turn the VCPU into PCPU.
    converts: bool = False


@dataclasses.dataclass(frozen=True)
class Consumer:
    """A guest, or a leaked allocation, that takes CPUs of one host."""

    #: A guest's UUID, or a leaked allocation's consumer.
    uuid: str
    holdings: tuple[Holding, ...]
    pins: frozenset[int] = frozenset()
    #: The pins, and the sibling threads that ``isolate`` keeps idle.
    taken: frozenset[int] = frozenset()
    #: Whether it has vCPUs that run on the shared set.
    floats: bool = False
    #: How many of those vCPUs are bound to each NUMA node.
    cell_vcpus: Mapping[int, int] = dataclasses.field(default_factory=dict)
    moving: bool = False
    #: Whether it is an allocation that no guest on this host accounts for.
    leaked: bool = False

    def vcpus(self, reshaped: bool) -> list[int]:
        """The VCPU of each of its allocations after the restart."""
        return [
            held.vcpu
            for held in self.holdings
            if held.vcpu and not (reshaped and held.converts)
        ]

    def pcpus(self, reshaped: bool) -> int:
        return sum(
            held.pcpu + (held.vcpu if reshaped and held.converts else 0)
            for held in self.holdings
        )


def on(cloud: index.Index, host: model.Host) -> list[Consumer]:
    visitors = _visitors(cloud)
    present = {
        guest.uuid: guest
        for guest in (
            *visitors.guests.get(host.uuid, ()),
            *cloud.guests_on(host),
        )
    }
    return [
        *(_consumer(cloud, host, present[uuid]) for uuid in sorted(present)),
        *visitors.leaks.get(host.uuid, ()),
    ]


def reshapes(
    cloud: index.Index, host: model.Host, consumers: Sequence[Consumer]
) -> bool:
    """Whether nova converts allocations once there is a dedicated set."""
    return any(each.pins for each in consumers) and not cloud.inventory(
        host.uuid, orc.PCPU
    )


class _Visitors:
    """By host UUID, the consumers that hold CPUs there but run elsewhere."""

    def __init__(self, cloud: index.Index) -> None:
        self.guests = collections.defaultdict[str, list[model.Guest]](list)
        self.leaks = collections.defaultdict[str, list[Consumer]](list)
        uuid_of = {host.name: host.uuid for host in cloud.hosts}
        for guest in cloud.cloud.guests:
            places = {p for p, n in guest.allocations.items() if _has_cpus(n)}
            if move := guest.migration:
                ends = move.source_host, move.dest_host
                places.update(move.allocations)
                places.update(uuid_of[end] for end in ends if end in uuid_of)
            elif home := cloud.host_of(guest):
                places.discard(home.uuid)
            for place in places:
                self.guests[place].append(guest)
        for uuid, held in sorted(cloud.cloud.other_allocations.items()):
            for place, amounts in held.items():
                if _has_cpus(amounts):
                    leak = Consumer(uuid, (_holding(amounts),), leaked=True)
                    self.leaks[place].append(leak)


# This walks every guest, so it is done once and not for each host.
_visitors = index.cached(_Visitors)


def _has_cpus(amounts: Mapping[str, int]) -> bool:
    return orc.VCPU in amounts or orc.PCPU in amounts


def _holding(amounts: Mapping[str, int], converts: bool = False) -> Holding:
    pcpu = amounts.get(orc.PCPU, 0)
    return Holding(amounts.get(orc.VCPU, 0), pcpu, converts and not pcpu)


def _consumer(
    cloud: index.Index, host: model.Host, guest: model.Guest
) -> Consumer:
    home = cloud.host_of(guest)
    lives_here = home is not None and home.uuid == host.uuid
    shapes = [guest] if lives_here else []
    for shape in _ends(guest, host):
        if all(shape.numa_cells != other.numa_cells for other in shapes):
            shapes.append(shape)
    cell_vcpus = collections.Counter[int]()
    pins: set[int] = set()
    for cell in (cell for shape in shapes for cell in shape.numa_cells):
        cell_vcpus[cell.id] += len(cell.floating_vcpus)
        pins.update(cell.pinning.values(), cell.reserved_cpus)
    return Consumer(
        guest.uuid,
        _holdings(guest, host, lives_here),
        frozenset(pins),
        frozenset(c for s in shapes for c in guests.cpus_taken(s, host)),
        floats=any(map(guests.floating_vcpus, shapes)),
        cell_vcpus=+cell_vcpus,
        moving=guest.migration is not None,
        leaked=not (lives_here or guest.migration),
    )


def _ends(guest: model.Guest, host: model.Host) -> Iterator[model.Guest]:
    """The guest as it is at each end of its move that is on this host."""
    move = guest.migration
    if not move:
        return
    for name, cells, flavor in (
        (move.source_host, move.source_cells, move.old_flavor),
        (move.dest_host, move.dest_cells, move.new_flavor),
    ):
        if name == host.name and cells:
            yield dataclasses.replace(
                guest, numa_cells=cells, flavor=flavor or guest.flavor
            )


def _holdings(
    guest: model.Guest, host: model.Host, lives_here: bool
) -> tuple[Holding, ...]:
    # Nova's reshape turns VCPU into PCPU if the guest is pinned now, even in
    # the allocation of its old flavor. It skips mixed guests, guests that
    # have yet to arrive, and the old half of a resize on one host.
    dedicated = guests.is_pinned(guest) and not guests.floating_vcpus(guest)
    found = []
    if amounts := guest.allocations.get(host.uuid):
        found.append(_holding(amounts, dedicated and lives_here))
    move = guest.migration
    if move and (amounts := move.allocations.get(host.uuid)):
        leaves = move.dest_host not in (None, host.name)
        found.append(_holding(amounts, dedicated and leaves))
    if lives_here and not found:
        # Its allocation is lost, and needs room when it is restored.
        found.append(Holding(guests.floating_vcpus(guest), 0))
    return tuple(found)
