"""Placement's answer to a query, worked out one host at a time.

Real Placement is its oracle in the tests.
"""
