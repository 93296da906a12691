import json

import pytest

from tests import clouds
from tests.planner import playing

#: Allocations are even: four guests of four vCPUs on each host's eight CPUs.
CLOUD = """
hosts: [{name: h, count: 3, cores: 8, cpu_shared_set: 0-7, memory_mb: 65536}]
flavors: [{name: m, vcpus: 4, memory_mb: 1024}]
guests:
  - {name: a, flavor: m, host: h-1, count: 4}
  - {name: b, flavor: m, host: h-2, count: 4}
  - {name: c, flavor: m, host: h-3, count: 4}
"""
START, STEPS = 1_700_000_100, 40


class Site:
    """A cloud file, and a saved reply about its guests."""

    def __init__(self, path):
        self.path, self.usage = path, path.with_name('usage.json')
        self.cloud = playing.load(path)
        self.uuids = {guest.name: guest.uuid for guest in self.cloud.guests}

    def series(self, name, values, first=0, **labels):
        """:param values: a list, or one number for all steps."""
        values = values if isinstance(values, list) else [values] * STEPS
        return {
            'metric': {'resource': self.uuids[name], **labels},
            'values': [
                [START + 300 * step, str(value)]
                for step, value in enumerate(values, first)
            ],
        }

    def save(self, busy=None, *more, **top):
        """:param busy: by name. Others use 0.25, and None has no series."""
        busy = {**dict.fromkeys(self.uuids, 0.25), **(busy or {})}
        result = [self.series(n, v) for n, v in busy.items() if v is not None]
        data = {'resultType': 'matrix', 'result': [*result, *more]}
        reply = {'status': 'success', 'data': data, **top}
        self.usage.write_text(json.dumps(reply))

    def run(self, *argv, usage=None):
        source = '--snapshot', self.path, '--usage', usage or self.usage
        return clouds.command(*argv, *source, '--format=json')


@pytest.fixture
def site(write):
    return Site(write(CLOUD))
