"""The CPU sets that would hold what a legacy host has now."""

from collections.abc import Iterable, Sequence
import dataclasses

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_consumers
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis.cpu_consumers import Consumer

_CPUs = frozenset[int]


@dataclasses.dataclass(frozen=True)
class Proposal:
    dedicated: _CPUs
    shared: _CPUs
    #: UUIDs of the guests that the sets cannot hold.
    must_move: tuple[str, ...]
    #: Consumers whose leaked allocations the sets cannot hold.
    must_release: tuple[str, ...]
    #: The guests with an unfinished move from or to the host.
    moving: tuple[str, ...]
    #: The CPUs in neither set, which replace ``reserved_host_cpus``.
    for_host: _CPUs
    #: Dedicated CPUs that no guest takes.
    spare_pcpus: int


def propose(cloud: index.Index, host: model.Host) -> Proposal:
    """Pinned guests keep their CPUs, since new pins would need a move."""
    everyone = cpu_consumers.on(cloud, host)
    usable = _union(cell.cpuset for cell in host.numa_cells)
    inventory = vcpu_inventory(cloud, host)
    kept = _without_clashes(everyone, usable)
    # Leaving a guest out frees its pins and so changes the sets. Repeat until
    # all the remaining guests fit.
    while True:
        reshaped = cpu_consumers.reshapes(cloud, host, kept)
        taken = _union(each.taken for each in kept)
        for_host = _for_host(host, usable, taken, inventory.reserved)
        options = []
        for dedicated in _dedicated_sets(
            host, usable - for_host, kept, reshaped
        ):
            shared = usable - for_host - dedicated
            pools = Pools(host, dedicated, shared, inventory.allocation_ratio)
            options.append((pools.left_out(kept, reshaped), dedicated, shared))
        left_out, dedicated, shared = min(options, key=lambda o: len(o[0]))
        if not left_out:
            break
        kept = [each for each in kept if each not in left_out]
    held = {each.uuid for each in kept}
    gone = [each for each in everyone if each.uuid not in held]
    return Proposal(
        dedicated,
        shared,
        must_move=tuple(each.uuid for each in gone if not each.leaked),
        must_release=tuple(each.uuid for each in gone if each.leaked),
        moving=tuple(each.uuid for each in everyone if each.moving),
        for_host=for_host,
        spare_pcpus=len(dedicated - taken),
    )


def vcpu_inventory(cloud: index.Index, host: model.Host) -> model.Inventory:
    return cloud.inventory(host.uuid, orc.VCPU) or model.Inventory(
        host.vcpus, allocation_ratio=host.cpu_allocation_ratio
    )


@dataclasses.dataclass(frozen=True)
class Pools:
    """A host's PCPU and VCPU with a pair of CPU sets."""

    host: model.Host
    dedicated: _CPUs
    shared: _CPUs
    ratio: float

    def left_out(
        self, present: Sequence[Consumer], reshaped: bool
    ) -> list[Consumer]:
        """The consumers that do not fit. The smallest get room first."""
        # By NUMA node; None stands for the whole host.
        cpus: dict[int | None, int] = {None: len(self.shared)}
        elsewhere = self.shared - _union(
            cell.cpuset | cell.pcpuset for cell in self.host.numa_cells
        )
        # A CPU that the host does not report yet may be in any NUMA node.
        for cell in self.host.numa_cells:
            known = (cell.cpuset | cell.pcpuset) & self.shared
            cpus[cell.id] = len(known | elsewhere)
        room = {place: count * self.ratio for place, count in cpus.items()}
        pcpus = len(self.dedicated)
        left_out = []
        for each in sorted(
            present, key=lambda s: (_rank(s), sum(s.vcpus(reshaped)))
        ):
            vcpus = each.vcpus(reshaped)
            wanted: dict[int | None, int] = {None: sum(vcpus)}
            wanted.update(each.cell_vcpus.items())
            # Whatever the ratio, a guest needs a CPU for each of its vCPUs.
            largest = {**wanted, None: max(vcpus, default=int(each.floats))}
            if each.pcpus(reshaped) <= pcpus and all(
                largest[place] <= cpus.get(place, 0)
                and amount <= room.get(place, 0)
                for place, amount in wanted.items()
            ):
                pcpus -= each.pcpus(reshaped)
                for place, amount in wanted.items():
                    room[place] -= amount
            else:
                left_out.append(each)
        return left_out


def _rank(each: Consumer) -> int:
    """Guests in mid-move get room first, and leaked allocations last."""
    return each.leaked - each.moving


def _union(sets: Iterable[_CPUs]) -> _CPUs:
    return _CPUs().union(*sets)


def _without_clashes(
    present: Sequence[Consumer], usable: _CPUs
) -> list[Consumer]:
    kept = []
    for each in sorted(present, key=_rank):
        if each.taken <= usable:
            usable -= each.taken
            kept.append(each)
    return kept


def _by_core(host: model.Host, cpus: _CPUs) -> list[int]:
    """Lowest core first, with sibling threads side by side."""
    first = {
        cpu: min(core)
        for cell in host.numa_cells
        for core in cell.siblings
        for cpu in core
    }
    return sorted(cpus, key=lambda cpu: (first.get(cpu, cpu), cpu))


def _for_host(
    host: model.Host, usable: _CPUs, taken: _CPUs, reserved: int
) -> _CPUs:
    if not reserved:
        return _CPUs()
    beside_pins = guests.whole_cores(taken, host)
    free = sorted(_by_core(host, usable - taken), key=beside_pins.__contains__)
    return _CPUs(free[: min(reserved, len(usable) - 1)])


def _dedicated_sets(
    host: model.Host, cpus: _CPUs, kept: Sequence[Consumer], reshaped: bool
) -> list[_CPUs]:
    """The possible dedicated sets, with those of whole cores first."""
    taken = _union(each.taken for each in kept)
    if taken and not any(s.floats or s.vcpus(reshaped) for s in kept):
        return [cpus]
    # A guest that was resized to a pinned flavor elsewhere holds PCPU
    # here, though it has no pinned CPU on this host.
    short = sum(each.pcpus(reshaped) for each in kept) - len(taken)
    if short > 0:
        taken |= _CPUs(_by_core(host, cpus - taken)[:short])
    return [guests.whole_cores(taken, host) & cpus, taken]
