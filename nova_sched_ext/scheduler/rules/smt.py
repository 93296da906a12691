"""The thread policy of one request."""

import os_resource_classes as orc

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import base


class SMTRule(base.Rule):
    filter_name = 'SMTPolicyFilter'
    codes = (reasons.SMT_FORBIDDEN, reasons.SMT_REQUIRED)
    depends_on = model.Depends.FLAVOR | model.Depends.IMAGE

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._policy = request.once(demand.thread_policy)
        self._trait = smt.placement_trait(request.settings.smt_trait)

    @property
    def applies(self) -> bool:
        return smt.wants_smt(self._policy) is not None

    def amend_query(self, query: Query) -> None:
        """Nova leaves the thread policy out of its fallback query."""
        wanted = smt.wants_smt(self._policy)
        if wanted is not None:
            query.set_host_trait(self._trait, required=wanted)

    def judge(self, host: Host) -> model.Refusal | None:
        cells, usage = host.cells, self.request.usage
        has_threads = cpu.threads_per_core(cells) > 1 if cells else None
        if usage.knows(host.uuid):
            has_trait = self._trait in usage.traits(host.uuid)
        # Placement could not be read, so the trait has to be inferred.
        elif has_threads:
            has_trait = True
        elif self._was_in_query(host):
            has_trait = bool(smt.wants_smt(self._policy))
        else:
            return base.UNPROVEN
        return smt.judge(
            self._policy, has_trait=has_trait, has_threads=has_threads
        )

    def _was_in_query(self, host: Host) -> bool:
        """Nova itself puts the standard trait into its query for PCPU."""
        return self._trait == smt.STANDARD_TRAIT and any(
            orc.PCPU in candidates.held_on(candidate, host.uuid)
            for candidate in host.candidates
        )
