from nova_sched_ext.prefilters import base
from nova_sched_ext.scheduler.rules import ownership


class ProviderOwnerPrefilter(base.RulePrefilter):
    """Keep the other service's devices from using up the result limit."""

    rule = ownership.OwnershipRule
