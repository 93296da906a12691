"""Dataclasses to a cloud file's tree and back, led by their annotations.

A field that is added to a dataclass is therefore read, written and checked
with no other change. A library such as pydantic would need a hook for nearly
every type: keys may have any letter case, and one item may stand for a list.
"""

from collections.abc import Callable, Iterable, Mapping
import dataclasses
import functools
import types
import typing
from typing import Annotated, Any, Literal

from nova_sched_ext.cloud import cpu_sets
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import scalars

Convert = Callable[[Any], Any]


@dataclasses.dataclass(frozen=True)
class Between:
    """An annotation: the least and the most that a number may be."""

    least: float
    most: float


#: Text that people type and refer to: trimmed, and never empty.
Name = Annotated[str, 'name']

_SCALARS: dict[Any, Convert] = {
    str: scalars.text,
    Name: scalars.name,
    int: scalars.whole_number,
    float: scalars.number,
    bool: scalars.boolean,
    object: scalars.anything,
    frozenset[int]: scalars.cpu_set,
}
#: A snapshot repeats a few values of these types many thousands of times.
_REPEATED = (
    frozenset[int],
    Mapping[str, int],
    model.Flavor,
    model.GuestCell,
    model.Image,
    model.Inventory,
)
_MOST_REMEMBERED = 4096


@dataclasses.dataclass(frozen=True)
class Field:
    annotation: Any
    #: ``dataclasses.MISSING`` if the field is required.
    default: Any


@functools.cache
def fields_of(record: Any) -> dict[str, Field]:
    hints = typing.get_type_hints(record, include_extras=True)
    return {
        field.name: Field(
            hints[field.name],
            field.default
            if field.default_factory is dataclasses.MISSING
            else field.default_factory(),
        )
        for field in dataclasses.fields(record)
    }


def optional_of(annotation: Any) -> Any:
    """``X`` for ``X | None``, and None for any other annotation."""
    if typing.get_origin(annotation) not in (typing.Union, types.UnionType):
        return None
    (inner,) = set(typing.get_args(annotation)) - {type(None)}
    return inner


@functools.cache
def decoder(annotation: Any) -> Convert:
    """A function from a parsed tree to a value. It raises Invalid."""
    decode = _new_decoder(annotation)
    if annotation not in _REPEATED:
        return decode
    known: dict[str, Any] = {}

    def shared(node: Any) -> Any:
        if (key := repr(node)) not in known:
            if len(known) == _MOST_REMEMBERED:
                known.clear()
            known[key] = decode(node)
        return known[key]

    return shared


def _new_decoder(annotation: Any) -> Convert:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if dataclasses.is_dataclass(annotation):
        return _record_decoder(annotation)
    if inner := optional_of(annotation):
        decode = decoder(inner)
        return lambda node: None if node is None else decode(node)
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return functools.partial(_bounded, decoder(args[0]), args[1])
    if origin is Literal:
        return functools.partial(_choice, args)
    if origin is Mapping:
        return functools.partial(_mapping, decoder(args[0]), decoder(args[1]))
    if origin is frozenset or origin is tuple and args[-1] is Ellipsis:
        return functools.partial(_items, origin, decoder(args[0]))
    if origin is tuple:
        return functools.partial(_row, [decoder(arg) for arg in args])
    raise TypeError(f'A cloud file cannot hold {annotation}')


def _bounded(decode: Convert, bounds: Between, node: Any) -> Any:
    value = decode(node)
    if not bounds.least <= value <= bounds.most:
        raise scalars.unexpected(f'{bounds.least:,} to {bounds.most:,}', node)
    return value


def _choice(choices: tuple[str, ...], node: Any) -> str:
    wanted = location.plain_key(scalars.text(node))
    for choice in choices:
        if location.plain_key(choice) == wanted:
            return choice
    raise scalars.unexpected(f'one of {", ".join(choices)}', node)


def _mapping(decode_key: Convert, decode: Convert, node: Any) -> Any:
    if not isinstance(node, dict):
        raise scalars.unexpected('a mapping', node)
    decoded = {}
    for key, value in node.items():
        try:
            plain = decode_key(key)
            if plain in decoded:
                raise location.Invalid('the key is given twice')
            decoded[plain] = decode(value)
        except location.Invalid as error:
            raise error.under(str(key)) from None
    return decoded


def _items(collect: Convert, decode: Convert, node: Any) -> Any:
    if isinstance(node, str):
        return collect([decode(node)])
    if not isinstance(node, list):
        raise scalars.unexpected('a list, with "- " before each item', node)
    decoded: list[Any] = []
    try:
        for item in node:
            decoded.append(decode(item))
    except location.Invalid as error:
        raise error.under(len(decoded)) from None
    return collect(decoded)


def _row(decoders: list[Convert], node: Any) -> tuple[Any, ...]:
    if not isinstance(node, list) or len(node) != len(decoders):
        raise scalars.unexpected(f'a list of {len(decoders)} items', node)
    return tuple(d(item) for d, item in zip(decoders, node, strict=True))


def _record_decoder(record: Any) -> Convert:
    fields = fields_of(record)
    decoders = {name: decoder(f.annotation) for name, f in fields.items()}
    required = [
        name for name, f in fields.items() if f.default is dataclasses.MISSING
    ]
    # "hosts:" with every item commented out is an empty list.
    emptiable = {
        name for name, f in fields.items() if f.default in ((), {}, '')
    }

    def decode(node: Any) -> Any:
        if not isinstance(node, dict):
            raise scalars.unexpected('"key: value" pairs', node)
        values = {}
        for key, value in node.items():
            name = key if key in decoders else location.plain_key(key)
            try:
                if name not in decoders:
                    raise _unknown_key(key, fields)
                if name in values:
                    raise location.Invalid('the key is given twice')
                if value is None and name in emptiable:
                    values[name] = type(fields[name].default)()
                else:
                    values[name] = decoders[name](value)
            except location.Invalid as error:
                raise error.under(str(key)[:80]) from None
        for name in required:
            if name not in values:
                raise location.Invalid(f'the key {name!r} is missing')
        return record(**values)

    return decode


def _unknown_key(key: str, known: Iterable[str]) -> location.Invalid:
    if ':' in key:
        return location.Invalid('unknown key; a colon needs a space after it')
    if key[:1] in '^0123456789':
        return location.Invalid(
            'unknown key; between { and } a value with a comma needs quotes'
        )
    return location.Invalid(f'unknown key{location.suggest(key, known)}')


def encode(value: Any) -> Any:
    """A value as a tree. Fields at their default are left out."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, frozenset | set):
        if isinstance(next(iter(value), None), int):
            return cpu_sets.text_of(value)
        return sorted(value)
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    return {name: encode(item) for name, item in changed_fields(value).items()}


def changed_fields(record: Any) -> dict[str, Any]:
    kind: Any = type(record)
    return {
        name: value
        for name, field in fields_of(kind).items()
        if (value := getattr(record, name)) != field.default
    }
