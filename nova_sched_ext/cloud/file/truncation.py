"""The first and last line of a snapshot, which show whether it is whole.

YAML has no end: a file that is cut at a line end is a smaller cloud. These
are comments, so that records may be edited and other keys appended.
"""

import re

from nova_sched_ext.cloud.file import location

LAST_LINE = '# End of snapshot'
FIRST_LINE = f'# A snapshot, which is whole if it has the line "{LAST_LINE}"'

_END = re.compile(rf'[\r\n][ \t]*{LAST_LINE}')


def check(text: str) -> None:
    """Raises Invalid. Any file without the first line passes."""
    # A comment of the operator's may stand above it.
    if FIRST_LINE in text[:4096] and not _END.search(text):
        raise location.Invalid(
            f'the snapshot is cut off: it lacks the line "{LAST_LINE}"; copy '
            f'it or take it again',
            line=text.rstrip('\n').count('\n') + 1,
        )
