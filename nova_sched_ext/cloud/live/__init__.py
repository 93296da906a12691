"""Reads a running cloud. Nothing in this package writes to one."""

from nova_sched_ext.cloud.live.config import configure
from nova_sched_ext.cloud.live.reader import Reader
from nova_sched_ext.cloud.live.reader import read

__all__ = ['Reader', 'configure', 'read']
