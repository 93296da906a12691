from nova_sched_ext.policy import smt
from nova_sched_ext.prefilters import base
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request


class SMTPolicyPrefilter(base.Prefilter):
    """Put the thread policy into every query; nova omits the fallback."""

    filter_name = 'SMTPolicyFilter'

    def amend(self, query: Query, request: Request) -> None:
        wanted = smt.wants_smt(request.once(demand.thread_policy))
        if wanted is not None:
            trait = smt.placement_trait(request.settings.smt_trait)
            query.set_host_trait(trait, required=wanted)
