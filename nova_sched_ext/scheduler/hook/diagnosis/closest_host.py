"""Finds the host that comes closest to taking the guest, and what stops it.

Each host goes through the stages below, in order, until one stops it. The
latest stage that any host reaches is the cause. For example, the image is to
blame only if some host suits the flavor and none of those suits the image.
"""

from collections.abc import Iterator, Sequence
import enum
from typing import Any

import os_traits

from nova_sched_ext import reasons
from nova_sched_ext.model import Depends
from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler import numa
from nova_sched_ext.scheduler import placement_refusals
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.diagnosis.hosts import Hosts
from nova_sched_ext.scheduler.hook.diagnosis.provider_trees import Trees
from nova_sched_ext.scheduler.hook.diagnosis.request_constraints import (
    Constraints,
)
from nova_sched_ext.scheduler.hook.diagnosis.request_constraints import Needs
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.ownership import OwnershipRule
from nova_sched_ext.scheduler.rules.smt import SMTRule
from nova_sched_ext.scheduler.rules.spread import SpreadRule


class Stage(enum.IntEnum):
    NO_HOSTS = enum.auto()
    FLAVOR = enum.auto()
    IMAGE = enum.auto()
    ZONE = enum.auto()
    #: Aggregates, ports, and filters that give no reason.
    OTHER = enum.auto()
    DEVICES = enum.auto()
    SERVICE = enum.auto()
    #: Nothing that the survey can see stops the host.
    UNKNOWN = enum.auto()
    ROOM = enum.auto()


_CODES = {
    Stage.FLAVOR: reasons.FLAVOR_FITS_NO_HOST,
    Stage.IMAGE: reasons.IMAGE_FITS_NO_HOST,
    Stage.ZONE: reasons.ZONE_UNSUITABLE,
    Stage.DEVICES: reasons.DEVICES_UNAVAILABLE,
    Stage.SERVICE: reasons.HOSTS_UNAVAILABLE,
    Stage.ROOM: reasons.NO_CAPACITY,
}
_STAGE_BY_DEPENDS = {Depends.FLAVOR: Stage.FLAVOR, Depends.IMAGE: Stage.IMAGE}
#: Where a refusal leaves a host that suits the request in every other way.
_STAGE_BY_CODE = {
    **dict.fromkeys(OwnershipRule.codes, Stage.DEVICES),
    'pci-no-fit': Stage.DEVICES,
    'io-limit': Stage.SERVICE,
    'instance-limit': Stage.ROOM,
    'numa-no-fit': Stage.ROOM,
    reasons.OVERCOMMIT_LIMIT: Stage.ROOM,
    reasons.PINNED_CPUS_FULL: Stage.ROOM,
    reasons.PINNED_FLOATING_CONFLICT: Stage.ROOM,
    reasons.PROVIDER_FULL: Stage.ROOM,
}
#: The survey need not run the filters that refuse with these codes.
_EXPLAINED = {
    *_STAGE_BY_CODE,
    *SMTRule.codes,
    *SpreadRule.codes,
    reasons.AFFINITY_HOST_UNAVAILABLE,
    reasons.ANTI_AFFINITY_FULL,
    reasons.HINT_UNMET,
    reasons.PINNED_HOLDS_VCPU,
}
# In a cloud that is merely full, one of the first few hosts settles it.
_FIRST_BATCH = 10
_NOT_LOADED = Refusal('host-not-loaded')

Stop = tuple[Stage, Refusal]


