"""Whether a guest could fit a host's NUMA nodes if the host were empty."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from nova_sched_ext.policy import numa_fit


class Pages(NamedTuple):
    size_kb: int
    total_kb: int
    #: The total less what the host reserves for itself.
    free_kb: int


class Cell(NamedTuple):
    """A host's NUMA node with no guests. Memory is in MiB."""

    cpuset: Set[int]
    pcpuset: Set[int]
    siblings: Sequence[Set[int]]
    memory: int = 0
    mempages: Sequence[Pages] = ()
    pinned_cpus: Set[int] = frozenset()
    cpu_usage: int = 0
    memory_usage: int = 0


def may_hold(
    cells: Sequence[Cell],
    guest: Sequence[numa_fit.GuestCell],
    ratios: numa_fit.Ratios,
) -> bool:
    """False only if counting proves that the guest can never fit.

    Nova's own fit would settle the rest, but it can take seconds for a host.
    """
    return not guest or numa_fit.count(guest, cells, ratios).fits is not False


def may_pin(
    cells: Sequence[Cell], guest: Sequence[numa_fit.GuestCell]
) -> bool:
    """Like ``may_hold``, for pinned CPUs alone and with no thread policy."""
    pinned = [
        numa_fit.GuestCell(
            cpu_policy='dedicated',
            thread_policy=None,
            pinned_cpus=cell.pinned_cpus,
            shared_cpus=0,
            emulator_cpus=cell.emulator_cpus,
            memory_mb=0,
            page_size=None,
        )
        for cell in guest
        if cell.pinned_cpus
    ]
    return may_hold(cells, pinned, numa_fit.Ratios(1, 1))
