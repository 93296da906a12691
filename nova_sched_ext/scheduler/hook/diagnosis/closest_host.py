"""Finds the host that comes closest to taking the guest, and what stops it.

Each host goes through the stages below, in order, until one stops it. The
latest stage that any host reaches is the cause. For example, the image is to
blame only if some host suits the flavor and none of those suits the image.
"""

from collections.abc import Iterable, Iterator
import enum
from typing import Any

from nova_sched_ext import reasons
from nova_sched_ext.model import Depends
from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler import numa
from nova_sched_ext.scheduler import placement_refusals
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.diagnosis import budget
from nova_sched_ext.scheduler.hook.diagnosis.filter_results import (
    FilterResults,
)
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
    #: The host refuses the guest for no reason that is known here.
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
#: The stage of each code, for a host that has passed the earlier stages.
_STAGE_BY_CODE = {
    **dict.fromkeys(OwnershipRule.codes, Stage.DEVICES),
    'pci-no-fit': Stage.DEVICES,
    'io-limit': Stage.SERVICE,
    'instance-limit': Stage.ROOM,
    'numa-no-fit': Stage.ROOM,
    placement_refusals.HOST_DISABLED: Stage.SERVICE,
    reasons.PROVIDER_FULL: Stage.ROOM,
}
#: ``Diagnosis`` has dealt with these, so their filters need not run again.
_EXPLAINED = {
    *SMTRule.codes,
    *SpreadRule.codes,
    reasons.AFFINITY_HOST_UNAVAILABLE,
    reasons.ANTI_AFFINITY_FULL,
    reasons.HINT_UNMET,
    reasons.PINNED_HOLDS_VCPU,
}
# Up to this many hosts, the search goes on after the cause is known, so that
# the log line of a small cloud counts every host.
_FEW_HOSTS = 8
_NOT_LOADED = Refusal('host-not-loaded')

Stop = tuple[Stage, Refusal]


