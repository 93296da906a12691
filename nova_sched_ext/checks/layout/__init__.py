"""Checks of how guests lie over hosts, racks and zones."""
