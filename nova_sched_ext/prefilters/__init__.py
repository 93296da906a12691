"""Prefilters amend each query that the scheduler sends to Placement."""
