"""Moved to ``scheduler``. This file goes when its callers have moved."""

from nova_sched_ext.scheduler.filter_facts import depends_on
from nova_sched_ext.scheduler.filter_facts import describe

__all__ = ['depends_on', 'describe']
