"""The lines of a log file, which may be compressed."""

import bz2
from collections.abc import Iterator
import gzip
import io
import lzma
import pathlib
import sys
from typing import Any
import zlib

from nova_sched_ext import errors

_LONGEST_LINE_MIB = 16
_LONGEST_LINE = _LONGEST_LINE_MIB << 20
_BY_SUFFIX: dict[str, Any] = {'.gz': gzip, '.bz2': bz2, '.xz': lzma}


class _File(io.FileIO):
    """Notes its end, since bz2 and lzma stop silently at data not theirs."""

    was_read_to_end = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.was_read_to_end = not data
        return data


def lines(path: str) -> Iterator[str]:
    """Each line, without its line break. The path ``-`` is standard input."""
    source = sys.stdin.fileno() if path == '-' else path
    packer = _BY_SUFFIX.get(pathlib.PurePath(path).suffix.lower())
    try:
        with _File(source, closefd=path != '-') as raw:
            data = packer.open(raw) if packer else io.BufferedReader(raw)
            yield from _split(io.TextIOWrapper(data, 'utf-8', 'replace'))
            if packer and not raw.was_read_to_end:
                raise OSError('other data follows the compressed data')
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, 'strerror', None) or error
        raise errors.Error(f'Cannot read {path}: {cause}') from None


def _split(stream: io.TextIOWrapper) -> Iterator[str]:
    line = ''
    while part := stream.readline(_LONGEST_LINE):
        # Logrotate's copytruncate and tar pad a log with zeros.
        line += part.replace('\0', '')
        if len(line) >= _LONGEST_LINE:
            raise OSError(
                f'it has a line of more than {_LONGEST_LINE_MIB} MiB. Put '
                'each record on a line of its own.'
            )
        if line.endswith('\n'):
            yield line[:-1]
            line = ''
    yield line
