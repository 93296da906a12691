"""The allocation candidates that Placement would offer on a host."""

from collections.abc import Iterator, Mapping, Sequence
import itertools
from typing import Any, NamedTuple

import os_traits

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis.mobility import NOT_JUDGED
from nova_sched_ext.evaluator.candidates import causes
from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler import query_string
from nova_sched_ext.scheduler.candidates import Candidate

#: Limits the candidates of one host. Eight devices for eight request groups
#: would make 40,320 equivalent ones.
MOST_PER_HOST = 1000


@index.cached
def known_traits(cloud: index.Index) -> frozenset[str]:
    """The traits that the cloud's Placement has heard of."""
    in_use = (provider.traits for provider in cloud.providers.values())
    return cloud.cloud.custom_traits.union(os_traits.get_traits(), *in_use)


class _Slot(NamedTuple):
    """Amounts that must come from one provider, and the providers to try."""

    suffix: str
    amounts: Mapping[str, int]
    providers: Sequence[model.Provider]


class Generator:
    """One query over a cloud whose usage may change.

    :param needs_root: leave out candidates that take nothing from the compute
        node itself. Placement offers those, but nova cannot use them.
    """

    def __init__(
        self, text: str, cloud: index.Index, *, needs_root: bool = True
    ) -> None:
        self._needs_root = needs_root
        self.query = query_string.Query(text)
        self._cloud = cloud
        #: The suffixes of the groups that must share a subtree.
        self._subtrees = [
            value.split(',')
            for key, value in self.query.others
            if key == 'same_subtree'
        ]
        #: Set if Placement would answer the query with an error, or if the
        #: query has a part that is not understood here.
        self.rejected = self._why_rejected()
        self._slots: dict[str, list[_Slot]] = {}

    def candidates(self, host: model.Host) -> list[Candidate]:
        if host.uuid not in self._slots:
            self._slots[host.uuid] = self._find_slots(host)
        slots = self._slots[host.uuid]
        if not slots:
            return []
        found = (
            _candidate(slots, chosen)
            for chosen in self._choices(slots, (), {})
            if self._is_offered(host, slots, chosen)
        )
        return list(itertools.islice(found, MOST_PER_HOST))

    def may_suit(self, host: model.Host) -> bool:
        """False if the host has no candidate, whatever the amounts."""
        slots, group = self._find_slots(host), self.query.groups.get('')
        offered = [p for s in slots if not s.suffix for p in s.providers]
        return bool(slots) and all(
            any(trait in provider.traits for provider in offered)
            for trait in (group.required if group else ())
        )

    def refusal(self, host: model.Host) -> Refusal:
        """Why a host has no candidate."""
        return (
            self.rejected
            or causes.refusal(self.query, self._cloud, host)
            or self._hidden_pool(host)
            or Refusal('no-combination')
        )

    def _hidden_pool(self, host: model.Host) -> Refusal | None:
        pools = [
            p for p in self._cloud.serving(host.uuid) if p.root != host.uuid
        ]
        if pools and any(g.in_tree for g in self.query.groups.values()):
            return Refusal(
                'shared-pool-hidden', {'provider': pools[0].name}, lasting=True
            )
        return None

    def _why_rejected(self) -> Refusal | None:
        query, cloud = self.query, self._cloud
        if unknown := {key for key, _ in query.others} - {'same_subtree'}:
            return Refusal(NOT_JUDGED, {'query': min(unknown)}, lasting=True)
        for group in (query.root, *query.groups.values()):
            if not set(group.required).isdisjoint(group.forbidden):
                return Refusal('traits-contradict', lasting=True)
            for trait in (*group.required, *group.forbidden):
                if trait not in known_traits(cloud):
                    return _rejection(f'No such trait: {trait}')
        empty = {s for s, group in query.groups.items() if not group.resources}
        in_subtrees = set().union(*self._subtrees)
        if empty - in_subtrees:
            return _rejection('A request group has no resources')
        if in_subtrees - (query.groups.keys() - {''}):
            return _rejection('same_subtree names an unknown request group')
        if len(query.groups.keys() - {''}) > 1 and not query.group_policy:
            return _rejection('Several request groups need a group_policy')
        return None

    def _find_slots(self, host: model.Host) -> list[_Slot]:
        """The query's slots on a host, ignoring usage. Empty if unsuited."""
        root = self._cloud.providers.get(host.uuid)
        if self.rejected or not root or not _suits(root, self.query.root):
            return []
        serving = self._cloud.serving(host.uuid)
        slots = []
        for suffix, group in self.query.groups.items():
            allowed = [
                provider
                for provider in serving
                if provider.traits.isdisjoint(group.forbidden)
                # Placement's ``in_tree`` excludes a shared disk, so a request
                # that names a host cannot use one.
                and not (group.in_tree and provider.root != root.uuid)
                and _is_located(provider, provider if suffix else root, group)
                and (not suffix or _suits(provider, group))
            ]
            parts = [{name: n} for name, n in group.resources.items()]
            for amounts in [group.resources] if suffix else parts:
                offering = [
                    p
                    for p in allowed
                    if amounts.keys() <= p.inventories.keys()
                ]
                if not offering:
                    return []
                slots.append(_Slot(suffix, amounts, offering))
        return slots

    def _choices(
        self,
        slots: Sequence[_Slot],
        chosen: tuple[model.Provider, ...],
        taken: Mapping[tuple[str, str], int],
    ) -> Iterator[tuple[model.Provider, ...]]:
        """Each way to choose a provider with room for every slot."""
        if len(chosen) == len(slots):
            yield chosen
            return
        suffix, amounts, providers = slots[len(chosen)]
        isolated = suffix and self.query.group_policy == 'isolate'
        for provider in providers:
            if isolated and any(
                slot.suffix and other is provider
                for slot, other in zip(slots, chosen, strict=False)
            ):
                continue
            total = dict(taken)
            for name, amount in amounts.items():
                key = provider.uuid, name
                total[key] = total.get(key, 0) + amount
                if causes.judge_amount(
                    self._cloud, provider, name, total[key]
                ):
                    break
            else:
                yield from self._choices(slots, (*chosen, provider), total)

    def _is_offered(
        self,
        host: model.Host,
        slots: Sequence[_Slot],
        chosen: Sequence[model.Provider],
    ) -> bool:
        # Nova finds a host's candidates by its root provider.
        if self._needs_root and not any(
            provider.uuid == host.uuid for provider in chosen
        ):
            return False
        for suffixes in self._subtrees:
            together = [
                provider
                for slot, provider in zip(slots, chosen, strict=True)
                if slot.suffix in suffixes
            ]
            # One of them must be above all the others, or equal to them.
            above = set.intersection(*map(self._ancestry, together))
            if above.isdisjoint(provider.uuid for provider in together):
                return False
        group = self.query.groups.get('')
        return not group or all(
            any(
                trait in provider.traits and not slot.suffix
                for slot, provider in zip(slots, chosen, strict=True)
            )
            for trait in group.required
        )

    def _ancestry(self, provider: model.Provider | None) -> set[str]:
        """The UUIDs of a provider and of all those above it."""
        found: set[str] = set()
        while provider and provider.uuid not in found:
            found.add(provider.uuid)
            provider = self._cloud.providers.get(provider.parent or '')
        return found


