"""Scheduler filters.

To offer them to nova, add to ``[filter_scheduler]``::

    available_filters = nova.scheduler.filters.all_filters
    available_filters = nova_sched_ext.filters.all_filters
"""

from nova.scheduler import filters as nova_filters

from nova_sched_ext import plugins
from nova_sched_ext import prefilters
from nova_sched_ext.scheduler.hook import wrappers

NAMESPACE = 'nova_sched_ext.filters'


def all_filters() -> list[type]:
    """The filters of every package's entry points. Installs the hook."""
    classes = plugins.load_classes(
        NAMESPACE,
        nova_filters.BaseHostFilter,
        reserved=nova_filters.all_filters(),
    )
    wrappers.install(prefilters.all_prefilters())
    return classes
