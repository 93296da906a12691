"""Names the cause when a host has no candidate for a query."""

import functools

import os_traits

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import overcommit
from nova_sched_ext.scheduler import placement_refusals
from nova_sched_ext.scheduler import query_string


def refusal(
    query: query_string.Query, cloud: index.Index, host: model.Host
) -> Refusal | None:
    """None if each part of the query, taken alone, suits the host."""
    if host.uuid not in cloud.providers:
        return Refusal('provider-missing', {'uuid': host.uuid}, lasting=True)
    for group in query.groups.values():
        if misplaced := _judge_location(cloud, host, group):
            return misplaced
    providers = {
        each.uuid: placement_refusals.Provider(
            index.facts_of(each),
            functools.partial(judge_amount, cloud, each),
            _name_to_show(each),
        )
        for each in cloud.serving(host.uuid)
    }
    return placement_refusals.judge(
        query, providers[host.uuid], [*providers.values()], cloud.smt_trait
    )


def _judge_location(
    cloud: index.Index, host: model.Host, group: query_string.Group
) -> Refusal | None:
    if group.in_tree not in (None, query_string.EACH_HOST, host.uuid):
        return Refusal('other-host-requested', lasting=True)
    joined = {a for each in cloud.trees[host.uuid] for a in each.aggregates}
    if inside := joined & group.not_member_of:
        return _for_aggregates(cloud, 'aggregate-forbidden', inside)
    for any_of in group.member_of:
        if joined.isdisjoint(any_of):
            return _for_aggregates(cloud, 'aggregate-required', any_of)
    return None


def _for_aggregates(cloud: index.Index, code: str, uuids: set[str]) -> Refusal:
    by_uuid = {a.uuid: a for a in cloud.cloud.aggregates}
    known = [by_uuid.get(u) or model.Aggregate(u, u) for u in sorted(uuids)]
    facts: dict[str, object] = {'aggregates': [a.name for a in known]}
    zones = {a.metadata.get('availability_zone') for a in known}
    if len(zones) == 1 and None not in zones:
        facts['zone'] = zones.pop()
    return Refusal(code, facts, lasting=True)


def judge_amount(
    cloud: index.Index, provider: model.Provider, name: str, amount: int
) -> Refusal | None:
    """Would Placement grant this amount?"""
    inventory = provider.inventories[name]
    found = overcommit.judge_capacity(
        name,
        used=cloud.usage[provider.uuid, name],
        wanted=amount,
        capacity=index.capacity(inventory),
    ) or placement_refusals.judge_units(name, amount, vars(inventory))
    return found and placement_refusals.naming(found, _name_to_show(provider))


def _name_to_show(provider: model.Provider) -> str | None:
    """None for a compute node, since the refusal is about that host anyway."""
    is_pool = os_traits.MISC_SHARES_VIA_AGGREGATE in provider.traits
    return provider.name if provider.parent or is_pool else None
