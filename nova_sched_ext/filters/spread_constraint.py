from nova_sched_ext.filters import base
from nova_sched_ext.scheduler.rules import spread


class SpreadConstraintFilter(base.RuleFilter):
    """Cap a server group's members in each failure domain."""

    rule = spread.SpreadRule
