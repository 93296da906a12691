from nova_sched_ext import model
from nova_sched_ext.policy import smt
from nova_sched_ext.prefilters import base
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request


class SMTAliasPrefilter(base.Prefilter):
    """Send COMPUTE_SMT under the name that Placement knows."""

    depends_on = model.Depends.FLAVOR | model.Depends.IMAGE

    def acts_on(self, request: Request) -> bool:
        # It acts in report mode too, or flavors with the name could not boot.
        return True

    def amend(self, query: Query, request: Request) -> None:
        trait = smt.placement_trait(request.settings.smt_trait)
        query.rename_trait(smt.ALIAS, trait)
