"""Writes a file that describes a cloud, whole or not at all."""

from collections.abc import Iterator
import contextlib
import os
import tempfile
from typing import TextIO

from nova_sched_ext import errors


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A stream whose text replaces the file once the block has ended.

    Only the owner may read the file, since it lists every tenant's servers.
    """
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise errors.Error(f'Cannot write {path}: it is not a regular file')
    try:
        descriptor, draft = tempfile.mkstemp(
            dir=os.path.dirname(target), prefix='.cloud-', suffix='.tmp'
        )
        try:
            with open(descriptor, 'w', encoding='utf-8') as stream:
                yield stream
                stream.flush()
                os.fsync(descriptor)
            os.replace(draft, target)
        except BaseException:
            os.unlink(draft)
            raise
    except (OSError, UnicodeError) as error:
        cause = getattr(error, 'strerror', None) or error
        raise errors.Error(f'Cannot write {path}: {cause}') from None
