from nova_sched_ext.filters import base
from nova_sched_ext.scheduler.rules import overcommit


class OvercommitFilter(base.RuleFilter):
    """Hold hosts to their aggregate ratios, and drop filled candidates."""

    rule = overcommit.OvercommitRule
