"""The error that the command lines print without a traceback."""


class Error(Exception):
    """Something that the user can mend. The text names the cause."""
