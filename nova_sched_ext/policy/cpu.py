"""Pinned and floating guests: who may share a host, and what each costs."""

from collections.abc import Iterable, Sequence, Set
from typing import Protocol

from nova_sched_ext import model
from nova_sched_ext import reasons


class Cell(Protocol):
    """A host's NUMA node, as nova's NUMACell or from a cloud file."""

    @property
    def cpuset(self) -> Set[int]: ...
    @property
    def pcpuset(self) -> Set[int]: ...
    @property
    def siblings(self) -> Sequence[Set[int]]: ...


def is_legacy(cells: Iterable[Cell]) -> bool:
    """Whether a host offers the same CPUs to pinned and floating guests."""
    for cell in cells:
        shared, dedicated = cell.cpuset, cell.pcpuset
        # The new CPU sets never overlap, so the first node with CPUs decides.
        if shared or dedicated:
            return shared == dedicated
    return False


def threads_per_core(cells: Iterable[Cell]) -> int:
    """The most usable threads that any core has."""
    return max((len(s) for cell in cells for s in cell.siblings), default=1)


def pinnable_cpus(cells: Iterable[Cell]) -> int:
    return sum(len(cell.pcpuset) for cell in cells)


def cpus_taken(demand: model.CPUDemand, cells: Iterable[Cell]) -> int:
    """How many host CPUs a guest will keep to itself."""
    cpus = demand.pinned_vcpus + demand.emulator_isolated
    if demand.thread_policy == 'isolate':
        return cpus * threads_per_core(cells)
    return cpus


def judge_sharing(
    pinned: bool, *, has_pinned: bool, has_floating: bool
) -> model.Refusal | None:
    """May a guest join those that a legacy host already has?"""
    if has_floating if pinned else has_pinned:
        return model.Refusal(
            reasons.PINNED_FLOATING_CONFLICT,
            {'host_has': 'floating guests' if pinned else 'pinned guests'},
        )
    return None


def judge_pool(
    demand: model.CPUDemand, *, vcpu: int, pcpu: int, new_style: bool
) -> model.Refusal | None:
    """Refuses a pinned guest that holds VCPU where it should hold PCPU.

    :param new_style: whether the host has ``cpu_shared_set`` or
        ``cpu_dedicated_set``.
    """
    if demand.pinned and new_style and vcpu and not pcpu:
        return model.Refusal(
            reasons.PINNED_HOLDS_VCPU,
            {'VCPU': vcpu, 'pinned_vcpus': demand.pinned_vcpus},
        )
    return None


def judge_charge(*, charged: int, taken: int) -> model.Refusal | None:
    """Is a pinned guest charged for every host CPU that it takes?"""
    if charged < taken:
        return model.Refusal(
            reasons.CPUS_UNDERCOUNTED, {'charged': charged, 'taken': taken}
        )
    return None


def judge_pinnable(
    *, used: int, wanted: int, pinnable: int
) -> model.Refusal | None:
    """Has a legacy host CPUs left to pin?

    Placement cannot tell, because it multiplies them by the host's ratio.
    """
    if used + wanted > pinnable:
        return model.Refusal(
            reasons.PINNED_CPUS_FULL,
            {'used': used, 'wanted': wanted, 'pinnable': pinnable},
        )
    return None
