"""Placement's view of a cloud, kept up with new allocations."""

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model


class Ledger(index.Index):
    def add(self, allocations: model.Allocations) -> None:
        for provider, amounts in allocations.items():
            for resource_class, amount in amounts.items():
                self.usage[provider, resource_class] += amount
