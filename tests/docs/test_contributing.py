"""Another package's rule, made of the contributing page's own code."""

import re
import textwrap

import pytest
from stevedore import extension

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.cloud import file
from nova_sched_ext.simulator.explain import explanation
from tests.planner import playing
from tests.simulator import running

CLOUD = """
options:
  filter_scheduler:
    available_filters:
      - nova.scheduler.filters.all_filters
      - nova_sched_ext.filters.all_filters
    enabled_filters: ComputeFilter,CrowdingFilter
hosts: [{name: crowded, memory_mb: 999999}, {name: other}]
flavors: [{name: f, vcpus: 1}]
guests:
  - {flavor: f, host: crowded, count: 3}
  - {name: last, flavor: f, host: other}
requests: [{flavor: f}, {flavor: f, count: 2}]
"""


@pytest.fixture
def cloud(tmp_path, monkeypatch, write):
    page = (running.ROOT / 'doc/source/contributing.rst').read_text()
    blocks = re.findall(r'code-block:: \w+\n\n((?:   .*\n|\n)+)', page)
    paths = re.findall(r'``(crowding/\w+\.py)``', page)
    info = 'crowding-1.dist-info'
    files = dict(
        zip([*paths, f'{info}/entry_points.txt'], blocks, strict=True)
    )
    files[f'{info}/METADATA'] = 'Name: crowding\nVersion: 1\n'
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(extension.ExtensionManager, 'ENTRY_POINT_CACHE', {})
    return write(CLOUD)


def test_the_scheduler_obeys_it(cloud):
    assert running.per_host(running.simulate(cloud)) == {'other': 2, None: 1}


def test_explain_names_it(cloud):
    with file.opened(cloud) as given:
        found = explanation.explain(
            given, given.requests[0], 0, running.quietly
        )
    crowded, other = (verdict.stop for verdict in found.hosts)
    assert (crowded.stage, crowded.code, crowded.facts, other) == (
        'CrowdingFilter',
        'too-many-guests',
        {'guests': 3},
        None,
    )


def test_the_evaluator_obeys_it(cloud):
    cloud = playing.load(cloud)
    (room,), _ = flavor_room.run(cloud, cloud.flavors)
    assert (room.hosts, room.limited_by) == ({'other': 2}, 'too-many-guests')
    plan = playing.drain(cloud, 'other')
    assert playing.left(plan) == {'last': 'too-many-guests'}
