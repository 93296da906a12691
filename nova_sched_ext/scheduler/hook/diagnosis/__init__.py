"""Why a request found no host.

The fault may say "no room" only if some host suits the request and lacks
nothing but room. So a ``Diagnosis`` asks two questions in turn:

1. Did a host with room fail only for a server group, a hint or the thread
   policy? ``filter_results.py`` runs the other filters again to find out.
2. Otherwise, how close does the best host come? ``closest_host.py`` takes the
   hosts through a series of stages, as if they were empty.

Both may need hosts that Placement did not offer. ``provider_trees.py`` reads
those, within the limit of ``budget.py``. Past that limit the code is neutral.
"""

from collections.abc import Iterator
from urllib import parse

from nova.scheduler import utils as scheduler_utils

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.allocation_candidates import Candidates
from nova_sched_ext.scheduler.hook.diagnosis import budget
from nova_sched_ext.scheduler.hook.diagnosis.closest_host import ClosestHost
from nova_sched_ext.scheduler.hook.diagnosis.filter_results import (
    FilterResults,
)
from nova_sched_ext.scheduler.hook.diagnosis.provider_trees import Trees
from nova_sched_ext.scheduler.hook.diagnosis.request_constraints import (
    Constraints,
)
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
#: The codes that replace those about every host if the request names one.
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
        self._hosts = FilterResults(request, self._candidates.by_host())
        self.constraints = Constraints(request)
        #: Whether the budget ran out before the cause was found.
        self.cut_short = False
        self.code = self._find_code()
        #: The first reason against each host, by compute node UUID.
        self.refusals = self._hosts.refusals

    def _find_code(self) -> str:
        if scheduler_utils.request_is_rebuild(self._request.spec):
            if self._refused_by(self._filters_that_read(model.Depends.IMAGE)):
                return reasons.REBUILD_IMAGE_UNSUPPORTED
            return reasons.NO_SUITABLE_HOST
        code = fallback.safely(self._find_cause) or reasons.NO_SUITABLE_HOST
        if not self.constraints.host:
            return code
        # Room would not help a host that runs the other kind of guest.
        conflicts = self._refused_for(reasons.PINNED_FLOATING_CONFLICT)
        if code == reasons.NO_CAPACITY and conflicts:
            return reasons.REQUESTED_HOST_REFUSED
        return _FOR_A_REQUESTED_HOST.get(code, code)

    def _find_cause(self) -> str | None:
        request, hosts = self._request, self._hosts
        try:
            return (
                self._why_not_judged()
                or self._only_obstacle()
                or ClosestHost(request, self.constraints, hosts).code()
            )
        except budget.BudgetSpent:
            self.cut_short = True
            return None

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
        # If nova gave up before it asked Placement, its own text says why.
        return None if request.facts.queries else reasons.NO_SUITABLE_HOST

    def _only_obstacle(self) -> str | None:
        """The code of a condition that alone rules out a host with room."""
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
        if any_fits(
            self._refused_for(*SMTRule.codes), *_SMT_FILTERS
        ) or any_fits(self._hosts_hidden_by_smt(), *_SMT_FILTERS):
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
        """Marks the hosts that the group rules out, whatever else does."""
        request, hosts = self._request, self._hosts
        policy = field(request.spec, 'instance_group', 'policy')
        if policy not in _POLICIES:
            return
        name, code = _POLICIES[policy]
        for each in request.host_manager.enabled_filters:
            if type(each).__name__ == name:
                for state in hosts.allowed_states(list(hosts.offered)):
                    if not each.host_passes(state, request.spec):
                        hosts.refusals[state.uuid] = model.Refusal(
                            code, {'filter': name}
                        )

    def _hosts_hidden_by_smt(self) -> Iterator[str]:
        """The hosts with room that the query left out for their SMT trait."""
        request, hosts = self._request, self._hosts
        sent = request.facts.queries[0]
        trait = smt.placement_trait(request.settings.smt_trait)
        wanted = smt.wants_smt(request.once(demand.thread_policy))
        if wanted is None and (wanted := sent.host_trait(trait)) is None:
            return
        refusal = model.Refusal(
            reasons.SMT_REQUIRED if wanted else reasons.SMT_FORBIDDEN
        )
        trees = request.once(Trees)
        queries = self.constraints.everything.queries
        for roots in trees.read(self.constraints.scope, queries[0]):
            for root in roots:
                has_smt = trait in request.usage.traits(root)
                hidden = has_smt != wanted or sent.contradicts_itself
                if (
                    hidden
                    and root not in hosts.offered
                    and not trees.judge_now(root, queries)
                ):
                    hosts.offered[root] = [trees.candidate(root, queries)]
                    hosts.refusals[root] = refusal
                    yield root
