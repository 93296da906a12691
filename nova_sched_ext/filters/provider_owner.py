from nova_sched_ext.filters import base
from nova_sched_ext.scheduler.rules import ownership


class ProviderOwnerFilter(base.RuleFilter):
    """Give flavors nova's devices, and device profiles Cyborg's."""

    rule = ownership.OwnershipRule