def _rejection(detail: str) -> Refusal:
    return Refusal(
        'query-rejected', {'status': 400, 'detail': detail}, lasting=True
    )


def _suits(provider: model.Provider, group: query_string.Group) -> bool:
    traits = provider.traits
    return traits.issuperset(group.required) and traits.isdisjoint(
        group.forbidden
    )


def _is_located(
    provider: model.Provider, root: model.Provider, group: query_string.Group
) -> bool:
    """A root's aggregates count for its tree, but not for a shared pool."""
    either = [provider, root]
    if any(p.aggregates & group.not_member_of for p in either):
        return False
    return any(
        all(p.aggregates & any_of for any_of in group.member_of)
        for p in either
        if p.root == provider.root
    )


def _candidate(
    slots: Sequence[_Slot], chosen: Sequence[model.Provider]
) -> Candidate:
    allocations: dict[str, Any] = {}
    mappings: dict[str, list[str]] = {}
    for slot, provider in zip(slots, chosen, strict=True):
        for name, amount in slot.amounts.items():
            share = allocations.setdefault(provider.uuid, {'resources': {}})
            share['resources'][name] = share['resources'].get(name, 0) + amount
        mapped = mappings.setdefault(slot.suffix, [])
        if provider.uuid not in mapped:
            mapped.append(provider.uuid)
    return {'allocations': allocations, 'mappings': mappings}
