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


def takes_cpus(candidate: Candidate, root: str) -> bool:
    held = held_on(candidate, root)
    return orc.VCPU in held or orc.PCPU in held
