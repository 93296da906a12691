from nova_sched_ext.filters import base
from nova_sched_ext.scheduler.rules import cpu


class CPUAccountingFilter(base.RuleFilter):
    """Keep pinned and floating guests apart, and charge what they take."""

    rule = cpu.CPURule
