"""The goals of ``plan``, and the measures that only they use."""
