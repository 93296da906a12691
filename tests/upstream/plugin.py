"""A pytest plugin that runs nova's own functional tests with ours on.

``tox -e upstream`` names the modules. A test in ``differences.yaml`` must
fail, and every other must pass.
"""

import os
import pathlib
import random
import sys

# Picks eventlet or threading, so it precedes every other nova import.
from tests.conftest import pytest_collection_finish  # noqa: F401

# isort: split
from nova import test
import nova.conf
import pytest
import yaml

from nova_sched_ext.weights import load_spread
from tests import wiring

CONF = nova.conf.CONF
DIFFERENCES = pathlib.Path(__file__).with_name('differences.yaml')

_start_service = test.TestCase.start_service
_clear_attrs = test.TestCase._clear_attrs


def start_service(case, name, *args, **kwargs):
    """Add our lines to whatever the test has configured."""
    if name == 'scheduler':
        for option, added in {
            'available_filters': ['nova_sched_ext.filters.all_filters'],
            'enabled_filters': wiring.RULE_FILTERS,
            'weight_classes': ['nova_sched_ext.weights.all_weighers'],
        }.items():
            value = dict.fromkeys([*CONF.filter_scheduler[option], *added])
            case.flags(group='filter_scheduler', **{option: list(value)})
    return _start_service(case, name, *args, **kwargs)


def clear_attrs(case):
    # Nova drops every public attribute; pytest needs its own one back.
    method = getattr(case, case._testMethodName)
    _clear_attrs(case)
    setattr(case, case._testMethodName, method)


@pytest.fixture(autouse=True)
def with_the_plugin(monkeypatch):
    monkeypatch.setattr(test.TestCase, 'start_service', start_service)
    monkeypatch.setattr(test.TestCase, '_clear_attrs', clear_attrs)
    # The fixtures expect a git checkout; the wheel puts this in the venv.
    paste = os.path.join(sys.prefix, 'etc', 'nova', 'api-paste.ini')
    CONF.set_override('api_paste_config', paste, 'wsgi')
    # For speed only.
    CONF.set_override('response_validation', 'ignore', 'api')
    monkeypatch.setattr(load_spread, 'random', random.Random(0))


def pytest_collection_modifyitems(items):
    differences = {
        name: entry
        for entry in yaml.safe_load(DIFFERENCES.read_text())
        for name in entry['tests']
    }
    for item in items:
        if entry := differences.get(f'{item.cls.__name__}.{item.name}'):
            strict = not entry.get('by_chance')
            item.add_marker(
                pytest.mark.xfail(reason=entry['reason'], strict=strict)
            )
