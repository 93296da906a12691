"""Runs nova's real scheduler on a copy of a cloud.

``launch`` starts a ``worker`` process for each job. There ``embedded`` loads
the cloud into nova's databases and real Placement, or ``fast`` stands in for
them, and ``play`` acts as nova's conductor and computes. ``explain`` watches
one request on its way through. Each of them patches nova, but only in that
process.
"""
