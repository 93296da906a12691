"""Scheduler weighers.

To use them, add ``nova_sched_ext.weights.all_weighers`` to
``[filter_scheduler] weight_classes``, after nova's own.
"""

from nova.scheduler import weights as nova_weights

from nova_sched_ext import plugins
from nova_sched_ext import prefilters
from nova_sched_ext.scheduler.hook import wrappers

NAMESPACE = 'nova_sched_ext.weighers'


def all_weighers() -> list[type]:
    """The weighers of every package's entry points. Installs the hook."""
    classes = plugins.load_classes(
        NAMESPACE,
        nova_weights.BaseHostWeigher,
        reserved=nova_weights.all_weighers(),
    )
    wrappers.install(prefilters.all_prefilters())
    return classes
