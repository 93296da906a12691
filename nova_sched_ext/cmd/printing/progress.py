"""Progress of a long run, on stderr."""

import sys
import time
from typing import TextIO

_BAR_WIDTH = 24
_SECONDS_BETWEEN_BARS = 0.1
_SECONDS_BETWEEN_LINES = 10.0
_CLEAR_LINE = '\r\x1b[K'


class Progress:
    """A context manager to call with ``(stage, done, total)``.

    A terminal gets one bar, which is wiped at the end. A log file gets a
    line after each long silence, so a short run leaves nothing in it.
    """

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream
        self._shown_at = time.monotonic()
        #: The stage of the bar that is on the terminal, if one is.
        self._stage: str | None = None

    def __enter__(self) -> 'Progress':
        return self

    def __exit__(self, *exception: object) -> None:
        self.wipe()

    def wipe(self) -> None:
        """Makes way for other output. The next call shows the bar again."""
        if self._stage is not None:
            self._write(_CLEAR_LINE)
        self._stage, self._shown_at = None, time.monotonic()

    def __call__(self, stage: str, done: int = 0, total: int = 0) -> None:
        """A total of 0 stands for a stage of unknown length."""
        waited = time.monotonic() - self._shown_at
        count = f' {done}/{total}' if total else ''
        if not (self._stream or sys.stderr).isatty():
            if waited >= _SECONDS_BETWEEN_LINES:
                self._write(f'{stage}{count}\n')
        elif stage != self._stage or waited >= _SECONDS_BETWEEN_BARS:
            self._write(f'{_CLEAR_LINE}{stage}{_bar(done, total)}{count}')
            self._stage = stage

    def _write(self, text: str) -> None:
        print(text, end='', file=self._stream or sys.stderr, flush=True)
        self._shown_at = time.monotonic()


def _bar(done: int, total: int) -> str:
    if not total:
        return ' ...'
    filled = _BAR_WIDTH * min(done, total) // total
    return f' [{"#" * filled:.<{_BAR_WIDTH}}]'


#: The progress of the running command. Whatever it prints wipes the bar first.
show = Progress()
