"""Why a request found no host.

The fault may say "no room" only if some host suits the request and lacks
nothing but room. So a ``Diagnosis`` asks two questions in turn:

1. Did a host with room fail only for a server group, a hint or the thread
   policy? ``hosts.py`` runs the other filters again to find out.
2. Otherwise, how close does the best host come? ``survey.py`` takes hosts
   through a series of stages, as if they were empty. It also looks at the
   hosts that Placement did not offer, which ``trees.py`` reads.
"""

from urllib import parse

from nova.scheduler import utils as scheduler_utils
import os_resource_classes as orc

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.allocation_candidates import Candidates
from nova_sched_ext.scheduler.hook.diagnosis.closest_host import ClosestHost
from nova_sched_ext.scheduler.hook.diagnosis.hosts import Hosts
from nova_sched_ext.scheduler.hook.diagnosis.request_constraints import (
    Constraints,
)
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import spread
from nova_sched_ext.scheduler.rules.smt import SMTRule

_CAP_FILTER = spread.SpreadRule.filter_name
#: Nova's filter for each hard policy, and the code for what it refuses.
_POLICIES = {
    'anti-affinity': (
        'ServerGroupAntiAffinityFilter',
        reasons.ANTI_AFFINITY_FULL,
    ),
    'affinity': (
        'ServerGroupAffinityFilter',
        reasons.AFFINITY_HOST_UNAVAILABLE,
    ),
}
_SMT_FILTERS = (
    SMTRule.filter_name,
    'NUMATopologyFilter',
    'FastNUMATopologyFilter',
)
_DOMAIN_CODES = (reasons.FAILURE_DOMAIN_FULL, reasons.FAILURE_DOMAIN_MISSING)
#: These codes speak of every host, but only the requested one was allowed.
_FOR_A_REQUESTED_HOST = {
    reasons.NO_CAPACITY: reasons.REQUESTED_HOST_FULL,
    reasons.DEVICES_UNAVAILABLE: reasons.REQUESTED_HOST_REFUSED,
    reasons.HOSTS_UNAVAILABLE: reasons.REQUESTED_HOST_REFUSED,
    reasons.NO_SUITABLE_HOST: reasons.REQUESTED_HOST_REFUSED,
}


class Diagnosis:
    """``code`` is for the user, and the rest for the operator's log."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._candidates = request.once(Candidates)
        self._hosts = Hosts(request, self._candidates.by_host())
        self.constraints = Constraints(request)
        self.code = self._find_code()
        #: The first reason against each host, by compute node UUID.
        self.refusals = self._hosts.refusals

    def _find_code(self) -> str:
        if scheduler_utils.request_is_rebuild(self._request.spec):
            if self._refused_by(self._filters_that_read(model.Depends.IMAGE)):
                return reasons.REBUILD_IMAGE_UNSUPPORTED
            return reasons.NO_SUITABLE_HOST
        code = (
            self._why_not_judged()
            or self._only_obstacle()
            or fallback.safely(self._search)
            or reasons.NO_SUITABLE_HOST
        )
        if self.constraints.host:
            return _FOR_A_REQUESTED_HOST.get(code, code)
        return code

    def _search(self) -> str:
        return ClosestHost(self._request, self.constraints, self._hosts).code()

    def _why_not_judged(self) -> str | None:
        request = self._request
        if (
            request.is_enabled(_CAP_FILTER)
            and request.once(spread.SpreadRule).invalid
        ):
            return reasons.INVALID_HINT
        if self._refused_for(reasons.GROUP_UNREADABLE):
            return reasons.GROUP_UNREADABLE
        if self._candidates.failed and self._image_has_an_unknown_trait():
            return reasons.IMAGE_FITS_NO_HOST
        if self._candidates.failed or self._refused_for(
            reasons.PLACEMENT_UNAVAILABLE
        ):
            return reasons.PLACEMENT_UNAVAILABLE
        # Nova gave up before it asked Placement. Its own words say why.
        return None if request.facts.queries else reasons.NO_SUITABLE_HOST

    def _only_obstacle(self) -> str | None:
        """The wish without which a host would have taken the guest."""
        any_fits = self._hosts.any_fits
        self._note_hosts_against_the_policy()
        if any_fits(self._refused_for(*_DOMAIN_CODES), _CAP_FILTER):
            return reasons.FAILURE_DOMAIN_FULL
        for name, code in _POLICIES.values():
            if any_fits(self._refused_for(code), _CAP_FILTER, name):
                return code
        for_hints = self._filters_that_read(model.Depends.HINTS)
        if any_fits(self._refused_by(for_hints), *for_hints):
            return reasons.HINT_UNMET
        self._note_hosts_hidden_by_smt()
        if any_fits(self._refused_for(*SMTRule.codes), *_SMT_FILTERS):
            return reasons.THREAD_POLICY_UNAVAILABLE
        return None

    def _refused_for(self, *codes: str) -> list[str]:
        refusals = self._hosts.refusals
        return [uuid for uuid, why in refusals.items() if why.code in codes]

    def _refused_by(self, names: list[str]) -> list[str]:
        removed_by = self._hosts.removed_by
        return [uuid for uuid, name in removed_by.items() if name in names]

    def _filters_that_read(self, only: model.Depends) -> list[str]:
        return [
            type(each).__name__
            for each in self._request.host_manager.enabled_filters
            if filter_facts.depends_on(type(each)) == only
        ]

    def _image_has_an_unknown_trait(self) -> bool:
        """Placement rejects a query for a trait that nobody has created."""
        image = demand.image_of(self._request.spec)
        traits = set(image.properties.get('traits_required') or ())
        traits.discard(smt.ALIAS)
        if not traits:
            return False
        names = parse.quote(','.join(sorted(traits)))
        body = self._request.placement.get(f'/traits?name=in:{names}')
        return body is not None and not traits.issubset(body['traits'])

    def _note_hosts_against_the_policy(self) -> None:
        """Find them all, even those that an earlier filter had removed."""
        request, hosts = self._request, self._hosts
        group = field(request.spec, 'instance_group')
        if not group or field(group, 'policy') not in _POLICIES:
            return
        name, code = _POLICIES[group.policy]
        for each in request.host_manager.enabled_filters:
            if type(each).__name__ == name:
                for state in hosts.allowed_states(list(hosts.offered)):
                    if not each.host_passes(state, request.spec):
                        hosts.refusals[state.uuid] = model.Refusal(
                            code, {'filter': name}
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
            for uuid, candidates in self._candidates.probe(query).items():
                # Free VCPU is no room for a pinned guest where there is PCPU.
                if not (is_fallback and request.usage.of(uuid, orc.PCPU)):
                    self._hosts.offered.setdefault(uuid, candidates)
                    self._hosts.refusals.setdefault(uuid, refusal)
