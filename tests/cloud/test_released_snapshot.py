"""The last release saved this snapshot, with a value in every field."""

import pathlib

import yaml

from nova_sched_ext.cloud import file

RELEASED = pathlib.Path(__file__).parent / 'data' / 'released-snapshot.yaml'


def test_it_opens_whole(tmp_path):
    file.save(file.load(RELEASED), path := tmp_path / 'cloud.yaml')
    assert yaml.safe_load(path.read_text()) == yaml.safe_load(
        RELEASED.read_text()
    )
