"""The text of a file, however an editor saved it."""

import json
import re

from nova_sched_ext.cloud.file import limits
from nova_sched_ext.cloud.file import location

# In the indentation, or after a line's first key.
_FALSE_SPACE = re.compile(
    r'^[ -]*(\w+:)?[\u00a0\u2000-\u200b\u202f\u3000]', re.MULTILINE
)
_TOO_LARGE = f'the file is larger than {limits.FILE_BYTES >> 20} MiB'


def read_text(path: str) -> str:
    """Raises OSError or Invalid."""
    with open(path, 'rb') as stream:
        if stream.seekable():
            if stream.seek(0, 2) > limits.FILE_BYTES:
                raise location.Invalid(_TOO_LARGE)
            stream.seek(0)
        data = stream.read(limits.FILE_BYTES + 1)
    if len(data) > limits.FILE_BYTES:
        raise location.Invalid(_TOO_LARGE)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise location.Invalid(
            f'this is not {error.encoding.upper()} text; save the file as '
            f'UTF-8',
            line=data.count(b'\n', 0, error.start) + 1,
        ) from None
    # Joining files leaves byte order marks at the start of lines.
    text = text.replace('\r\n', '\n').replace('\r', '\n')
    text = text.lstrip('\ufeff').replace('\n\ufeff', '\n')
    if found := _FALSE_SPACE.search(text):
        raise location.Invalid(
            f'the line has U+{ord(found[0][-1]):04X}, which '
            f'only looks like a space; use ordinary spaces',
            line=text.count('\n', 0, found.end()) + 1,
        )
    return text
