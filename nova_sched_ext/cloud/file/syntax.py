"""YAML to a tree of dicts, lists and text, and back.

PyYAML's loaders would turn the CPU set ``010`` into 8 and the zone ``no``
into False, keep the last of two equal keys, and recurse without a bound. So
the tree is built from its parser's events, and the schema gives the types.
"""

from collections.abc import Callable, Iterator
import dataclasses
import functools
import re
from typing import Any, TextIO

import yaml

from nova_sched_ext.cloud.file import limits
from nova_sched_ext.cloud.file import location

_Loader = getattr(yaml, 'CBaseLoader', yaml.BaseLoader)
_Dumper = getattr(yaml, 'CDumper', yaml.Dumper)
_NULLS = frozenset({'', '~', 'null', 'Null', 'NULL'})
_MERGE = '<<'
#: The depth of a host or a guest: ``snapshot``, then ``hosts``, then an item.
_RECORD_DEPTH = 3
_NO_KEY = object()
# Text that every YAML reader takes for text when it has no quotes.
_SAFE_BARE = re.compile(
    r'(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z_][\w.-]*', re.I | re.A
)
# Text pasted from a web page has these in its indentation, or after a key.
_FALSE_SPACE = re.compile(
    r'^[ -]*(\w+:)?[\u00a0\u2000-\u200b\u202f\u3000]', re.MULTILINE
)
NOT_UTF_8 = 'this is not UTF-8 text; save the file as UTF-8'
_TOO_MANY = f'the file holds more than {limits.VALUES:,} values'


class Quoted(str):
    """Text that stays text even if it looks like a number."""

    __slots__ = ()


@dataclasses.dataclass(slots=True)
class _Open:
    """A list or a mapping whose end has not come yet."""

    node: Any
    anchor: str | None
    values_before: int
    key: Any = _NO_KEY


def decode(data: bytes) -> str:
    """The text of a YAML file. Raises Invalid, with the line."""
    try:
        # The reader ends the text with a NUL.
        return str(yaml.reader.Reader(data).prefix(len(data) + 1))[:-1]
    except yaml.reader.ReaderError as error:
        raise location.Invalid(
            f'this is not YAML text: {error.reason}; save the file as UTF-8'
            if error.encoding == 'unicode'
            else NOT_UTF_8,
            line=data.count(b'\n', 0, error.position) + 1,
        ) from None


def parse(text: str) -> Any:
    """Raises Invalid, with the line."""
    if not text.isascii() and (found := _FALSE_SPACE.search(text)):
        raise location.Invalid(
            f'the line has U+{ord(found[0][-1]):04X}, which only looks like '
            f'a space; use ordinary spaces',
            line=text.count('\n', 0, found.end()) + 1,
        )
    # Counting takes a moment, where parsing would take minutes.
    if text.count(',') + text.count('\n') > limits.VALUES // 2:
        raise location.Invalid(_TOO_MANY)
    try:
        return _build(_events(text))
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None


def _events(text: str) -> Iterator[Any]:
    return iter(_Loader(text).get_event, None)


def _build(events: Iterator[Any]) -> Any:
    documents: list[Any] = []
    top = _Open(documents, None, 0)
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int]] = {}
    # A snapshot repeats a few keys and values millions of times, so one copy
    # of each is kept.
    bare: dict[str, str | None] = dict.fromkeys(_NULLS)
    quoted = functools.cache(Quoted)
    values = aliased = 0
    node: Any
    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            text = event.value
            if event.style or event.tag:
                node = quoted(text)
            else:
                node = bare.setdefault(text, text)
            values += 1
            if event.anchor:
                anchors[event.anchor] = node, 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            stack.append(top)
            if len(stack) > limits.DEPTH:
                raise _at(event, f'nested more than {limits.DEPTH} deep')
            node = {} if kind is yaml.MappingStartEvent else []
            top = _Open(node, event.anchor, values)
            values += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            node = top.node
            if kind is yaml.MappingEndEvent and _MERGE in node:
                node = _merged(node, event)
            if top.anchor:
                anchors[top.anchor] = node, values - top.values_before
            top = stack.pop()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _at(event, f'*{event.anchor} is not defined above')
            node, size = anchors[event.anchor]
            values += size
            aliased += size
            if aliased > limits.ALIASED_VALUES:
                raise _at(
                    event,
                    f'aliases expand to more than '
                    f'{limits.ALIASED_VALUES:,} values',
                )
        else:
            if kind is yaml.DocumentStartEvent and any(documents):
                second = event
            continue
        if values > limits.VALUES:
            raise _at(event, _TOO_MANY)
        if not stack:
            if node is not None and any(documents):
                raise _at(second, 'a second YAML document starts here')
            documents.append(node)
        elif type(top.node) is list:
            top.node.append(node)
        elif top.key is not _NO_KEY:
            top.node[top.key] = node
            top.key = _NO_KEY
        elif not isinstance(node, str):
            raise _at(event, 'a key must be text')
        elif node in top.node:
            raise _at(event, f'the key {location.quote(node)} is given twice')
        else:
            top.key = node
    return next(filter(None, documents), None)


