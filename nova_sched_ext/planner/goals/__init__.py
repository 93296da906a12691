"""The goals of ``plan``, and the questions of ``capacity``."""
