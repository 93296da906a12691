"""Ends a program with a message and a status, whatever stops it."""

from collections.abc import Callable, Iterator
import contextlib
import io
import logging
import os
import sys
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress

_EXIT_INTERRUPTED = 130
_CANNOT_WRITE = 'Cannot write to standard output'


class _Lost(BaseException):
    """Standard output is full or closed.

    It is not an Exception, which oslo.upgradecheck would print as a traceback.
    """

    def __init__(self, error: OSError) -> None:
        self.error = error


class _Watched:
    """Wraps stdout, to tell its errors from those of other files."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        return _watching()(found) if name in ('write', 'flush') else found


@contextlib.contextmanager
def _watching() -> Iterator[None]:
    progress.show.wipe()
    try:
        yield
    except OSError as error:
        raise _Lost(error) from None


def guarded(program: str, work: Callable[[], int], error_status: int) -> int:
    """The exit status of ``work``, if all that it printed was written."""
    # Nova's libraries warn of their own deprecations as they load.
    logging.captureWarnings(True)
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    if sys.stdout is None:
        output.complain(program, f'{_CANNOT_WRITE}: it is closed')
        return error_status
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not lose the result.
        sys.stdout.reconfigure(errors='backslashreplace')
    progress.show.wipe()
    watched: Any = _Watched(sys.stdout)
    try:
        with contextlib.redirect_stdout(watched):
            try:
                return work()
            finally:
                watched.flush()
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except errors.Error as error:
        output.complain(program, str(error))
    except _Lost as lost:
        # Python flushes stdout again at exit, and would complain then.
        with open(os.devnull, 'wb') as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        # A reader such as "head" closes the pipe on purpose, which is no
        # error.
        if not isinstance(lost.error, BrokenPipeError):
            cause = lost.error.strerror or lost.error
            output.complain(program, f'{_CANNOT_WRITE}: {cause}')
    return error_status
