"""The resource providers of hosts that Placement did not offer.

Only /allocation_candidates gives traits, capacity and usage in bulk. Asked for
one unit of a resource, it describes every host that has any of it left. The
few hosts that are left over are read one provider at a time.

A failed query is never sent again with a condition removed. With several
request groups, Placement would work out every combination of every host's
devices before it applied the limit, and that can take minutes.
"""

import collections
from collections.abc import Iterator, Sequence
import functools
import time
from typing import Any

import os_resource_classes as orc
import os_traits

from nova_sched_ext import reasons
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import ownership
from nova_sched_ext.scheduler import placement_refusals
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.hook.diagnosis import budget
from nova_sched_ext.scheduler.query_string import Query
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.ownership import OwnershipRule

_MOST_HOSTS_IN_BULK = 2000
_MOST_HOSTS_READ_SINGLY = 8
_NEVER_SHARED = orc.VCPU, orc.PCPU, orc.MEMORY_MB


class Trees:
    """A host is known here by the UUID of its root provider.

    Most methods take a list of queries. A pinned guest has two: the first is
    for hosts with PCPU, and the second for all others.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._usage = request.usage
        self._get = request.once(budget.Reader).get
        # No trait can keep a device without an owner out of a query.
        self._owned_only = request.settings.refuse_unowned and (
            request.is_enabled(OwnershipRule.filter_name)
        )
        self._kinds: dict[str, int] = {}
        self._kind_numbers: dict[object, int] = {}
        self._verdicts: dict[object, Refusal | None] = {}
        self._units_by_size: dict[object, Any] = {}

    def listing(self, scope: str) -> dict[str, list[str]]:
        """The providers of each tree in a scope, which is a query string."""
        body = self._get(f'/resource_providers?{scope}'.rstrip('?&'))
        trees: dict[str, list[str]] = {}
        for each in body['resource_providers'] if body else ():
            root = each['root_provider_uuid']
            trees.setdefault(root, []).append(each['uuid'])
        return trees

    def read(self, scope: str, query: Query) -> Iterator[list[str]]:
        """Yields the hosts of a scope, some more after each read.

        A host may be yielded twice.
        """
        if sum(map(bool, query.groups)) > 1:
            # Nova's own query for several devices was slow, and so is a bulk
            # read of hosts that have many. A few hosts often show the cause.
            roots = self.listing(f'resources={orc.MEMORY_MB}:1&{scope}')
            for root in self._unread([*roots][: budget.FIRST_BATCH]):
                yield self._read_in_bulk(orc.MEMORY_MB, f'in_tree={root}')
        if not self._request.seen_hosts():
            # This often shows the cause, and the listing is then not needed.
            yield self._read_in_bulk(orc.MEMORY_MB, scope)
        waiting, few = list(self.listing(scope)), 0
        # A bare metal node has a class of its own, and no memory or disk.
        devices = sorted(query.totals.keys() - ownership.HOST_CLASSES)
        for name in orc.MEMORY_MB, orc.DISK_GB, *devices[:1]:
            if len(self._unread(waiting)) > few:
                self._read_in_bulk(name, scope)
            yield list(filter(self._usage.is_host, waiting))
            waiting, few = self._unread(waiting), _MOST_HOSTS_READ_SINGLY
        if len(waiting) > _MOST_HOSTS_READ_SINGLY:
            raise budget.BudgetSpent
        for root in waiting:
            tree = self.listing(f'in_tree={root}').get(root, [])
            self._absorb(self._summaries(root, tree))
            yield [root] if self._usage.is_host(root) else []

    def judge_empty(
        self,
        root: str,
        queries: Sequence[Query],
        *,
        units: bool = False,
        owners: bool = False,
    ) -> Refusal | None:
        """Why Placement would not offer the host even if it had no guests.

        :param units: judge ``max_unit`` too, which may cost a call.
        :param owners: leave out the devices that the ownership rule refuses.
        """
        query = self._query_for(root, queries)
        return self._judge(root, query, empty=True, units=units, owners=owners)

    def judge_now(self, root: str, queries: Sequence[Query]) -> Refusal | None:
        """Why Placement would not offer the host with its present guests."""
        if os_traits.COMPUTE_STATUS_DISABLED in self._usage.traits(root):
            return Refusal(placement_refusals.HOST_DISABLED)
        query = self._query_for(root, queries)
        if not self._serves_all_groups(root, query, empty=True):
            return Refusal('no-combination')
        if refusal := self._judge(root, query, empty=False):
            return refusal
        if not self._serves_all_groups(root, query, empty=False):
            return Refusal(reasons.PROVIDER_FULL)
        return None

    def candidate(self, root: str, queries: Sequence[Query]) -> Candidate:
        """What the guest would take from the root provider, for filters."""
        totals = self._query_for(root, queries).totals
        own = {c: n for c, n in totals.items() if self._usage.of(root, c)}
        return {'allocations': {root: {'resources': own}}, 'mappings': {}}

    def _query_for(self, root: str, queries: Sequence[Query]) -> Query:
        return queries[0 if self._usage.of(root, orc.PCPU) else -1]

    def _judge(
        self,
        root: str,
        query: Query,
        empty: bool,
        units: bool = False,
        owners: bool = True,
    ) -> Refusal | None:
        def judge_with(pools: Sequence[str]) -> Refusal | None:
            # Empty hosts of one kind get the same verdict.
            host = self._kind(root) if empty else root
            key = host, query, units, owners, *pools
            if key not in self._verdicts:
                _, *others = *self._tree(root, owners), *pools
                limits = self._units(root) if units else {}
                own = self._provider(root, empty, limits)
                self._verdicts[key] = placement_refusals.judge(
                    query,
                    own,
                    [own, *(self._provider(p, empty, {}) for p in others)],
                    self._request.settings.smt_trait,
                )
            return self._verdicts[key]

        refusal = judge_with(())
        if refusal is None or refusal.facts.get('resource') in _NEVER_SHARED:
            return refusal
        return judge_with([p for p, its in self._pools.items() if root in its])

    def _serves_all_groups(self, root: str, query: Query, empty: bool) -> bool:
        """Gives each numbered request group the first provider that has room.

        Another order might succeed where this fails, so False is no proof.
        """
        groups = [group for suffix, group in query.groups.items() if suffix]
        if len(groups) < 2:
            return True
        tree = self._tree(root, True)
        taken = collections.Counter[tuple[str, str]]()

        def serves(uuid: str, group: Any) -> bool:
            for name, amount in group.resources.items():
                used, capacity = self._usage.of(uuid, name) or (0, 0)
                free = capacity if empty else capacity - used
                if taken[uuid, name] + amount > free:
                    return False
            has = set(self._usage.traits(uuid))
            return has >= {*group.required} and has.isdisjoint(group.forbidden)

        for group in groups:
            chosen = next((u for u in tree if serves(u, group)), None)
            if chosen is None:
                return False
            taken.update({(chosen, c): n for c, n in group.resources.items()})
            if query.group_policy == 'isolate':
                tree.remove(chosen)
        return True

    def _tree(self, root: str, owners: bool) -> list[str]:
        children = sorted(self._usage.children(root))
        if owners and self._owned_only:
            facts = self._usage.facts
            children = [
                uuid
                for uuid in children
                if ownership.owners(facts(uuid).traits)
                or not ownership.is_device_provider(facts(uuid))
            ]
        return [root, *children]

    def _kind(self, root: str) -> int:
        """Hosts with the same traits and capacities have the same number."""
        if root not in self._kinds:
            numbers = self._kind_numbers
            tree = root, *self._usage.children(root)
            kind = tuple(map(self._setup, tree))
            self._kinds[root] = numbers.setdefault(kind, len(numbers))
        return self._kinds[root]

    def _setup(self, uuid: str) -> object:
        facts, of = self._usage.facts(uuid), self._usage.of
        names = facts.resource_classes
        sizes = [(c, pool[1]) for c in names if (pool := of(uuid, c))]
        return frozenset(sizes), frozenset(facts.traits)

    def _provider(
        self, uuid: str, empty: bool, units: Any
    ) -> placement_refusals.Provider:
        def judge_amount(name: str, amount: int) -> Refusal | None:
            used, capacity = self._usage.of(uuid, name) or (0, 0)
            # Ironic reserves the whole of a node that is in use.
            if empty and not capacity and name not in ownership.HOST_CLASSES:
                return None
            refusal = overcommit.judge_capacity(
                name,
                used=0 if empty else used,
                wanted=amount,
                capacity=capacity,
            )
            if refusal or name not in units or name not in _NEVER_SHARED:
                return refusal
            return placement_refusals.judge_units(name, amount, units[name])

        return placement_refusals.Provider(
            self._usage.facts(uuid), judge_amount
        )

    def _units(self, root: str) -> Any:
        """The inventories. One read serves all hosts of the same size."""
        pools = (self._usage.of(root, name) for name in _NEVER_SHARED)
        size = tuple(pool and pool[1] for pool in pools)
        if size not in self._units_by_size:
            body = self._get(f'/resource_providers/{root}/inventories')
            self._units_by_size[size] = body['inventories'] if body else {}
        return self._units_by_size[size]

    @functools.cached_property
    def _pools(self) -> dict[str, set[str]]:
        """The hosts that use each sharing provider, such as a Ceph pool."""
        trees = self.listing(f'required={os_traits.MISC_SHARES_VIA_AGGREGATE}')
        sharers = {}
        for root, pools in trees.items():
            for pool in pools:
                self._absorb(self._summaries(root, self._unread([pool])))
                body = self._get(f'/resource_providers/{pool}/aggregates')
                if body and body['aggregates'] and self._usage.knows(pool):
                    joined = ','.join(body['aggregates'])
                    sharers[pool] = set(self.listing(f'member_of=in:{joined}'))
        return sharers

    def _read_in_bulk(self, resource_class: str, scope: str) -> list[str]:
        asked = f'resources={resource_class}:1&limit={_MOST_HOSTS_IN_BULK}'
        body = self._get(f'/allocation_candidates?{asked}&{scope}'.rstrip('&'))
        summaries = body['provider_summaries'] if body else {}
        self._absorb(summaries)
        return list(filter(self._usage.is_host, summaries))

    def _summaries(self, root: str, uuids: Sequence[str]) -> dict[str, Any]:
        """As /allocation_candidates gives them. Empty if a read fails."""
        summaries = {}
        for uuid in uuids:
            found: dict[str, Any] = {}
            for part in 'inventories', 'usages', 'traits':
                body = self._get(f'/resource_providers/{uuid}/{part}')
                if body is None:
                    return {}
                found[part] = body[part]
            summaries[uuid] = {
                'resources': {
                    name: {
                        'used': found['usages'].get(name, 0),
                        'capacity': int(
                            (has['total'] - has['reserved'])
                            * has['allocation_ratio']
                        ),
                    }
                    for name, has in found['inventories'].items()
                },
                'traits': found['traits'],
                'parent_provider_uuid': None if uuid == root else root,
                'root_provider_uuid': root,
            }
        return summaries

    def _unread(self, uuids: Sequence[str]) -> list[str]:
        return [uuid for uuid in uuids if not self._usage.knows(uuid)]

    def _absorb(self, summaries: dict[str, Any]) -> None:
        # What the request has read for itself is newer, so it is kept.
        new = {uuid: summaries[uuid] for uuid in self._unread([*summaries])}
        self._usage.absorb(new, time.monotonic(), time.monotonic())