class ClosestHost:
    def __init__(
        self, request: Request, constraints: Constraints, hosts: Hosts
    ) -> None:
        self._request = request
        self._constraints = constraints
        self._hosts = hosts
        self._trees = Trees(request)
        self._best = Stage.NO_HOSTS
        self._filters = self._filters_to_run()

    def code(self) -> str:
        """Also adds the hosts that it looks at to ``hosts.refusals``."""
        offered = list(self._hosts.offered)
        self._search(offered)
        if self._best < Stage.ROOM:
            in_scope = self._trees.listing(self._constraints.scope)
            self._search_scope([r for r in in_scope if r not in offered])
            if self._best <= Stage.IMAGE and self._constraints.scope:
                self._search_elsewhere({*in_scope, *offered})
        if self._request.placement.failed and self._best < Stage.ROOM:
            return reasons.NO_SUITABLE_HOST
        return _CODES.get(self._best, reasons.NO_SUITABLE_HOST)

    def _search_scope(self, roots: list[str]) -> None:
        """The hosts in the request's zone and aggregates."""
        queries, refusals = (
            self._constraints.everything.queries,
            self._hosts.refusals,
        )
        for read in self._trees.read(
            roots, self._constraints.scope, queries[0]
        ):
            self._search(read)
            for root in read:
                if root not in refusals:
                    refusals[root] = self._why_not_offered(root)
            # The cause is known. In a small cloud the reads go on, so that
            # the log line counts every host.
            if self._best is Stage.ROOM and len(refusals) > _FIRST_BATCH:
                return
        if not all(map(self._request.usage.knows, roots)):
            self._best = max(self._best, Stage.UNKNOWN)

    def _search_elsewhere(self, searched: set[str]) -> None:
        """Would the flavor and the image fit a host that was not allowed?"""
        constraints, trees = self._constraints, self._trees
        rings = [(constraints.zone_scope, Stage.OTHER)]
        if constraints.zone_scope:
            rings.append(('', Stage.ZONE))
        for scope, stage in rings:
            roots = [r for r in trees.listing(scope) if r not in searched]
            searched.update(roots)
            for read in trees.read(
                roots, scope, constraints.everything.queries[0]
            ):
                for _, (reached, _) in self._stops(read):
                    if reached > Stage.IMAGE:
                        self._best = stage
                        return
                    self._best = max(self._best, reached)
            if not all(map(self._request.usage.knows, roots)):
                self._best = stage
                return

    def _search(self, roots: Sequence[str]) -> None:
        if self._best is Stage.ROOM:
            return
        refusals = self._hosts.refusals
        for root, (stage, refusal) in self._stops(roots):
            first = refusals.get(root)
            # The survey may know more: which resource a failed claim was
            # short of, or why an offered host never reached the filters.
            if first is None or (
                first.code in (refusal.code, reasons.OTHER_FILTER)
                and not first.facts
            ):
                refusals[root] = refusal
            self._best = max(self._best, stage)
            if stage is Stage.ROOM:
                return

    def _stops(self, roots: Sequence[str]) -> Iterator[tuple[str, Stop]]:
        """Loads a host's state only if its providers could hold the flavor."""
        queries, large_enough = self._constraints.of_flavor.queries, []
        for root in roots:
            refusal = self._trees.judge(root, queries, empty=True)
            if refusal and not self._image_lifts_it(root):
                yield root, (Stage.FLAVOR, refusal)
            else:
                large_enough.append(root)
        for batch in large_enough[:_FIRST_BATCH], large_enough[_FIRST_BATCH:]:
            states = self._hosts.states(batch)
            for root in batch:
                yield root, self._stop(root, states.get(root))

    def _image_lifts_it(self, root: str) -> bool:
        """An image that asks for pinned CPUs needs no VCPU, for example."""
        queries = self._constraints.with_image.queries
        return not self._trees.judge(root, queries, empty=True)

    def _stop(self, root: str, state: Any) -> Stop:
        constraints = self._constraints
        by_filter = self._judge_filters(state) if state else {}
        refusal = self._judge_needs(root, state, constraints.with_image)
        of_flavor = by_filter.get(Stage.FLAVOR) or (
            refusal and self._judge_needs(root, state, constraints.of_flavor)
        )
        if of_flavor:
            return Stage.FLAVOR, of_flavor
        if refusal := refusal or by_filter.get(Stage.IMAGE):
            return Stage.IMAGE, refusal
        if state is None:
            return Stage.OTHER, _NOT_LOADED
        if self._hosts.is_ignored(state):
            return Stage.OTHER, Refusal('source-host')
        if refusal := by_filter.get(Stage.OTHER):
            return Stage.OTHER, refusal
        if refusal := self._judge_everything(root, empty=True):
            of_devices = refusal.code in (
                *OwnershipRule.codes,
                placement_refusals.RESOURCE_MISSING,
            )
            return Stage.DEVICES if of_devices else Stage.OTHER, refusal
        if not self._has_devices(state):
            return Stage.DEVICES, Refusal('pci-no-fit')
        if refusal := by_filter.get(Stage.SERVICE):
            return Stage.SERVICE, refusal
        return self._last_stop(root, state)

    def _last_stop(self, root: str, state: Any) -> Stop:
        """For a host that would take the guest if it were empty."""
        refusal = self._why_not_offered(root)
        if refusal.code == placement_refusals.HOST_DISABLED:
            return Stage.SERVICE, refusal
        if refusal.code != reasons.PROVIDER_FULL:
            hosts = self._hosts
            found = hosts.next_refusals.get(root) or hosts.refusals.get(root)
            refusal = found or refusal
        # NUMA can refuse an empty host too, for its networks or devices.
        if refusal.code == 'numa-no-fit' and not state.num_instances:
            return Stage.UNKNOWN, refusal
        return _STAGE_BY_CODE.get(refusal.code, Stage.UNKNOWN), refusal

    def _why_not_offered(self, root: str) -> Refusal:
        traits = self._request.usage.traits(root)
        if os_traits.COMPUTE_STATUS_DISABLED in traits:
            return Refusal(placement_refusals.HOST_DISABLED)
        refusal = self._judge_everything(root, empty=False)
        return refusal or Refusal('not-offered')

    def _judge_everything(self, root: str, *, empty: bool) -> Refusal | None:
        request = self._request
        # No trait can keep a device without an owner out of a query.
        owned_only = request.settings.refuse_unowned and request.is_enabled(
            OwnershipRule.filter_name
        )
        queries = self._constraints.everything.queries
        return self._trees.judge(
            root, queries, empty=empty, owned_only=owned_only
        )

    def _judge_needs(
        self, root: str, state: Any, needs: Needs
    ) -> Refusal | None:
        """Could the host hold such a guest, if it were empty?"""
        # Placement has checked the units of the hosts that it offered.
        for_units = None if root in self._hosts.offered else state
        refusal = self._trees.judge(
            root, needs.queries, empty=True, state=for_units
        )
        if refusal or state is None:
            return refusal
        if numa.may_fit_when_empty(needs.topology, state):
            return None
        return Refusal('numa-no-fit')

    def _has_devices(self, state: Any) -> bool:
        """Nova lists only free devices, so absent and taken look the same."""
        asked = field(self._request.spec, 'pci_requests')
        if not (asked and asked.requests):
            return True
        pools = state.pci_stats
        return bool(pools and pools.support_requests(asked.requests, {}))

    def _judge_filters(self, state: Any) -> dict[Stage, Refusal]:
        found: dict[Stage, Refusal] = {}
        for each, stage in self._filters:
            if refusal := self._hosts.judge(each, state):
                found.setdefault(
                    stage if refusal.lasting else Stage.OTHER, refusal
                )
        return found

    def _filters_to_run(self) -> list[tuple[Any, Stage]]:
        """The filters that may refuse even an empty host, with their stages.

        Of those that are not known here, only the ones that removed a host.
        """
        hosts = self._hosts
        unexplained = {
            name
            for uuid, name in hosts.removed_by.items()
            if hosts.refusals[uuid].code not in _EXPLAINED
        }
        found = []
        for each in self._request.host_manager.enabled_filters:
            name = type(each).__name__
            depends_on = filter_facts.depends_on(type(each))
            if name == 'ComputeFilter':
                found.append((each, Stage.SERVICE))
            elif name in filter_facts.BY_SETUP or name in unexplained:
                stage = _STAGE_BY_DEPENDS.get(depends_on, Stage.OTHER)
                found.append((each, stage))
        return found
