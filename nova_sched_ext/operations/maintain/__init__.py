"""Empties hosts in batches, runs a program for each, and enables them again.

The state file records only what the cloud cannot show, such as whether the
program has run. Everything else is read again for each batch.
"""
