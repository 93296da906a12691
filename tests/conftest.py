"""Import order and settings shared by every test."""

import gc
import os

os.environ.setdefault('OS_NOVA_DISABLE_EVENTLET_PATCHING', 'False')
os.environ.setdefault('OS_TEST_TIMEOUT', '300')

# Picks eventlet or threading, so it precedes every other nova or oslo import.
from nova import monkey_patch

# On nova 31 the import has done it.
if hasattr(monkey_patch, 'patch'):
    monkey_patch.patch()

import hypothesis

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
