"""Wraps nova's scheduler, for what a filter alone cannot see or do.

``wrappers.py`` installs the wrappers and follows a request from start to end.
Nothing outside this package patches nova in a running nova-scheduler.
"""
