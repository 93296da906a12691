"""Carries a plan of moves out through the compute API.

It keeps no journal. How far a plan has got is read from the cloud, so a run
may end at any moment, and the next may be on another machine.
"""
