"""Placement's view of a cloud, kept up with new allocations."""

import functools

import os_traits

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model


class Ledger(index.Index):
    def add(self, allocations: model.Allocations) -> None:
        for provider, amounts in allocations.items():
            for resource_class, amount in amounts.items():
                self.usage[provider, resource_class] += amount

    def serving(self, root: str) -> list[model.Provider]:
        """A host's own providers, and those that share with it."""
        tree = self.trees.get(root, [])
        joined = frozenset().union(*(p.aggregates for p in tree))
        sharing = [p for p in self._sharing if p.aggregates & joined]
        return [*tree, *(p for p in sharing if p.root != root)]

    @functools.cached_property
    def _sharing(self) -> list[model.Provider]:
        trait = os_traits.MISC_SHARES_VIA_AGGREGATE
        return [p for p in self.providers.values() if trait in p.traits]
