"""Checks of how the scheduler is configured."""