class ClosestHost:
    def __init__(
        self, request: Request, constraints: Constraints, hosts: FilterResults
    ) -> None:
        self._request = request
        self._constraints = constraints
        self._hosts = hosts
        self._trees = request.once(Trees)
        self._best = Stage.NO_HOSTS
        self._stages = dict(_STAGE_BY_CODE)
        for each in request.host_manager.enabled_filters:
            codes = getattr(getattr(each, 'rule', None), 'room_codes', ())
            self._stages.update(dict.fromkeys(codes, Stage.ROOM))
        self._filters = self._filters_to_run()
        self._searched: set[str] = set()

    def code(self) -> str:
        """Also adds the hosts that it looks at to ``hosts.refusals``."""
        self._search(list(self._hosts.offered))
        try:
            if self._best < Stage.ROOM:
                self._search_scope()
        except budget.BudgetSpent:
            if self._best < Stage.ROOM:
                raise
        if self._best <= Stage.IMAGE and self._constraints.scope:
            self._search_elsewhere()
        if self._request.placement.failed and self._best < Stage.ROOM:
            return reasons.NO_SUITABLE_HOST
        return _CODES.get(self._best, reasons.NO_SUITABLE_HOST)

    def _read(self, scope: str) -> Iterator[list[str]]:
        return self._trees.read(scope, self._constraints.everything.queries[0])

    def _search_scope(self) -> None:
        """Look at the hosts in the request's zone and aggregates."""
        for roots in self._read(self._constraints.scope):
            self._search(roots)
            if self._best is Stage.ROOM and len(self._searched) > _FEW_HOSTS:
                return

    def _search_elsewhere(self) -> None:
        """Would the flavor and the image fit a host that was not allowed?"""
        scopes = [(self._constraints.zone_scope, Stage.OTHER)]
        if self._constraints.zone_scope:
            scopes.append(('', Stage.ZONE))
        for scope, stage in scopes:
            for roots in self._read(scope):
                for _, (reached, _) in self._stops(roots):
                    if reached > Stage.IMAGE:
                        self._best = stage
                        return
                    self._best = max(self._best, reached)

    def _search(self, roots: Iterable[str]) -> None:
        refusals = self._hosts.refusals
        for root, (stage, refusal) in self._stops(roots):
            first = refusals.get(root)
            # The new reason may say more: which resource a failed claim was
            # short of, or why an offered host never reached the filters.
            if first is None or (
                first.code in (refusal.code, reasons.OTHER_FILTER)
                and not first.facts
            ):
                refusals[root] = refusal
            self._best = max(self._best, stage)

    def _stops(self, roots: Iterable[str]) -> Iterator[tuple[str, Stop]]:
        """Each host, with the stage at which it stops and the reason.

        A HostState is slow to load. So a host whose providers already show
        that it cannot beat the best one is judged by those alone.
        """
        beaten: list[tuple[str, Stop]] = []

        def may_beat_the_best(root: str) -> bool:
            known = root in self._searched or (
                self._best is Stage.ROOM and root in self._hosts.refusals
            )
            self._searched.add(root)
            if known:
                return False
            stop = self._stop(root, None, units=False)
            if stop[0] > max(self._best, Stage.FLAVOR):
                stop = self._stop(root, None)
            if stop[0] > max(self._best, Stage.FLAVOR):
                return True
            beaten.append((root, stop))
            return False

        for batch in budget.batches(filter(may_beat_the_best, roots)):
            states = self._hosts.states(batch)
            for root in batch:
                stop = self._stop(root, states.get(root))
                if root not in states and stop[0] > Stage.IMAGE:
                    stop = Stage.OTHER, _NOT_LOADED
                yield root, stop
        yield from beaten

    def _stop(self, root: str, state: Any, units: bool = True) -> Stop:
        """Without a state, this is the latest stage that the host may reach.

        :param units: whether to judge the inventories' ``max_unit``.
        """
        constraints, hosts = self._constraints, self._hosts
        # Placement has checked the units of the hosts that it offered.
        units = units and root not in hosts.offered
        refusal = self._judge_needs(root, state, constraints.with_image, units)
        # The flavor alone may fail where it fits with the image: one that asks
        # for pinned CPUs needs no VCPU, for example.
        if refusal and (
            why := self._judge_needs(root, state, constraints.of_flavor, units)
        ):
            return Stage.FLAVOR, why
        by_filter = self._judge_filters(root, state)
        if why := by_filter.get(Stage.FLAVOR):
            return Stage.FLAVOR, why
        if refusal := refusal or by_filter.get(Stage.IMAGE):
            return Stage.IMAGE, refusal
        if state and hosts.is_ignored(state):
            return Stage.OTHER, Refusal('source-host')
        if refusal := by_filter.get(Stage.OTHER):
            return Stage.OTHER, refusal
        queries = constraints.everything.queries
        if refusal := self._trees.judge_empty(root, queries, owners=True):
            of_devices = refusal.code in (
                *OwnershipRule.codes,
                placement_refusals.RESOURCE_MISSING,
            )
            return Stage.DEVICES if of_devices else Stage.OTHER, refusal
        if state and not self._has_devices(state):
            return Stage.DEVICES, Refusal('pci-no-fit')
        if refusal := by_filter.get(Stage.SERVICE):
            return Stage.SERVICE, refusal
        return self._last_stop(root, state)

    def _last_stop(self, root: str, state: Any) -> Stop:
        """Why a host that would take the guest when empty refuses it now."""
        hosts, queries = self._hosts, self._constraints.everything.queries
        refusal = self._trees.judge_now(root, queries)
        if refusal is None or refusal.code not in self._stages:
            found = hosts.next_refusals.get(root) or hosts.refusals.get(root)
            refusal = found or refusal or Refusal('not-offered')
        # NUMA can refuse an empty host too, for its networks or devices.
        if refusal.code == 'numa-no-fit' and state and not state.num_instances:
            return Stage.UNKNOWN, refusal
        return self._stages.get(refusal.code, Stage.UNKNOWN), refusal

    def _judge_needs(
        self, root: str, state: Any, needs: Needs, units: bool
    ) -> Refusal | None:
        """Could the host hold such a guest, if it were empty?"""
        refusal = self._trees.judge_empty(root, needs.queries, units=units)
        if refusal or state is None:
            return refusal
        if numa.may_fit_when_empty(needs.topology, state):
            return None
        return Refusal('numa-no-fit')

    def _has_devices(self, state: Any) -> bool:
        """Nova lists only free devices, so missing and used look the same."""
        asked = field(self._request.spec, 'pci_requests', 'requests')
        pools = state.pci_stats
        return not asked or bool(pools and pools.support_requests(asked, {}))

    def _judge_filters(self, root: str, state: Any) -> dict[Stage, Refusal]:
        """Without a state, only the filter that removed the host counts."""
        hosts, found = self._hosts, dict[Stage, Refusal]()
        for each, stage in self._filters:
            if type(each).__name__ == hosts.removed_by.get(root):
                refusal: Refusal | None = hosts.original_refusals[root]
            else:
                refusal = state and hosts.judge(each, state)
            if refusal:
                found.setdefault(
                    stage if refusal.lasting else Stage.OTHER, refusal
                )
        return found

    def _filters_to_run(self) -> list[tuple[Any, Stage]]:
        """The filters that may refuse even an empty host, with their stages.

        A filter that is not known here is run only if it has removed a host.
        """
        hosts, explained = self._hosts, {*_EXPLAINED, *self._stages}
        unexplained = {
            name
            for uuid, name in hosts.removed_by.items()
            if hosts.refusals[uuid].code not in explained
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
