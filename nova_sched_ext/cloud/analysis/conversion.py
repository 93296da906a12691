"""The CPU sets that would hold a legacy host's present guests."""

from collections.abc import Sequence
import dataclasses

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests


@dataclasses.dataclass(frozen=True)
class Proposal:
    dedicated: frozenset[int]
    shared: frozenset[int]
    #: UUIDs of the guests that the sets cannot hold.
    must_move: tuple[str, ...]


def propose(cloud: index.Index, host: model.Host) -> Proposal:
    """Pinned guests keep their CPUs, since new pins would need a move."""
    usable = frozenset[int]().union(*(c.cpuset for c in host.numa_cells))
    taken: frozenset[int] = frozenset()
    floating, clashing = [], []
    for guest in cloud.guests_on(host):
        cpus = guests.cpus_taken(guest, host)
        if not cpus:
            floating.append(guest)
        elif cpus & taken or not cpus <= usable:
            clashing.append(guest.uuid)
        else:
            taken |= cpus
    if taken and not floating:
        return Proposal(usable, frozenset(), tuple(clashing))

    inventory = cloud.inventory(host.uuid, orc.VCPU)
    ratio = (inventory or _inventory_of(host)).allocation_ratio
    proposals = []
    # A core is split between the sets only if that saves a move.
    for dedicated in (guests.whole_cores(taken, host), taken):
        shared = usable - dedicated
        left_out = _left_out(floating, host, shared, ratio)
        proposals.append(Proposal(dedicated, shared, (*clashing, *left_out)))
    return min(proposals, key=lambda proposal: len(proposal.must_move))


def _inventory_of(host: model.Host) -> model.Inventory:
    return model.Inventory(
        host.vcpus, allocation_ratio=host.cpu_allocation_ratio
    )


def _left_out(
    floating: Sequence[model.Guest],
    host: model.Host,
    shared: frozenset[int],
    ratio: float,
) -> list[str]:
    """Small guests are kept first, so that the fewest must move."""
    # None stands for the whole host.
    cpus: dict[int | None, int] = {None: len(shared)}
    cpus.update((c.id, len(c.cpuset & shared)) for c in host.numa_cells)
    room = {place: count * ratio for place, count in cpus.items()}
    left_out = []
    for guest in sorted(floating, key=lambda guest: guest.flavor.vcpus):
        wanted: dict[int | None, int] = {None: guest.flavor.vcpus}
        wanted.update((c.id, len(c.floating_vcpus)) for c in guest.numa_cells)
        # No guest may overcommit against itself.
        if all(
            vcpus <= min(cpus.get(place, 0), room.get(place, 0))
            for place, vcpus in wanted.items()
        ):
            for place, vcpus in wanted.items():
                room[place] = room.get(place, 0) - vcpus
        else:
            left_out.append(guest.uuid)
    return left_out
