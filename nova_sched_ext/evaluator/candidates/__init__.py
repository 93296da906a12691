"""Placement's answer to a query, worked out one host at a time.

The tests compare the results with those of the real Placement.
"""
