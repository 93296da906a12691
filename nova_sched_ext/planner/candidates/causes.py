"""Names the cause when a host has no candidate for a query."""

from collections.abc import Iterable, Sequence
import dataclasses

import os_traits

from nova_sched_ext import reasons
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import ownership
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import parsing

_OWNER_MARKS = {
    mark: owner for owner, marks in ownership.MARKS.items() for mark in marks
}

Providers = Sequence[model.Provider]


class Causes:
    def __init__(self, query: parsing.Query, cloud: index.Index) -> None:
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
        groups = self._query.groups
        return _first(
            *(self._location(root, providers, g) for g in groups.values()),
            self._traits(
                [root], self._query.root.required, self._query.root.forbidden
            ),
            *(
                self._group(providers, group, together=bool(suffix))
                for suffix, group in groups.items()
            ),
        )

    def _location(
        self, root: model.Provider, providers: Providers, group: parsing.Group
    ) -> Refusal | None:
        if group.in_tree not in (None, parsing.EACH_HOST, root.uuid):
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

    def _group(
        self, providers: Providers, group: parsing.Group, *, together: bool
    ) -> Refusal | None:
        """:param together: whether one provider must serve all of it."""
        sources = {
            name: [p for p in providers if name in p.inventories]
            for name in group.resources
        }
        for name, offering in sources.items():
            if not offering:
                return Refusal(
                    'resource-missing',
                    {'resource': name, 'wanted': group.resources[name]},
                    lasting=True,
                )
        required = group.required if together else ()
        for name, offering in sources.items():
            against = [
                self._traits([p], required, group.forbidden) for p in offering
            ]
            if all(against):
                return against[0]
            sources[name] = [
                p for p, no in zip(offering, against, strict=True) if not no
            ]
        serving = [p for offering in sources.values() for p in offering]
        if refusal := self._traits(serving or providers, group.required, ()):
            return refusal
        for name, offering in sources.items():
            against = [
                judge_amount(self._cloud, p, name, group.resources[name])
                for p in offering
            ]
            if all(against):
                # A provider that is full says more than one that is too small.
                return min(filter(None, against), key=lambda no: no.lasting)
        return None

    def _traits(
        self,
        providers: Providers,
        required: Iterable[str],
        forbidden: Iterable[str],
    ) -> Refusal | None:
        present = frozenset().union(*(p.traits for p in providers))
        for trait in (
            *(name for name in forbidden if name in present),
            *(name for name in required if name not in present),
        ):
            code = self._code(providers[0], trait, trait in present)
            return _about(
                providers[0], Refusal(code, {'trait': trait}, lasting=True)
            )
        return None

    def _code(self, provider: model.Provider, trait: str, has: bool) -> str:
        if trait in (self._cloud.smt_trait, smt.STANDARD_TRAIT):
            return reasons.SMT_FORBIDDEN if has else reasons.SMT_REQUIRED
        if trait == os_traits.COMPUTE_STATUS_DISABLED and has:
            return 'host-disabled'
        if owner := _OWNER_MARKS.get(trait):
            refusal = ownership.judge(
                ownership.rival(owner) if has else owner,
                index.facts_of(provider),
                refuse_unowned=True,
            )
            if refusal:
                return refusal.code
        return 'trait-forbidden' if has else 'trait-required'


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
    )
    if not refusal and (
        not inventory.min_unit <= amount <= inventory.max_unit
        or amount % (inventory.step_size or 1)
    ):
        units = ('min_unit', 'max_unit', 'step_size')
        refusal = Refusal(
            'amount-not-allowed',
            {
                'resource': name,
                'wanted': amount,
                **{unit: getattr(inventory, unit) for unit in units},
            },
            lasting=True,
        )
    return refusal and _about(provider, refusal)


def _about(provider: model.Provider, refusal: Refusal) -> Refusal:
    """Name the provider, unless it is the host's own."""
    if provider.parent or os_traits.MISC_SHARES_VIA_AGGREGATE in (
        provider.traits
    ):
        facts = {**refusal.facts, 'provider': provider.name}
        return dataclasses.replace(refusal, facts=facts)
    return refusal


def _first(*refusals: Refusal | None) -> Refusal | None:
    return next(filter(None, refusals), None)
