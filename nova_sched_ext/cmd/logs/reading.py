"""The plugin's own messages in a log, however it was kept."""

import bz2
from collections.abc import Callable, Iterator
import contextlib
import gzip
import io
import json
import lzma
import re
import sys
from typing import Any
import zlib

from nova_sched_ext import errors
from nova_sched_ext.scheduler import log_lines

_LONGEST_LINE = 1 << 24
_PACKED: dict[bytes, Callable[[Any], Any]] = {
    b'\x1f\x8b': gzip.open,
    b'BZh': bz2.open,
    b'\xfd7zXZ': lzma.open,
}
# Read as text, these would seem to hold no difference.
_NOT_TEXT = {
    b'LPKSHHRH': 'a binary journal; pipe it through "journalctl --file"',
    b'\x28\xb5\x2f\xfd': 'packed with zstd; pipe it through zstdcat',
    b'PK\x03\x04': 'a zip archive; unpack it',
    b'\xff\xfe': 'UTF-16; save it as UTF-8',
    b'\xfe\xff': 'UTF-16; save it as UTF-8',
}
# The journal's JSON gives a message with colours as a list of bytes.
_SIGNS = (
    log_lines.DIFFERENCE,
    log_lines.STARTED,
    '"MESSAGE":[',
    '"MESSAGE" : [',
)
_COLOUR = re.compile(r'(\x1b|#033)\[[\d;]*m')
_LOGGER = re.compile(r'\b(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) +\[?(\w+)\.\w')
#: Where oslo.log, the journal, Docker and Kolla's fluentd put the text.
_MESSAGE_KEYS = 'message', 'MESSAGE', 'log', 'Payload'
_OURS = 'nova_sched_ext'


def messages(path: str) -> Iterator[tuple[int, str]]:
    """Those that may matter, with their line numbers. ``-`` is stdin."""
    try:
        with _opened(path) as stream:
            lines = iter(lambda: stream.readline(_LONGEST_LINE), '')
            for number, line in enumerate(lines, 1):
                # As in lines that were copied from a web page.
                line = line.replace('\N{NO-BREAK SPACE}', ' ')
                if any(map(line.__contains__, _SIGNS)):
                    yield number, _our_message(line)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, 'strerror', None) or error
        raise errors.Error(f'Cannot read {path}: {cause}') from None


@contextlib.contextmanager
def _opened(path: str) -> Iterator[io.TextIOWrapper]:
    source = sys.stdin.fileno() if path == '-' else path
    with open(source, 'rb', closefd=path != '-') as raw:
        head, stream = raw.peek(), raw
        for mark, unpack in _PACKED.items():
            if head.startswith(mark):
                stream = unpack(raw)
        head = stream.peek(8)
        for mark, what in _NOT_TEXT.items():
            if head.startswith(mark):
                raise errors.Error(f'Cannot read {path}: it is {what}.')
        with io.TextIOWrapper(stream, 'utf-8', errors='replace') as text:
            yield text


def _our_message(line: str) -> str:
    """Empty if another logger wrote it: it may quote what a tenant sent."""
    line = _COLOUR.sub('', line)
    prefix, brace, rest = line.partition('{')
    logger = _LOGGER.search(prefix)
    if logger:
        return line if logger[1] == _OURS else ''
    try:
        record = json.loads(brace + rest)
    except (ValueError, RecursionError):
        return line
    if str(record.get('name', _OURS)).partition('.')[0] != _OURS:
        return ''
    for key in _MESSAGE_KEYS:
        message = record.get(key)
        if isinstance(message, list):
            with contextlib.suppress(TypeError, ValueError):
                message = bytes(message).decode(errors='replace')
        if isinstance(message, str):
            return _our_message(message)
    return line
