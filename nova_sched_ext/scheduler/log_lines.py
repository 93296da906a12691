"""The log lines that the scheduler writes and ``report`` reads back."""

#: The start-up line begins so, and goes on with the mode.
STARTED = 'nova_sched_ext is loaded: mode '
