"""Saved replies, good and bad, and what becomes of a host's peak."""

import dataclasses
import json

import pytest

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud.analysis import cpu_use
from nova_sched_ext.cloud.usage import matching
from nova_sched_ext.cloud.usage import reply
from tests.cloud.usage import conftest
from tests.cloud.usage.conftest import STEPS
from tests.planner import playing


def measured(site):
    return matching.added(site.cloud, reply.load(str(site.usage)).series)


def peaks(cloud):
    use = cpu_use.CPUUse(index.Index(cloud))
    return [use.busy_percent(host) for host in cloud.hosts]


def test_a_peak_is_of_the_sum_and_not_of_one_moment(site):
    day, night = [4] * 20 + [0] * 20, [0] * 20 + [4] * 20
    spike = [4] + [0.25] * (STEPS - 1)
    site.save({'a-1': day, 'a-2': night, 'b-1': day, 'b-2': day, 'c-1': spike})
    assert peaks(measured(site)[0]) == [56.25, 106.25, 12.5]


@pytest.mark.parametrize('hole', ['NaN', '+Inf', '-1', None])
def test_a_gap_is_not_idle(site, hole):
    day = [0] * 30 + [3] * 10
    site.save({'a-1': [3] * 20 + [hole] * 20 * bool(hole), 'a-2': day})
    cloud, _ = measured(site)
    assert peaks(cloud)[0] == 81.25
    (note,) = cpu_use.CPUUse(index.Index(cloud)).notes()
    assert 'gaps' in note and 'a-1' in note


@pytest.mark.parametrize('values', [None, [0.1], ['NaN'] * STEPS])
def test_a_guest_without_data_is_not_idle(site, values):
    site.save({'b-1': values, 'b-2': values})
    assert peaks(measured(site)[0]) == [12.5, None, 12.5]
    audit = site.run('audit', '--check=usage')
    assert audit.status == 3 and 'usage-unknown' in audit.out
    assert 'too little measured CPU use: 2 of 12' in audit.err


def test_two_series_after_a_move_are_one_guest(site):
    later = site.series('a-1', [3] * 25, first=15, host='new')
    site.save({'a-1': [3] * 20}, later)
    cloud, warnings = measured(site)
    assert (peaks(cloud)[0], warnings) == (46.875, [])
    assert not cpu_use.CPUUse(index.Index(cloud)).notes()


def test_doubtful_data_gets_a_warning(site):
    second_vcpu = site.series('a-1', 1, vcpu='1')
    site.save({'b-1': 16}, second_vcpu, warnings=['a store is down'])
    said = site.run('audit', '--check=usage').err
    for words in 'several series', 'more CPUs than', 'a store is down':
        assert words in said


def test_pinned_and_stopped_guests_use_no_shared_cpu(write):
    site = conftest.Site(
        write("""
        hosts: [{name: h, cpu_shared_set: 0-3, cpu_dedicated_set: 4-7}]
        flavors:
          - {name: m, vcpus: 2}
          - {name: p, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
        guests:
          - {name: pinned, flavor: p, host: h}
          - {name: stopped, flavor: m, host: h}
          - {name: floating, flavor: m, host: h}
        """)
    )
    site.save({'pinned': 2, 'stopped': 2, 'floating': 1})
    cloud = playing.changed(measured(site)[0], 'stopped', vm_state='stopped')
    assert peaks(cloud) == [25]
    # The APIs do not show the pins.
    assert peaks(playing.changed(cloud, 'pinned', numa_cells=())) == [25]


def test_a_snapshot_keeps_it(site, tmp_path):
    site.save({'a-1': [1.5, 'NaN'] * 20})
    cloud, _ = measured(site)
    file.save(cloud, tmp_path / 'saved.yaml')
    assert file.load(tmp_path / 'saved.yaml').guests == cloud.guests
    assert file.load(tmp_path / 'saved.yaml').usage_period == (
        '2023-11-14T22:15:00Z',
        '2023-11-15T01:30:00Z',
    )


@pytest.mark.parametrize(
    ('values', 'cause'),
    [
        ([35, 80, 60, 20], 'look like percent'),
        (list(range(5000, 5040)), 'look like a counter'),
        ([2e9, 1e9, 3e9, 1e9], 'divide it by 1e9'),
        ([2e-9, 1e-9], 'unit must be wrong'),
        (['NaN'], 'only NaN'),
        (['busy'], 'not pairs of a time and a number'),
    ],
)
def test_values_that_are_not_busy_cpus(site, values, cause):
    site.save(dict.fromkeys(site.uuids, values))
    result = site.run('plan', 'rebalance')
    assert result.status == 1 and cause in result.err


def replying(*result, kind='matrix'):
    data = {'resultType': kind, 'result': result}
    return json.dumps({'status': 'success', 'data': data})


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('', 'not JSON'),
        ('[]', 'not Prometheus'),
        ('{"status": "error", "error": "parse error"}', 'failed: parse error'),
        (replying(), 'found no series'),
        (replying(kind='vector'), 'one moment'),
        (replying({'metric': {'a': 'b'}, 'values': []}), 'UUID of one of'),
        (replying({'metric': {}, 'values': [[17e11, '1']]}), 'in seconds'),
    ],
)
def test_replies_that_are_of_no_use(site, text, cause):
    site.usage.write_text(text)
    result = site.run('audit')
    assert result.status == 1 and cause in result.err


def test_a_broken_series_in_a_cloud_file_is_named(site):
    site.save()
    first, *others = measured(site)[0].guests
    broken = dataclasses.replace(first, busy_cpus='1 2 x')
    file.save(
        dataclasses.replace(site.cloud, guests=(*others, broken)), site.path
    )
    result = conftest.clouds.command(
        'plan', 'rebalance', '--snapshot', site.path
    )
    assert result.status == 1 and f'busy_cpus of {first.name}' in result.err
