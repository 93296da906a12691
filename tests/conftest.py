"""Import order and settings shared by every test."""

import gc
import os
import random
import textwrap

os.environ.setdefault('OS_NOVA_DISABLE_EVENTLET_PATCHING', 'False')
os.environ.setdefault('OS_TEST_TIMEOUT', '300')

# Picks eventlet or threading, so it precedes every other nova or oslo import.
from nova import monkey_patch

# On nova 31 the import has done it.
if hasattr(monkey_patch, 'patch'):
    monkey_patch.patch()

import hypothesis
import jsonschema
import pytest

hypothesis.settings.register_profile(
    'seeded',
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile('seeded')


def pytest_collection_finish():
    # For speed: keep the collector from rescanning nova's modules.
    gc.freeze()
    gc.set_threshold(50000)


@pytest.fixture(autouse=True, scope='session')
def _check_each_schema_once():
    """For speed: Placement has its own schemas checked on every request."""
    validator = jsonschema.Draft202012Validator
    check, checked = validator.check_schema, set()

    def check_once(schema):
        if (text := repr(schema)) not in checked:
            check(schema)
            checked.add(text)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(validator, 'check_schema', check_once)
        yield


@pytest.fixture(autouse=True)
def _unseed():
    """oslo.db names its fixtures at random, and breaks if a name recurs."""
    yield
    random.seed()


@pytest.fixture
def write(tmp_path):
    """Saves the body of a cloud file, and returns its path."""

    def write(body, name='cloud.yaml'):
        path = tmp_path / name
        text = 'version: 1\n' + textwrap.dedent(body).lstrip('\n')
        path.write_text(text, encoding='utf-8')
        return path

    return write
