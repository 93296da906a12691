"""Finds the messages of report mode in one line of a log.

Those messages are plain ASCII that no log format needs to quote, so they are
searched for anywhere in the line, whatever surrounds them. If a part of such
a message is left over afterwards, the line is unreadable.
"""

from collections.abc import Sequence
import re
from typing import NamedTuple
from urllib import parse

from nova_sched_ext.scheduler import log_lines

#: A line of printable text without any of these needs no closer look.
_CLUES = (
    'nova_sched_ext',
    'Report mode',
    'nova chose',
    '-fail:',
    '"MESSAGE"',
    'blob data]',
    'Suppressed',
    log_lines.CRASHED,
)
#: A terminal's colour code, as it is or with its first byte spelt out.
_COLOUR = re.compile(r'(?:\x1b|#033|\^\[|\\u001b)\[[\d;]*[mK]')
#: The journal's JSON gives a message with colours as a list of bytes.
_BYTES = re.compile(r'"MESSAGE" ?: ?\[([\d, ]*)\]')
_BINARY = re.compile(r'[\x01-\x06\x0e-\x1a\x1c-\x1f]')
_FRAGMENT = re.compile(r'Report mode|nova chose|(?:would|may)-fail:')
#: The journal writes these in place of messages that it does not show.
_WITHHELD = re.compile(
    r'"MESSAGE" ?: ?\[|\d\w blob data\]|Suppressed \d+ messages'
)

_LEVEL = '(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)'
_NOVA = r'nova\.(?:api|compute|conductor|filters|objects|scheduler|virt)\b'
_NOVA_LOGGER = re.compile(rf'{_LEVEL} {_NOVA}[\w.]* \[|"name\\*": \\*"{_NOVA}')
_OUR_LOGGER = re.compile(
    rf'{_LEVEL} nova_sched_ext[\w.]* \[|"nova_sched_ext\.'
)
_SUMMARY_LOGGER = 'INFO nova_sched_ext.scheduler.hook.summary'
#: The plugin's other INFO messages have these words.
_OTHER_MESSAGES = ' hosts fit: ', log_lines.STARTED

_VALUE = r'([\w.~%-]+)'
_COUNT = r'(\d{1,9})'
_DIFFERENCE = re.compile(
    rf'{log_lines.DIFFERENCE}({"|".join(log_lines.OUTCOMES)}): '
    rf'nova chose {_VALUE} \({_VALUE}\), enforce {_VALUE}; '
    rf'{_COUNT}/{_COUNT} guests of flavor {_VALUE}; '
    r'refused \d+/\d+ hosts[\w.~%:, -]* '
    rf'\(request {_VALUE}, instance {_VALUE}\)',
    re.ASCII,
)
_JUDGED = re.compile(
    rf'{log_lines.JUDGED}\(request {_VALUE}, instance {_VALUE}\)', re.ASCII
)


class Found(NamedTuple):
    started: bool = False
    differences: Sequence[log_lines.Difference] = ()
    #: The request ID and the instance of each request without a difference.
    judged: Sequence[tuple[str, str]] = ()
    #: Why the line may hide a failure, if it may.
    unreadable: str | None = None
    #: Whether nova only quotes such a message, which a tenant may have sent.
    quoted: bool = False


def read(line: str) -> Found | None:
    """None for a line that has nothing to do with report mode."""
    if line.isprintable() and not any(map(line.__contains__, _CLUES)):
        return None
    text = _plain(line)
    binary = 'is not text' if _BINARY.search(line) else None
    if _NOVA_LOGGER.search(text) and not _OUR_LOGGER.search(text):
        return Found(unreadable=binary, quoted=bool(_FRAGMENT.search(text)))
    return Found(
        started=f'{log_lines.STARTED}report' in text,
        differences=list(map(_difference, _DIFFERENCE.finditer(text))),
        judged=_JUDGED.findall(text),
        unreadable=binary or _why_unreadable(text),
    )


def _difference(found: re.Match[str]) -> log_lines.Difference:
    return log_lines.Difference(
        outcome=found[1],
        chosen=_value(found[2]),
        code=_value(found[3]),
        instead=_value(found[4]),
        differing=int(found[5]),
        guests=int(found[6]),
        flavor=_value(found[7]),
        request=_value(found[8]),
        instance=_value(found[9]),
    )


def _value(text: str) -> str | None:
    return None if text == log_lines.encode(None) else parse.unquote(text)


def _plain(line: str) -> str:
    """The line without colours and JSON's escapes, and with single spaces."""
    text = _BYTES.sub(_decoded, line)
    text = text.replace('\\/', '/')
    return ' '.join(_COLOUR.sub('', text).split())


def _decoded(match: re.Match[str]) -> str:
    return ''.join(chr(int(n)) for n in re.findall(r'\d{1,3}', match[1]))


def _why_unreadable(text: str) -> str | None:
    if log_lines.CRASHED in text:
        return 'says that the plugin crashed while it judged a request'
    if log_lines.UNLOGGED in text:
        return "says that a scheduler's messages are not logged"
    if _WITHHELD.search(text):
        return 'stands for messages that the journal does not show'
    rest = _DIFFERENCE.sub('', text)
    rest = _JUDGED.sub('', rest)
    lost_its_message = (
        _SUMMARY_LOGGER in text
        and rest == text
        and not any(map(text.__contains__, _OTHER_MESSAGES))
    )
    if lost_its_message or _FRAGMENT.search(rest):
        return 'is cut off, altered, or of an older release'
    return None
