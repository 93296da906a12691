"""Device ownership for one request."""

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import ownership
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import base


class OwnershipRule(base.Rule):
    filter_name = 'ProviderOwnerFilter'
    codes = (
        reasons.WRONG_OWNER,
        reasons.OWNER_MISSING,
        reasons.OWNER_CONFLICT,
    )
    depends_on = model.Depends.FLAVOR | model.Depends.IMAGE

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._owners = request.once(demand.DeviceOwners)
        self._refuse_unowned = request.settings.refuse_unowned

    @property
    def applies(self) -> bool:
        queries = self.request.facts.queries
        return not queries or any(
            ownership.is_device_class(resource_class)
            for query in queries
            for _, group in query.groups()
            for resource_class in group.resources
        )

    def amend_query(self, query: Query) -> None:
        """Keep the other service's devices from filling Placement's answer."""
        for suffix, group in query.groups():
            wanted = self._owners.of(suffix)
            if wanted is None or not any(
                map(ownership.is_device_class, group.resources)
            ):
                continue
            # Forbidding the other owner's traits still allows providers that
            # have no owner.
            group.forbidden_traits.update(
                ownership.MARKS[ownership.rival(wanted)]
            )
            if not self._refuse_unowned:
                continue
            if wanted is model.Owner.CYBORG:
                group.required_traits.add(wanted.value)
            else:
                # Requiring OWNER_NOVA would not exclude unowned devices,
                # because the compute node's own trait satisfies the unsuffixed
                # group. And before nova 34, compute nodes lack the trait. So
                # get every candidate, and let the filter choose.
                query.lift_limit()

    def judge(self, host: Host) -> model.Refusal | None:
        return host.prune(self._judge_candidate)

    def _judge_candidate(
        self, host: Host, candidate: candidates.Candidate
    ) -> model.Refusal | None:
        for suffix, providers in candidate['mappings'].items():
            wanted = self._owners.of(suffix)
            if wanted is None:
                continue
            for provider in providers:
                # The compute node itself is nova's, whatever it is tagged.
                if provider == host.uuid and wanted is model.Owner.NOVA:
                    continue
                held = candidates.held_on(candidate, provider)
                if not any(map(ownership.is_device_class, held)):
                    continue
                if refusal := self._judge_provider(host, provider, wanted):
                    return refusal
        return None

    def _judge_provider(
        self, host: Host, provider: str, wanted: model.Owner
    ) -> model.Refusal | None:
        usage = self.request.usage
        if not usage.knows(host.uuid):
            return base.UNPROVEN
        if usage.is_sharing(provider):
            return None
        return ownership.judge(
            wanted, usage.facts(provider), refuse_unowned=self._refuse_unowned
        )
