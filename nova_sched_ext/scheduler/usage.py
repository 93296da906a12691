"""Traits, capacity and live usage, from Placement's provider summaries."""

import collections
from collections.abc import Collection, Mapping
from typing import Any

import os_traits

from nova_sched_ext import model
from nova_sched_ext.scheduler import candidates


class Usage:
    """What Placement said, plus what this request has claimed since."""

    def __init__(self) -> None:
        self._summaries: dict[str, Any] = {}
        self._children: dict[str, set[str]] = {}
        self._claimed = collections.Counter[tuple[str, str]]()
        #: ``time.monotonic()`` before and after the latest query.
        self.asked_at = self.answered_at = 0.0

    def absorb(
        self, summaries: Mapping[str, Any], asked_at: float, answered_at: float
    ) -> None:
        self._summaries.update(summaries)
        for uuid, summary in summaries.items():
            if summary['parent_provider_uuid'] is not None:
                root = summary['root_provider_uuid']
                self._children.setdefault(root, set()).add(uuid)
        self.asked_at, self.answered_at = asked_at, answered_at

    def claim(self, candidate: candidates.Candidate) -> None:
        for provider, resource_class, amount in candidates.amounts(candidate):
            self._claimed[provider, resource_class] += amount

    def knows(self, provider: str) -> bool:
        return provider in self._summaries

    def children(self, root: str) -> Collection[str]:
        """The other providers of a host's tree."""
        return self._children.get(root, ())

    def of(self, provider: str, resource_class: str) -> tuple[int, int] | None:
        """(used, capacity); None without such an inventory."""
        summary = self._summaries.get(provider)
        inventory = summary and summary['resources'].get(resource_class)
        if not inventory:
            return None
        claimed = self._claimed.get((provider, resource_class), 0)
        return inventory['used'] + claimed, inventory['capacity']

    def free(self, provider: str) -> list[str]:
        """The provider's resource classes that are not used up."""
        return [
            name
            for name, has in self._summaries[provider]['resources'].items()
            if has['used'] + self._claimed[provider, name] < has['capacity']
        ]

    def has_room_for(self, candidate: candidates.Candidate) -> bool:
        for provider, resource_class, amount in candidates.amounts(candidate):
            used, capacity = self.of(provider, resource_class) or (0, amount)
            if used + amount > capacity:
                return False
        return True

    def traits(self, provider: str) -> Collection[str]:
        traits: Collection[str] = self._summaries[provider]['traits']
        return traits

    def facts(self, provider: str) -> model.ProviderFacts:
        summary = self._summaries[provider]
        return model.ProviderFacts(
            is_root=summary['parent_provider_uuid'] is None,
            traits=summary['traits'],
            resource_classes=summary['resources'],
        )

    def is_host(self, provider: str) -> bool:
        return not self.is_sharing(provider) and self.facts(provider).is_root

    def may_be_host(self, provider: str) -> bool:
        """False for what is known to be a device or a shared disk."""
        return not self.knows(provider) or self.is_host(provider)

    def is_sharing(self, provider: str) -> bool:
        # Without the hook, only the hosts' own trees are read. A provider that
        # is missing must therefore be a shared pool.
        return not self.knows(provider) or (
            os_traits.MISC_SHARES_VIA_AGGREGATE in self.traits(provider)
        )
