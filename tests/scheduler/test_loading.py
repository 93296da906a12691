"""What a nova-scheduler with default options really imports.

The import contracts cannot see entry points, or which imports are late.
"""

import subprocess
import sys

LOAD = """
import sys
from nova_sched_ext import filters, weights
filters.all_filters(), weights.all_weighers()
print(*sys.modules)
"""
FOLDERS = {'filters', 'policy', 'prefilters', 'scheduler', 'weights'}
FILES = {'conf', 'model', 'plugins', 'reasons'}


def test_only_the_plugin_is_loaded_and_none_of_its_optional_parts():
    loaded = subprocess.check_output([sys.executable, '-c', LOAD], text=True)
    ours = [n for n in loaded.split() if n.startswith('nova_sched_ext.')]
    assert {name.split('.')[1] for name in ours} == FOLDERS | FILES
    assert [n for n in ours if n.endswith(('.cache', '.metrics'))] == []
