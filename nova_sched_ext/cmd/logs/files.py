"""The lines of a log file, which may be compressed."""

import bz2
from collections.abc import Callable, Iterator
import contextlib
import gzip
import io
import lzma
import sys
from typing import Any, BinaryIO
import zlib

from nova_sched_ext import errors

_LONGEST_LINE_MIB = 16
_LONGEST_LINE = _LONGEST_LINE_MIB << 20


class _Unpacked(io.RawIOBase):
    """Decompresses bzip2 or xz, and raises if other data follows.

    ``bz2.open`` and ``lzma.open`` would drop that data without a word.
    """

    def __init__(self, raw: BinaryIO, decompressor: Callable[[], Any]) -> None:
        self._raw, self._new = raw, decompressor
        self._stream = decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unpacked = b''
        while not unpacked:
            packed = b''
            if self._stream.eof:
                packed = self._stream.unused_data or self._read()
                if not packed:
                    return 0
                self._stream = self._new()
            elif self._stream.needs_input and not (packed := self._read()):
                raise EOFError('the compressed data is cut off')
            unpacked = self._stream.decompress(packed, len(buffer))
        buffer[: len(unpacked)] = unpacked
        return len(unpacked)

    def _read(self) -> bytes:
        return self._raw.read(io.DEFAULT_BUFFER_SIZE)


def lines(path: str) -> Iterator[str]:
    """Each line, without its line break. The path ``-`` is standard input."""
    try:
        with _opened(path) as stream:
            line = ''
            while part := stream.readline(_LONGEST_LINE):
                # Logrotate's copytruncate and tar pad a log with zeros.
                line += part.replace('\0', '')
                if len(line) >= _LONGEST_LINE:
                    raise errors.Error(
                        f'Cannot read {path}: it has a line of more than '
                        f'{_LONGEST_LINE_MIB} MiB. Put each record on a line '
                        'of its own.'
                    )
                if line.endswith('\n'):
                    yield line[:-1]
                    line = ''
            yield line
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, 'strerror', None) or error
        raise errors.Error(f'Cannot read {path}: {cause}') from None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[io.TextIOWrapper]:
    source = sys.stdin.fileno() if path == '-' else path
    with open(source, 'rb', closefd=path != '-') as raw:
        head = raw.peek()
        stream: Any = raw
        if head.startswith(b'\x1f\x8b'):
            stream = gzip.GzipFile(fileobj=raw)
        elif head.startswith(b'BZh'):
            stream = io.BufferedReader(_Unpacked(raw, bz2.BZ2Decompressor))
        elif head.startswith(b'\xfd7zXZ'):
            stream = io.BufferedReader(_Unpacked(raw, lzma.LZMADecompressor))
        with io.TextIOWrapper(stream, 'utf-8', errors='replace') as text:
            yield text
