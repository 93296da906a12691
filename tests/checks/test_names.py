"""Servers and groups by name, and checks that the APIs cannot serve."""

import dataclasses

import pytest

from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import model
from tests import clouds


@pytest.fixture(scope='module')
def cloud():
    return clouds.faulty().cloud()


@pytest.fixture(scope='module')
def results(cloud):
    return {result.name: result for result in runner.run(cloud)}


def test_no_server_or_group_goes_by_its_uuid_alone(cloud, results):
    names = {each.uuid: each.name for each in (*cloud.guests, *cloud.groups)}
    seen = set()
    for finding in (f for r in results.values() for f in r.findings):
        text = f'{finding.label}: {finding.message}'
        for uuid in filter(text.__contains__, names):
            assert f'{names[uuid]} ({uuid}' in text
            seen.add(finding.kind)
    assert seen == {'server', 'group', 'host'}


def test_from_the_apis_a_check_finds_the_same_or_does_not_run(cloud, results):
    blind = dataclasses.replace(
        cloud,
        hosts=tuple(
            dataclasses.replace(h, numa_cells=()) for h in cloud.hosts
        ),
        options={},
        gaps=tuple(
            model.Gap(kind, 'nova')
            for kind in (base.HOST_TOPOLOGY, base.OPTIONS)
        ),
    )

    def gist(result):
        return [(f.code, f.subject, f.facts) for f in result.findings]

    ran = {r.name: gist(r) for r in runner.run(blind) if r.checked}
    assert set(ran) == {
        'allocations',
        'flavors',
        'owners',
        'providers',
        'services',
    }
    assert ran == {name: gist(results[name]) for name in ran}
