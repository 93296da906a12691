"""One module for each goal of ``plan``."""
