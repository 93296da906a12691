"""The order of hosts by load."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import os_resource_classes as orc
from oslo_utils import strutils

from nova_sched_ext import model
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import ownership

PROTECT_KEY = 'protect_device_hosts'
#: How full the other hosts get before a scarce one is used.
NEARLY_FULL = 0.8

#: The host with the lowest key is the best.
Key: TypeAlias = tuple[float, ...]


def shares(
    pools: Mapping[str, tuple[float, float]],
    cells_to_pin: Sequence[cpu.Cell] = (),
) -> dict[str, float]:
    """How full each of a host's resources is, where 1 is full.

    This is the one measure of fullness, for the scheduler and the tools.

    :param pools: the used amount and the capacity, by resource class.
    :param cells_to_pin: the host's NUMA nodes, if it serves pinned guests.
    """
    found = {}
    for name, (used, capacity) in pools.items():
        if name == orc.VCPU and cpu.is_legacy(cells_to_pin):
            # Pinned guests gain nothing from a legacy host's ratio.
            capacity = min(capacity, cpu.pinnable_cpus(cells_to_pin))
        if capacity:
            found[name] = used / capacity
    return found


def key(
    shares: Iterable[float],
    *,
    scarce: int = 0,
    last_resort: int = 0,
    pack: bool = False,
) -> Key:
    """A host's sort key: its fullest resource, then the next fullest.

    :param shares: how full each resource would be with the guest, from 0 up.
    :param scarce: the number of reasons to keep the host for other guests.
    :param last_resort: hosts with a lower value come first, however full.
    """
    ordered = sorted(shares, reverse=True)
    if pack:
        return (last_resort, scarce, *(-share for share in ordered))
    # Scaling into the range above NEARLY_FULL puts scarce hosts behind the
    # others, and keeps their order among themselves.
    while scarce:
        ordered[0] = NEARLY_FULL + (1 - NEARLY_FULL) * ordered[0]
        scarce -= 1
    return (last_resort, *ordered)


def is_scarce_class(resource_class: str) -> bool:
    """Whether it is a device that hosts are kept free for."""
    # Every recent AMD host has hundreds of encryption contexts.
    return (
        ownership.is_device_class(resource_class)
        and resource_class != orc.MEM_ENCRYPTION_CONTEXT
    )


def has_free_device(
    provider: model.ProviderFacts, free_classes: Iterable[str]
) -> bool:
    """:param free_classes: the provider's classes that are not used up."""
    return any(
        map(is_scarce_class, free_classes)
    ) and ownership.is_device_provider(provider)


def parse_switch(text: str | None) -> bool | None:
    """True or false from aggregate metadata; None for junk."""
    try:
        return bool(strutils.bool_from_string(text, strict=True))
    except ValueError:
        return None


def protects_devices(
    aggregates: Iterable[Mapping[str, str]], default: bool
) -> bool:
    """A host's ``protect_device_hosts``. False in any aggregate wins."""
    values = (
        parse_switch(metadata.get(PROTECT_KEY)) for metadata in aggregates
    )
    return min((v for v in values if v is not None), default=default)
