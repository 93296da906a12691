"""Reads and sums up nova-scheduler's logs, for ``report``."""
