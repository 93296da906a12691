"""A cloud file holds any cloud, and keeps its meaning between releases."""

from collections import abc
import dataclasses
import json
import os
import pathlib
import typing

import hypothesis
from hypothesis import strategies as st
import jsonschema
import pytest
import yaml

from nova_sched_ext import errors
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import loader
from nova_sched_ext.cloud.file import syntax
from tests.cloud.file import schema
from tests.simulator import running

TRAPS = ['', ' ', 'no', 'null', '~', '010', '1e3', '1.0', 'true', '<<', '*a']
TRAPS += ['a: b', '# c', '- d', 'é\n\u00a0', '\ufeff', '\r\n', '\x85', '\x1a']
TEXT = st.sampled_from(TRAPS) | st.text(max_size=6)
INTEGER = st.integers(-(2**53), 2**53)
NUMBER = st.floats(allow_nan=False, allow_infinity=False)
OPTION = st.none() | st.booleans() | INTEGER | NUMBER | TEXT
LEAVES = {
    str: TEXT,
    int: INTEGER,
    float: NUMBER,
    bool: st.booleans(),
    type(None): st.none(),
    object: OPTION | st.lists(TEXT, max_size=2) | st.dictionaries(TEXT, TEXT),
    frozenset[int]: st.frozensets(st.integers(0, 300), max_size=5),
}


def anything(hint):
    """Follows the model, so that a new field is covered at once."""
    if hint in LEAVES:
        return LEAVES[hint]
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return st.builds(hint, **{n: anything(h) for n, h in hints.items()})
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return st.sampled_from(args)
    parts = [anything(arg) for arg in args if arg is not ...]
    if origin is abc.Mapping:
        return st.dictionaries(*parts, max_size=2)
    if origin is frozenset or args[-1] is ...:
        return st.lists(*parts, max_size=2).map(origin)
    return st.tuples(*parts) if origin is tuple else st.one_of(parts)


def filled(hint, default=None):
    """A value with no field at its default, at any depth."""
    if dataclasses.is_dataclass(hint):
        return hint(
            **{
                name: filled(field.annotation, field.default)
                for name, field in codec.fields_of(hint).items()
            }
        )
    leaves = {str: 'x', int: 7, float: 0.7, bool: not default, object: ['7']}
    if hint in leaves:
        return leaves[hint]
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return args[-1]
    parts = [filled(arg) for arg in args if arg not in (..., type(None))]
    if origin is abc.Mapping:
        return dict([parts])
    return origin(parts) if origin in (tuple, frozenset) else parts[0]


@hypothesis.settings(max_examples=60)
@hypothesis.given(anything(model.Cloud))
@hypothesis.example(filled(model.Cloud))
@hypothesis.example(model.Cloud())
@hypothesis.example(model.Cloud(options={t: {t: t} for t in TRAPS}))
def test_every_field_survives(tmp_path_factory, cloud):
    path = tmp_path_factory.getbasetemp() / 'round-trip.yaml'
    file.save(cloud, path)
    assert file.load(path) == cloud


def test_a_snapshot_survives_another_yaml_library(tmp_path):
    flavors = tuple(model.Flavor(trap, 1, 1) for trap in TRAPS)
    cloud = dataclasses.replace(filled(model.Cloud), flavors=flavors)
    path = tmp_path / 'cloud.yaml'
    file.save(cloud, path)
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_bytes())))
    assert file.load(path) == cloud


def test_guests_share_one_copy_of_a_flavor(tmp_path):
    flavors = [model.Flavor('f', 1, size) for size in (1, 1, 2)]
    guests = tuple(model.Guest(f'{n}', 'g', f) for n, f in enumerate(flavors))
    file.save(model.Cloud(guests=guests), tmp_path / 'cloud.yaml')
    first, same, other = file.load(tmp_path / 'cloud.yaml').guests
    assert first.flavor is same.flavor
    assert other.flavor == flavors[2]


def test_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / 'cloud.yaml'
    path.write_text('old')

    def fill_disk(tree, stream):
        stream.write('half')
        raise OSError(28, 'No space left on device')

    monkeypatch.setattr(syntax, 'write', fill_disk)
    with pytest.raises(errors.Error, match='cloud.yaml: No space left'):
        file.save(model.Cloud(), path)
    assert (path.read_text(), os.listdir(tmp_path)) == ('old', ['cloud.yaml'])


@pytest.mark.parametrize('name', ['.', 'missing/cloud.yaml'])
def test_unwritable_target_is_named(tmp_path, name):
    with pytest.raises(errors.Error, match='Cannot write'):
        file.save(model.Cloud(), tmp_path / name)


def meaning(path):
    """A file's scenario with every default written out."""

    def plain(value):
        if dataclasses.is_dataclass(value):
            return dataclasses.asdict(value)
        return sorted(value)

    with file.opened(path) as given:
        return json.loads(json.dumps(given, default=plain))


def only_like(found, expected):
    """Without the fields that later releases have added."""
    if isinstance(expected, dict) and isinstance(found, dict) and expected:
        return {k: only_like(found.get(k), v) for k, v in expected.items()}
    if isinstance(expected, list) and len(expected) == len(found):
        return list(map(only_like, found, expected))
    return found


def test_version_1_keeps_its_meaning():
    expected = json.loads(running.VERSION_1.with_suffix('.json').read_text())
    assert only_like(meaning(running.VERSION_1), expected) == expected


def test_version_1_simulates():
    run = running.simulate(running.VERSION_1)
    # The evacuated host is alone in its cell.
    said = {o.error for o in run.outcomes if o.action != 'evacuate'}
    # The file's one resize is to the flavor that its guests have.
    assert said == {
        None,
        'Nova refuses the resize: it has that flavor already.',
    }
    assert {o.request for o in run.outcomes} >= {0, 1, 2, 3, 4, 5, 6, 8}


def test_shipped_schema_is_current():
    shipped = pathlib.Path(file.__file__).with_name('schema.json')
    assert json.loads(shipped.read_text()) == schema.build(), (
        f'Run: python -m {schema.__name__} > {shipped}'
    )


def test_schema_accepts_good_files_and_no_unknown_key():
    validator = jsonschema.Draft202012Validator(schema.build())
    for path in (running.VERSION_1, *running.EXAMPLES.glob('*.yaml')):
        validator.validate(yaml.safe_load(path.read_bytes()))
    assert not validator.is_valid({'version': 1, 'hosts': [{'nmae': 'a'}]})


def test_a_snapshot_that_is_cut_at_any_line_is_noticed(tmp_path):
    path = tmp_path / 'cloud.yaml'
    flavors = (model.Flavor(f'x\n{loader.LAST_LINE}\n', 1, 1),)
    file.save(dataclasses.replace(filled(model.Cloud), flavors=flavors), path)
    lines = path.read_text().splitlines(keepends=True)
    for end in range(1, len(lines)):
        for appended in '', 'requests: []\n':
            path.write_text(''.join(lines[:end]) + appended)
            with pytest.raises(errors.Error, match='snapshot is cut off'):
                file.load(path)
    path.write_text(''.join(lines) + 'requests: []\n', newline='\r\n')
    assert file.load(path).flavors == flavors
