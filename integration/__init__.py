"""A real multi-process OpenStack cloud on loopback, and its tests."""
