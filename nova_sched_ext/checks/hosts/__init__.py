"""Checks of the hosts, and of what their guests hold on them."""
