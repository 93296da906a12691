"""The resource providers of hosts that Placement did not offer.

Only /allocation_candidates gives traits, capacity and usage in bulk. Asked for
one unit of a resource, it describes every host that has any of it left. The
few hosts that are left over are read one provider at a time.
"""

from collections.abc import Iterator, Sequence
import functools
import time
from typing import Any

import nova.conf
import os_resource_classes as orc
import os_traits

from nova_sched_ext import model
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import ownership
from nova_sched_ext.scheduler import placement_refusals
from nova_sched_ext.scheduler import query_string
from nova_sched_ext.scheduler.request import Request

# These limits keep a failed request from making a call for each host.
_MOST_PROVIDERS_READ = 24
_MOST_POOLS_READ = 8
_MOST_UNITS_READ = 10
_MOST_BULK_READS = 3
_NEVER_SHARED = orc.VCPU, orc.PCPU, orc.MEMORY_MB


class Trees:
    """A host goes by the UUID of its root provider."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._usage = request.usage
        self._get = request.placement.get
        self._providers_left = _MOST_PROVIDERS_READ
        self._inventories: dict[object, Any] = {}

    def listing(self, scope: str) -> dict[str, list[str]]:
        """The providers of each tree in a scope, which is a query string."""
        body = self._get(f'/resource_providers?{scope}'.rstrip('?'))
        trees: dict[str, list[str]] = {}
        for each in body['resource_providers'] if body else ():
            root = each['root_provider_uuid']
            trees.setdefault(root, []).append(each['uuid'])
        return trees

    def read(
        self, roots: Sequence[str], scope: str, query: query_string.Query
    ) -> Iterator[list[str]]:
        """Yields more of the hosts after each read, until a limit is met."""
        # A bare metal node has a class of its own, and no memory or disk.
        devices = sorted(query.totals.keys() - ownership.HOST_CLASSES)
        names = [orc.MEMORY_MB, orc.DISK_GB, *devices][:_MOST_BULK_READS]
        asked = [f'resources={name}:1' for name in names]
        limit = nova.conf.CONF.scheduler.max_placement_results
        if len(roots) > limit:
            asked.insert(0, f'{asked[0]}&limit={limit}')
        waiting = list(roots)
        for number, resources in enumerate(asked):
            unread = [root for root in waiting if not self._usage.knows(root)]
            if len(unread) > (self._providers_left // 3 if number else 0):
                url = f'/allocation_candidates?{resources}&{scope}'
                body = self._get(url.rstrip('&'))
                self._absorb(body['provider_summaries'] if body else {})
                unread = [r for r in unread if not self._usage.knows(r)]
            yield self._hosts_among(waiting)
            waiting = unread
        for root in waiting:
            if self._providers_left > 0:
                self._read_tree(root)
        yield self._hosts_among(waiting)

    def judge(
        self,
        root: str,
        queries: Sequence[query_string.Query],
        *,
        empty: bool,
        state: Any = None,
        owned_only: bool = False,
    ) -> model.Refusal | None:
        """Why Placement would not offer the host.

        :param empty: judge the host as if it had no guests.
        :param state: its HostState, to judge ``max_unit`` too.
        :param owned_only: leave out the devices that have no owner.
        """
        query = queries[0 if self._usage.of(root, orc.PCPU) else -1]
        units = self._inventories_of(state) if state else {}
        own = self._supply(root, empty, units)
        children = [
            child
            for child in sorted(self._usage.children(root))
            if not (owned_only and self._is_unowned(child))
        ]
        providers = [own, *(self._supply(c, empty, {}) for c in children)]
        trait = self._request.settings.smt_trait
        refusal = placement_refusals.judge(query, own, providers, trait)
        if refusal is None or refusal.facts.get('resource') in _NEVER_SHARED:
            return refusal
        if self._pools is None:
            return None
        providers += (
            self._supply(pool, empty, {})
            for pool, sharers in self._pools.items()
            if root in sharers
        )
        return placement_refusals.judge(query, own, providers, trait)

    def _is_unowned(self, uuid: str) -> bool:
        facts = self._usage.facts(uuid)
        return ownership.is_device_provider(facts) and not ownership.owners(
            facts.traits
        )

    def _hosts_among(self, roots: Sequence[str]) -> list[str]:
        return [root for root in roots if self._usage.is_host(root)]

    def _supply(
        self, uuid: str, empty: bool, units: Any
    ) -> placement_refusals.Provider:
        def judge_amount(name: str, amount: int) -> model.Refusal | None:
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
            if refusal or name not in units:
                return refusal
            keys = 'min_unit', 'max_unit', 'step_size'
            limits = {key: units[name][key] for key in keys}
            return placement_refusals.judge_units(name, amount, **limits)

        return placement_refusals.Provider(
            self._usage.facts(uuid), judge_amount
        )

    def _inventories_of(self, state: Any) -> Any:
        """One read serves all hosts of a size. Empty past the limit."""
        size = (
            state.vcpus_total,
            state.total_usable_ram_mb,
            state.total_usable_disk_gb,
            (self._usage.of(state.uuid, orc.PCPU) or (0, 0))[1],
        )
        known = self._inventories
        if size not in known and len(known) < _MOST_UNITS_READ:
            body = self._get(f'/resource_providers/{state.uuid}/inventories')
            known[size] = body['inventories'] if body else {}
        return known.get(size, {})

    @functools.cached_property
    def _pools(self) -> dict[str, set[str]] | None:
        """The hosts that share each pool. None if there are too many pools."""
        trees = self.listing(f'required={os_traits.MISC_SHARES_VIA_AGGREGATE}')
        if len(trees) > _MOST_POOLS_READ:
            return None
        sharers = {}
        for root, pools in trees.items():
            for pool in pools:
                if not self._usage.knows(pool):
                    self._absorb(self._summaries(root, [pool]))
                body = self._get(f'/resource_providers/{pool}/aggregates')
                if body and body['aggregates'] and self._usage.knows(pool):
                    joined = ','.join(body['aggregates'])
                    sharers[pool] = set(self.listing(f'member_of=in:{joined}'))
        return sharers

    def _read_tree(self, root: str) -> None:
        uuids = self.listing(f'in_tree={root}').get(root, [])
        self._providers_left -= len(uuids) or 1
        self._absorb(self._summaries(root, uuids))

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

    def _absorb(self, summaries: dict[str, Any]) -> None:
        now = time.monotonic()
        self._usage.absorb(summaries, now, now)
