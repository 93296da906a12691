from nova_sched_ext.prefilters import base
from nova_sched_ext.scheduler.rules import smt


class SMTPolicyPrefilter(base.RulePrefilter):
    """Put the thread policy into every query, even nova's second one."""

    rule = smt.SMTRule
