"""Builds the schema.json that we ship. Run this module to print it."""

from collections import abc
import dataclasses
import json
import typing
from typing import Annotated, Any, Literal

from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import document

Schema = dict[str, Any]

# Other YAML readers make a number or a boolean of text without quotes.
_TEXT = {'type': ['string', 'number', 'boolean']}
_SCALARS: dict[Any, Schema] = {
    str: _TEXT,
    codec.Name: _TEXT,
    int: {'type': 'integer'},
    float: {'type': 'number'},
    bool: {'type': 'boolean'},
    object: {},
    frozenset[int]: {'type': ['string', 'integer', 'array']},
}


def build() -> Schema:
    records: dict[str, Schema] = {}
    top = _record(document.Document, records)
    top['properties']['version'] = {'const': document.VERSION}
    return {
        '$schema': 'https://json-schema.org/draft/2020-12/schema',
        'title': f'nova-sched-ext cloud file, version {document.VERSION}',
        **top,
        '$defs': dict(sorted(records.items())),
    }


def _record(record: Any, records: dict[str, Schema]) -> Schema:
    properties, required = {}, []
    for name, field in codec.fields_of(record).items():
        properties[name] = dict(_of(field.annotation, records))
        if field.default is dataclasses.MISSING:
            required.append(name)
        elif field.default not in (None, (), {}, frozenset()):
            properties[name]['default'] = codec.encode(field.default)
    return {
        'type': 'object',
        'required': required,
        'additionalProperties': False,
        'properties': properties,
    }


def _of(annotation: Any, records: dict[str, Schema]) -> Schema:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if isinstance(annotation, type):
        short_form = annotation.__module__ == document.__name__
        name = f'{"" if short_form else "snapshot."}{annotation.__name__}'
        records[name] = _record(annotation, records)
        return {'$ref': f'#/$defs/{name}'}
    if inner := codec.optional_of(annotation):
        return {'anyOf': [_of(inner, records), {'type': 'null'}]}
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        bounds = {'minimum': args[1].least, 'maximum': args[1].most}
        return {**_of(args[0], records), **bounds}
    if origin is Literal:
        return {'enum': list(args)}
    if origin is abc.Mapping:
        return {
            'type': 'object',
            'additionalProperties': _of(args[1], records),
        }
    item = _of(args[0], records)
    if item is _TEXT:
        # One item may stand for a list of it.
        return {'type': ['array', *_TEXT['type']], 'items': item}
    return {'type': 'array', 'items': item}


if __name__ == '__main__':
    print(json.dumps(build(), indent=1))
