"""Why a host's resource providers cannot serve a Placement query.

Placement never says why it left a host out. The scheduler's diagnosis and the
tools both work that out here.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
import dataclasses
from typing import NamedTuple

import os_traits

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import ownership
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import query_string

HOST_DISABLED = 'host-disabled'
RESOURCE_MISSING = 'resource-missing'

_OWNER_MARKS = {
    mark: owner for owner, marks in ownership.MARKS.items() for mark in marks
}


class Provider(NamedTuple):
    facts: model.ProviderFacts
    #: Given a resource class and an amount, says why it would not grant them.
    judge_amount: Callable[[str, int], Refusal | None]
    #: Set if a refusal should name the provider.
    name: str | None = None


def judge(
    query: query_string.Query,
    root: Provider,
    providers: Sequence[Provider],
    smt_trait: str,
) -> Refusal | None:
    """None if each group's traits and amounts, taken alone, can be served.

    :param providers: the host's whole tree, and the pools that it shares.
    """
    wanted = query.root
    refusal = _judge_traits(
        [root], wanted.required, wanted.forbidden, smt_trait
    )
    for suffix, group in query.groups.items():
        refusal = refusal or _judge_group(
            providers, group, smt_trait, together=bool(suffix)
        )
    return refusal


def judge_units(
    name: str, amount: int, inventory: Mapping[str, int]
) -> Refusal | None:
    """Does an inventory allow one allocation of this size?"""
    in_range = inventory['min_unit'] <= amount <= inventory['max_unit']
    if in_range and not amount % (inventory['step_size'] or 1):
        return None
    units = {k: inventory[k] for k in ('min_unit', 'max_unit', 'step_size')}
    facts = {'resource': name, 'wanted': amount, **units}
    return Refusal('amount-not-allowed', facts, lasting=True)


def naming(refusal: Refusal, provider_name: str | None) -> Refusal:
    if provider_name is None:
        return refusal
    facts = {**refusal.facts, 'provider': provider_name}
    return dataclasses.replace(refusal, facts=facts)


def _judge_group(
    providers: Sequence[Provider],
    group: query_string.Group,
    smt_trait: str,
    *,
    together: bool,
) -> Refusal | None:
    """:param together: whether one provider must serve all of the group."""
    sources = {
        name: [p for p in providers if name in p.facts.resource_classes]
        for name in group.resources
    }
    for name, offering in sources.items():
        if not offering:
            facts = {'resource': name, 'wanted': group.resources[name]}
            return Refusal(RESOURCE_MISSING, facts, lasting=True)
    required = group.required if together else ()
    for name, offering in sources.items():
        against = [
            _judge_traits([p], required, group.forbidden, smt_trait)
            for p in offering
        ]
        if all(against):
            return against[0]
        sources[name] = [
            p for p, no in zip(offering, against, strict=True) if not no
        ]
    serving = [p for offering in sources.values() for p in offering]
    if refusal := _judge_traits(
        serving or providers, group.required, (), smt_trait
    ):
        return refusal
    for name, offering in sources.items():
        against = [
            p.judge_amount(name, group.resources[name]) for p in offering
        ]
        if all(against):
            # If one provider is full and another too small, the refusal does
            # not last, so the full one is named.
            return min(filter(None, against), key=lambda no: no.lasting)
    return None


def _judge_traits(
    providers: Sequence[Provider],
    required: Iterable[str],
    forbidden: Iterable[str],
    smt_trait: str,
) -> Refusal | None:
    present = frozenset().union(*(p.facts.traits for p in providers))
    for trait in (
        *(name for name in forbidden if name in present),
        *(name for name in required if name not in present),
    ):
        first = providers[0]
        code = _trait_code(first.facts, trait, trait in present, smt_trait)
        refusal = Refusal(code, {'trait': trait}, lasting=True)
        return naming(refusal, first.name)
    return None


def _trait_code(
    provider: model.ProviderFacts, trait: str, has: bool, smt_trait: str
) -> str:
    if trait in (smt_trait, smt.STANDARD_TRAIT):
        return reasons.SMT_FORBIDDEN if has else reasons.SMT_REQUIRED
    if trait == os_traits.COMPUTE_STATUS_DISABLED and has:
        return HOST_DISABLED
    if owner := _OWNER_MARKS.get(trait):
        refusal = ownership.judge(
            ownership.rival(owner) if has else owner,
            provider,
            refuse_unowned=True,
        )
        if refusal:
            return refusal.code
    return 'trait-forbidden' if has else 'trait-required'
