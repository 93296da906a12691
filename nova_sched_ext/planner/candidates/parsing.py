"""Moved to ``scheduler``. This file goes when its callers have moved."""

from nova_sched_ext.scheduler.parsing import EACH_HOST
from nova_sched_ext.scheduler.parsing import Group
from nova_sched_ext.scheduler.parsing import Query

__all__ = ['EACH_HOST', 'Group', 'Query']
