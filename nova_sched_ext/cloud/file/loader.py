"""Opens the files that the commands read: clouds, plans, states and lists.

Each function yields the file's content as a tree for ``codec.decoder``. An
``Invalid`` that is raised in its block gets the file's name and line.
"""

from collections.abc import Iterator
import contextlib
import gc
import json
import os
import re
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud.file import limits
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import syntax

Path = str | os.PathLike[str]

#: YAML has no end mark, so a snapshot that is cut at the end of a line would
#: pass for a smaller cloud. These two comments show whether it is whole.
LAST_LINE = '# End of snapshot'
FIRST_LINE = f'# A snapshot, which is whole if it has the line "{LAST_LINE}"'
_END = re.compile(rf'[\r\n][ \t]*{LAST_LINE}')


@contextlib.contextmanager
def yaml_file(path: Path) -> Iterator[Any]:
    text = ''
    try:
        text = syntax.decode(read(path))
        # The operator may have put a comment above the first line.
        if FIRST_LINE in text[:4096] and not _END.search(text):
            raise location.Invalid(
                f'the snapshot is cut off: it lacks the line "{LAST_LINE}"; '
                'copy it or take it again',
                line=text.rstrip('\n').count('\n') + 1,
            )
        with collector_paused():
            # A plain variable would keep the tree in memory during the block.
            trees = [syntax.parse(text)]
        yield trees.pop()
    except location.Invalid as error:
        line = error.line or syntax.line_of(text, error.place)
        raise _named(path, line, error) from None


@contextlib.contextmanager
def json_file(path: Path, kind: str, advice: str = '') -> Iterator[Any]:
    """:param kind: what the file should be, such as ``plan``.
    :param advice: ends the message for a file that is not JSON.
    """
    try:
        yield _parse_json(read(path), kind, advice)
    except location.Invalid as error:
        raise _named(path, error.line, error) from None


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Saves the garbage collector from scanning millions of new objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _named(path: Path, line: int | None, error: Exception) -> errors.Error:
    return errors.Error(f'{path}{f":{line}" if line else ""}: {error}')


def read(path: Path) -> bytes:
    try:
        # A pipe reports a size of 0, so the read itself is limited too.
        if os.path.getsize(path) <= limits.FILE_BYTES:
            with open(path, 'rb') as stream:
                data = stream.read(limits.FILE_BYTES + 1)
            if len(data) <= limits.FILE_BYTES:
                return data
    except OSError as error:
        raise location.Invalid(error.strerror or str(error)) from None
    raise location.Invalid(
        f'the file is larger than {limits.FILE_BYTES >> 20} MiB'
    )


def _parse_json(data: bytes, kind: str, advice: str) -> Any:
    try:
        # The codec takes every number as text, as it comes from YAML.
        return json.loads(
            data,
            parse_int=str,
            parse_float=str,
            parse_constant=str,
            object_pairs_hook=_without_repeats,
        )
    except UnicodeDecodeError:
        raise location.Invalid(syntax.NOT_UTF_8) from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise location.Invalid(f'the file is empty{advice}') from None
        if not error.doc[: error.pos].strip():
            raise location.Invalid(f'this is no {kind}{advice}') from None
        raise location.Invalid(
            f'the {kind} is cut short or damaged: {error.msg}',
            line=error.lineno,
        ) from None
    except RecursionError:
        raise location.Invalid(f'the {kind} is nested too deeply') from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise location.Invalid(f'{location.quote(key)} is given twice')
        mapping[key] = value
    return mapping
