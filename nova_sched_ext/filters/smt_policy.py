from nova_sched_ext.filters import base
from nova_sched_ext.scheduler.rules import smt


class SMTPolicyFilter(base.RuleFilter):
    """Refuse hosts that would break ``cpu_thread_policy``."""

    rule = smt.SMTRule
