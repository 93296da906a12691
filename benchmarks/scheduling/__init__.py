"""The CPU time of scheduling, with the plugin and without."""
