"""Tempest tests of the scheduling rules of nova-sched-ext."""
