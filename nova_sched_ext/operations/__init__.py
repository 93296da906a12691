"""Mending a cloud in place: a plan first, and then its steps."""
