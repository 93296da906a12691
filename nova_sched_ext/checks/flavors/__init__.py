"""Checks of the flavors."""
