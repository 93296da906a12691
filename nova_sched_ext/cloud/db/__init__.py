"""Reads a running cloud. Nothing in this package writes to one."""

from nova_sched_ext.cloud.db.config import configure
from nova_sched_ext.cloud.db.reader import Reader
from nova_sched_ext.cloud.db.reader import read

__all__ = ['Reader', 'configure', 'read']
