"""Placement's allocation candidates, which nova keeps as plain JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

import os_resource_classes as orc

Candidate = Mapping[str, Any]


def held_on(candidate: Candidate, provider: str) -> Mapping[str, int]:
    """What a candidate takes from one provider."""
    allocation = candidate['allocations'].get(provider)
    return allocation['resources'] if allocation else {}


def amounts(candidate: Candidate) -> Iterator[tuple[str, str, int]]:
    """Each (provider, resource class, amount) of a candidate."""
    for provider, allocation in candidate['allocations'].items():
        for resource_class, amount in allocation['resources'].items():
            yield provider, resource_class, amount


def with_amount(
    candidate: Candidate, provider: str, resource_class: str, amount: int
) -> Candidate:
    """A copy of a candidate with one amount changed."""
    resources = {**held_on(candidate, provider), resource_class: amount}
    return {
        **candidate,
        'allocations': {
            **candidate['allocations'],
            provider: {'resources': resources},
        },
    }


def cpu_pool(candidate: Candidate, root: str) -> tuple[str, int] | None:
    """The class of CPU that a candidate draws on, and how many.

    A mixed guest draws on both; PCPU is the one that cannot be overcommitted.
    """
    held = held_on(candidate, root)
    for resource_class in (orc.PCPU, orc.VCPU):
        if resource_class in held:
            return resource_class, held[resource_class]
    return None
