"""Why a request found no host.

A code that names a policy or a cap means that some host had room, and that
only the thing named kept the guest off it.
"""

from typing import Any

from nova import context as nova_context
from nova.scheduler import utils as scheduler_utils
import os_resource_classes as orc

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook import largest
from nova_sched_ext.scheduler.hook.offers import Offers
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import spread
from nova_sched_ext.scheduler.rules.smt import SMTRule

_CAP_FILTER = spread.SpreadRule.filter_name
_ANTI_AFFINITY_FILTER = 'ServerGroupAntiAffinityFilter'
_AFFINITY_FILTER = 'ServerGroupAffinityFilter'
#: Nova's filter for each hard policy, and the code for what it refuses.
_POLICIES = {
    'anti-affinity': (_ANTI_AFFINITY_FILTER, reasons.ANTI_AFFINITY_FULL),
    'affinity': (_AFFINITY_FILTER, reasons.AFFINITY_HOST_UNAVAILABLE),
}
_SMT_FILTERS = (
    SMTRule.filter_name,
    'NUMATopologyFilter',
    'FastNUMATopologyFilter',
)
_DOMAIN_CODES = (reasons.FAILURE_DOMAIN_FULL, reasons.FAILURE_DOMAIN_MISSING)
# A failing request must not cost much more than one that succeeds.
_MOST_HOSTS_RETRIED = 200


class Diagnosis:
    """``code`` for the user, and ``refusals`` by host for the operator."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._offers = request.once(Offers)
        self._offered = self._offers.by_host()
        self._states = {h.uuid: h.state for h in request.seen_hosts()}
        self._looked_for = set(self._states)
        by_nova = model.Refusal(reasons.OTHER_FILTER)
        self.refusals = {
            **dict.fromkeys(self._offered, by_nova),
            **request.refusals,
        }
        self.code = self._find_code()

    def _find_code(self) -> str:
        request = self._request
        if scheduler_utils.request_is_rebuild(request.spec):
            return reasons.NO_CAPACITY
        if (
            request.is_enabled(_CAP_FILTER)
            and request.once(spread.SpreadRule).invalid
        ):
            return reasons.INVALID_HINT
        if self._refused_for(reasons.GROUP_UNREADABLE):
            return reasons.GROUP_UNREADABLE
        if self._offers.failed or self._refused_for(
            reasons.PLACEMENT_UNAVAILABLE
        ):
            return reasons.PLACEMENT_UNAVAILABLE
        self._note_hosts_against_the_policy()
        if self._any_fits(self._refused_for(*_DOMAIN_CODES), _CAP_FILTER):
            return reasons.FAILURE_DOMAIN_FULL
        for name, code in _POLICIES.values():
            if self._any_fits(self._refused_for(code), _CAP_FILTER, name):
                return code
        self._note_hosts_hidden_by_smt()
        if self._any_fits(self._refused_for(*SMTRule.codes), *_SMT_FILTERS):
            return reasons.THREAD_POLICY_UNAVAILABLE
        if not largest.could_hold(request, self._states.values()):
            return reasons.FLAVOR_FITS_NO_HOST
        return reasons.NO_CAPACITY

    def _refused_for(self, *codes: str) -> list[str]:
        return [h for h, why in self.refusals.items() if why.code in codes]

    def _note_hosts_against_the_policy(self) -> None:
        """The hosts that nova's own server group filters turn away."""
        request = self._request
        group = field(request.spec, 'instance_group')
        if not group or field(group, 'policy') not in _POLICIES:
            return
        name, code = _POLICIES[group.policy]
        for each in request.host_manager.enabled_filters:
            if type(each).__name__ == name:
                for state in self._states_of(list(self._offered)):
                    if not each.host_passes(state, request.spec):
                        self.refusals[state.uuid] = model.Refusal(code)

    def _any_fits(self, uuids: list[str], *but_for: str) -> bool:
        """Would one of these hosts do, without the filters named?"""
        request = self._request
        others = [
            each
            for each in request.host_manager.enabled_filters
            if type(each).__name__ not in but_for
        ]
        return any(
            all(
                list(each.filter_all([state], request.spec) or ())
                for each in others
            )
            and any(
                map(request.usage.has_room_for, state.allocation_candidates)
            )
            for state in self._states_of(uuids[:_MOST_HOSTS_RETRIED])
        )

    def _note_hosts_hidden_by_smt(self) -> None:
        """Ask Placement for the hosts that the SMT trait ruled out."""
        request = self._request
        trait = smt.placement_trait(request.settings.smt_trait)
        wanted = smt.wants_smt(request.once(demand.thread_policy))
        for is_fallback, sent in enumerate(request.facts.queries):
            if wanted is None:
                wanted = sent.host_trait(trait)
            if wanted is None:
                return
            query = Query(sent.resources)
            query.drop_trait(smt.STANDARD_TRAIT)
            query.drop_trait(trait)
            if not sent.contradicts_itself:
                query.set_host_trait(trait, required=not wanted)
            refusal = model.Refusal(
                reasons.SMT_REQUIRED if wanted else reasons.SMT_FORBIDDEN
            )
            for uuid, candidates in self._offers.probe(query).items():
                # Free VCPU is no room for a pinned guest where there is PCPU.
                if not (is_fallback and request.usage.of(uuid, orc.PCPU)):
                    self._offered.setdefault(uuid, candidates)
                    self.refusals.setdefault(uuid, refusal)

    def _states_of(self, uuids: list[str]) -> list[Any]:
        """HostStates, also of hosts that never reached our filters."""
        request, states = self._request, self._states
        # Once only: those in a cell that is down cost a time-out.
        if unseen := [uuid for uuid in uuids if uuid not in self._looked_for]:
            self._looked_for.update(unseen)
            ignored = field(request.spec, 'ignore_hosts') or ()
            for state in request.host_manager.get_host_states_by_uuids(
                nova_context.get_admin_context(), unseen, request.spec
            ):
                if state.host not in ignored and state.uuid in self._offered:
                    state.allocation_candidates = self._offered[state.uuid]
                    states[state.uuid] = state
        return [states[uuid] for uuid in uuids if uuid in states]
