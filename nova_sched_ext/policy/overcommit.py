"""Aggregate allocation ratios as hard limits."""

from collections.abc import Iterable, Mapping
import math
import sys

import os_resource_classes as orc

from nova_sched_ext import model
from nova_sched_ext import reasons

#: Aggregate metadata key, by the resource class that it limits.
RATIO_KEYS: dict[str, str] = {
    orc.VCPU: 'cpu_allocation_ratio',
    orc.MEMORY_MB: 'ram_allocation_ratio',
    orc.DISK_GB: 'disk_allocation_ratio',
}

# 100 * 0.29 is 28.999999999999996, and the operator meant 29.
_ROUNDING = 1e-6


def parse_number(text: str | None) -> float | None:
    """A finite number from aggregate metadata; None for junk."""
    try:
        number = float(text or '')
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def read_ratios(
    metadata: Mapping[str, str],
) -> tuple[dict[str, float], list[str]]:
    """An aggregate's ratios by resource class, and its keys that hold junk.

    Zero is junk too: to nova a ratio of 0 means "not set".
    """
    ratios, junk = {}, []
    for resource_class, key in RATIO_KEYS.items():
        if key in metadata:
            ratio = parse_number(metadata[key])
            if ratio is not None and ratio > 0:
                ratios[resource_class] = ratio
            else:
                junk.append(key)
    return ratios, junk


def strictest(ratios: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The lowest ratio of each resource class among a host's aggregates."""
    lowest: dict[str, float] = {}
    for of_aggregate in ratios:
        for resource_class, ratio in of_aggregate.items():
            if ratio < lowest.get(resource_class, math.inf):
                lowest[resource_class] = ratio
    return lowest


def limit(usable: int, ratio: float) -> int:
    """The most that a host's guests may hold under an aggregate's ratio."""
    # A huge ratio makes the product infinite, which no int can hold.
    return int(min(usable * ratio + _ROUNDING, sys.maxsize))


def is_within(amount: int, usable: int, ratio: float) -> bool:
    return amount <= usable * ratio + _ROUNDING


def judge_ratio(
    resource_class: str, *, used: int, wanted: int, usable: int, ratio: float
) -> model.Refusal | None:
    """Placement's own formula, with the aggregate's ratio.

    :param usable: the inventory's total less what is reserved.
    """
    if is_within(used + wanted, usable, ratio):
        return None
    return model.Refusal(
        reasons.OVERCOMMIT_LIMIT,
        {
            'resource': resource_class,
            'used': used,
            'wanted': wanted,
            'limit': limit(usable, ratio),
            'ratio': ratio,
        },
    )


def judge_capacity(
    resource_class: str, *, used: int, wanted: int, capacity: int
) -> model.Refusal | None:
    """Would Placement still grant this amount?"""
    if used + wanted <= capacity:
        return None
    return model.Refusal(
        reasons.PROVIDER_FULL,
        {
            'resource': resource_class,
            'used': used,
            'wanted': wanted,
            'capacity': capacity,
        },
        lasting=wanted > capacity,
    )