def _merged(mapping: dict[str, Any], event: Any) -> dict[str, Any]:
    key = next(key for key in mapping if key == _MERGE)
    if isinstance(key, Quoted):
        return mapping
    bases = mapping.pop(_MERGE)
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, dict):
            raise _at(event, '<< needs a mapping, or a list of them')
        mapping = base | mapping
    return mapping


def _at(event: Any, cause: str) -> location.Invalid:
    return location.Invalid(cause, line=event.start_mark.line + 1)


def _explain(error: yaml.MarkedYAMLError, text: str) -> location.Invalid:
    line = error.problem_mark.line if error.problem_mark else 0
    content = ''.join(text.split('\n', line + 1)[line : line + 1])
    if re.match(r'[ -]*\t', content):
        cause = 'the line is indented with a tab; YAML needs spaces'
    else:
        cause = f'bad YAML: {error.problem}'
        if error.context and error.context_mark:
            cause += f', {error.context} of line {error.context_mark.line + 1}'
    return location.Invalid(cause, line=line + 1)


def line_of(text: str, where: location.Place) -> int | None:
    """The line of a place, or of the nearest one above it that exists.

    The text is parsed again for this, so that reading a correct file need not
    keep a line number for each value.
    """
    if not where:
        return None
    events = (
        event
        for event in _events(text)
        if isinstance(event, yaml.NodeEvent | yaml.CollectionEndEvent)
    )
    line = None
    event = next(events, None)
    for step in where:
        if not isinstance(event, yaml.CollectionStartEvent):
            break
        keyed = isinstance(event, yaml.MappingStartEvent)
        for index, first in enumerate(events):
            if isinstance(first, yaml.CollectionEndEvent):
                return line
            event = next(events) if keyed else first
            if step == index and not keyed or keyed and _is_key(first, step):
                line = first.start_mark.line + 1 if first.start_mark else line
                break
            _skip(event, events)
    return line


def _is_key(event: Any, step: str | int) -> bool:
    key = getattr(event, 'value', '')
    return location.plain_key(key) == location.plain_key(str(step))


def _skip(event: Any, events: Iterator[Any]) -> None:
    depth = int(isinstance(event, yaml.CollectionStartEvent))
    while depth:
        event = next(events)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)


def write(document: dict[str, Any], stream: TextIO) -> None:
    """Write a tree, whose lists may be lazy maps, with one record a line."""
    dumper = _Dumper(stream, width=limits.AMOUNT, allow_unicode=True)
    dumper.open()
    dumper.emit(yaml.DocumentStartEvent())
    _emit(dumper.emit, document, 0)
    dumper.emit(yaml.DocumentEndEvent())
    dumper.close()


def _emit(emit: Callable[[Any], None], node: Any, depth: int) -> None:
    if isinstance(node, dict):
        on_one_line = depth >= _RECORD_DEPTH
        emit(yaml.MappingStartEvent(None, None, True, flow_style=on_one_line))
        for key, value in node.items():
            emit(_scalar_event(key))
            _emit(emit, value, depth + 1)
        emit(yaml.MappingEndEvent())
    elif isinstance(node, list | map):
        on_one_line = depth > _RECORD_DEPTH
        emit(yaml.SequenceStartEvent(None, None, True, flow_style=on_one_line))
        for item in node:
            _emit(emit, item, _RECORD_DEPTH + 1)
        emit(yaml.SequenceEndEvent())
    else:
        emit(_scalar_event(node))


def _scalar_event(value: object) -> Any:
    if isinstance(value, str):
        bare = bool(_SAFE_BARE.fullmatch(value))
        # Only double quotes keep any text on one line.
        style = None if value.isprintable() else '"'
        return yaml.ScalarEvent(
            None, None, (bare, True), str(value), style=style
        )
    text = 'null' if value is None else repr(value).lower()
    return yaml.ScalarEvent(None, None, (True, False), text)
