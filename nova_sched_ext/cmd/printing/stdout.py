"""A standard output that is full or closed ends a command with a message."""

from collections.abc import Callable, Iterator
import contextlib
import io
import os
import sys
from typing import Any


class _Lost(BaseException):
    """No Exception, which oslo.upgradecheck would print as a traceback."""

    def __init__(self, error: OSError) -> None:
        self.error = error


class _Watched:
    """Tells the stream's errors from those of every other file."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> Any:
        with _watching():
            return self._stream.write(text)

    def flush(self) -> None:
        with _watching():
            self._stream.flush()


@contextlib.contextmanager
def _watching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _Lost(error) from None


def guarded(program: str, work: Callable[[], int], error_status: int) -> int:
    """The exit status of ``work``, if all that it printed was written."""
    if sys.stderr is None:
        sys.stderr = io.StringIO()
    if sys.stdout is None:
        _complain(program, 'it is closed')
        return error_status
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not lose the result.
        sys.stdout.reconfigure(errors='backslashreplace')
    watched: Any = _Watched(sys.stdout)
    try:
        with contextlib.redirect_stdout(watched):
            try:
                return work()
            finally:
                watched.flush()
    except _Lost as lost:
        # Python flushes stdout again at exit, and would complain then.
        with open(os.devnull, 'wb') as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        # A reader such as "head" has simply had enough.
        if not isinstance(lost.error, BrokenPipeError):
            _complain(program, lost.error.strerror or str(lost.error))
        return error_status


def _complain(program: str, cause: str) -> None:
    print(
        f'{program}: error: Cannot write to standard output: {cause}',
        file=sys.stderr,
    )
