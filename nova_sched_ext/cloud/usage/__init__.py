"""Reads the guests' measured CPU use from Prometheus into a cloud."""
