"""Wraps nova's scheduler, for what a filter alone cannot see or do.

``wrappers.py`` installs the wrappers and follows a request from start to end.
No other package patches nova's scheduler.
"""
