"""The CPU sets that would hold what a legacy host has now."""

from collections.abc import Iterable, Sequence
import dataclasses

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_consumers
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis.cpu_consumers import Stay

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
    #: In neither set. They stand in for ``reserved_host_cpus``.
    for_host: _CPUs
    #: Dedicated CPUs that no guest takes.
    spare_pcpus: int


def propose(cloud: index.Index, host: model.Host) -> Proposal:
    """Pinned guests keep their CPUs, since new pins would need a move."""
    everyone = cpu_consumers.on(cloud, host)
    usable = _union(cell.cpuset for cell in host.numa_cells)
    inventory = vcpu_inventory(cloud, host)
    kept = _without_clashes(everyone, usable)
    # Who is left out changes what the rest need, so go on until all fit.
    while True:
        reshaped = cpu_consumers.reshapes(cloud, host, kept)
        taken = _union(stay.taken for stay in kept)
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
        kept = [stay for stay in kept if stay not in left_out]
    held = {stay.uuid for stay in kept}
    gone = [stay for stay in everyone if stay.uuid not in held]
    return Proposal(
        dedicated,
        shared,
        must_move=tuple(stay.uuid for stay in gone if not stay.leaked),
        must_release=tuple(stay.uuid for stay in gone if stay.leaked),
        moving=tuple(stay.uuid for stay in everyone if stay.moving),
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

    def left_out(self, present: Sequence[Stay], reshaped: bool) -> list[Stay]:
        """Those for whom there is no room, as few as can be."""
        # By NUMA cell; None stands for the whole host.
        cpus: dict[int | None, int] = {None: len(self.shared)}
        elsewhere = self.shared - _union(
            cell.cpuset | cell.pcpuset for cell in self.host.numa_cells
        )
        # A CPU that the host does not report yet may be in any cell.
        for cell in self.host.numa_cells:
            known = (cell.cpuset | cell.pcpuset) & self.shared
            cpus[cell.id] = len(known | elsewhere)
        room = {place: count * self.ratio for place, count in cpus.items()}
        pcpus = len(self.dedicated)
        left_out = []
        for stay in sorted(
            present, key=lambda s: (_rank(s), sum(s.vcpus(reshaped)))
        ):
            vcpus = stay.vcpus(reshaped)
            wanted: dict[int | None, int] = {None: sum(vcpus)}
            wanted.update(stay.cell_vcpus.items())
            # No guest may overcommit against itself.
            largest = {**wanted, None: max(vcpus, default=int(stay.floats))}
            if stay.pcpus(reshaped) <= pcpus and all(
                largest[place] <= cpus.get(place, 0)
                and amount <= room.get(place, 0)
                for place, amount in wanted.items()
            ):
                pcpus -= stay.pcpus(reshaped)
                for place, amount in wanted.items():
                    room[place] -= amount
            else:
                left_out.append(stay)
        return left_out


def _rank(stay: Stay) -> int:
    """A guest in mid-move cannot be moved, and a leak is free to drop."""
    return stay.leaked - stay.moving


def _union(sets: Iterable[_CPUs]) -> _CPUs:
    return _CPUs().union(*sets)


def _without_clashes(present: Sequence[Stay], usable: _CPUs) -> list[Stay]:
    kept = []
    for stay in sorted(present, key=_rank):
        if stay.taken <= usable:
            usable -= stay.taken
            kept.append(stay)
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
    host: model.Host, cpus: _CPUs, kept: Sequence[Stay], reshaped: bool
) -> list[_CPUs]:
    """The choices, best first: a core is split only if that saves a move."""
    taken = _union(stay.taken for stay in kept)
    if taken and not any(s.floats or s.vcpus(reshaped) for s in kept):
        return [cpus]
    # A guest that was resized to a pinned flavor elsewhere is charged PCPU
    # here, without a pin.
    short = sum(stay.pcpus(reshaped) for stay in kept) - len(taken)
    if short > 0:
        taken |= _CPUs(_by_core(host, cpus - taken)[:short])
    return [guests.whole_cores(taken, host) & cpus, taken]
