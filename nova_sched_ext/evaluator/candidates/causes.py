"""Names the cause when a host has no candidate for a query."""

from collections.abc import Iterable, Sequence
import functools

import os_traits

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import overcommit
from nova_sched_ext.scheduler import placement_refusals
from nova_sched_ext.scheduler import query_string

Providers = Sequence[model.Provider]


class Causes:
    def __init__(self, query: query_string.Query, cloud: index.Index) -> None:
        self._query = query
        self._cloud = cloud

    def refusal(self, host: model.Host) -> Refusal | None:
        """None if each part of the query, taken alone, suits the host."""
        root = self._cloud.providers.get(host.uuid)
        if root is None:
            return Refusal(
                'provider-missing', {'uuid': host.uuid}, lasting=True
            )
        providers = self._cloud.serving(host.uuid)
        for group in self._query.groups.values():
            if refusal := self._location(root, providers, group):
                return refusal
        supplies = {p.uuid: self._supply(p) for p in providers}
        return placement_refusals.judge(
            self._query,
            supplies[root.uuid],
            list(supplies.values()),
            self._cloud.smt_trait,
        )

    def _supply(self, provider: model.Provider) -> placement_refusals.Provider:
        return placement_refusals.Provider(
            index.facts_of(provider),
            functools.partial(judge_amount, self._cloud, provider),
            _name_to_show(provider),
        )

    def _location(
        self,
        root: model.Provider,
        providers: Providers,
        group: query_string.Group,
    ) -> Refusal | None:
        if group.in_tree not in (None, query_string.EACH_HOST, root.uuid):
            return Refusal('other-host-requested', lasting=True)
        joined = frozenset().union(
            *(p.aggregates for p in providers if p.root == root.uuid)
        )
        if inside := joined & group.not_member_of:
            return Refusal(
                'aggregate-forbidden', self._name(inside), lasting=True
            )
        for any_of in group.member_of:
            if joined.isdisjoint(any_of):
                return Refusal(
                    'aggregate-required', self._name(any_of), lasting=True
                )
        return None

    def _name(self, uuids: Iterable[str]) -> dict[str, object]:
        by_uuid = {a.uuid: a for a in self._cloud.cloud.aggregates}
        known = [
            by_uuid.get(uuid) or model.Aggregate(uuid, uuid)
            for uuid in sorted(uuids)
        ]
        facts: dict[str, object] = {'aggregates': [a.name for a in known]}
        zones = {a.metadata.get('availability_zone') for a in known}
        if len(zones) == 1 and None not in zones:
            facts['zone'] = zones.pop()
        return facts


def judge_amount(
    cloud: index.Index, provider: model.Provider, name: str, amount: int
) -> Refusal | None:
    """Would Placement grant this amount?"""
    inventory = provider.inventories[name]
    refusal = overcommit.judge_capacity(
        name,
        used=cloud.usage[provider.uuid, name],
        wanted=amount,
        capacity=index.capacity(inventory),
    ) or placement_refusals.judge_units(name, amount, vars(inventory))
    return refusal and placement_refusals.naming(
        refusal, _name_to_show(provider)
    )


def _name_to_show(provider: model.Provider) -> str | None:
    """None for a compute node, since the refusal is about that host anyway."""
    is_pool = os_traits.MISC_SHARES_VIA_AGGREGATE in provider.traits
    return provider.name if provider.parent or is_pool else None
