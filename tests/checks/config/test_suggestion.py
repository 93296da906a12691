"""``check-config --suggest``, judged by what nova makes of its lines."""

import re
import subprocess
import sys

import nova.conf
from nova.scheduler import filters
from oslo_config import cfg
import pytest

from nova_sched_ext.cmd import main
from tests import clouds
from tests import wiring
from tests.checks.config import cases

OWN = """\
[filter_scheduler]
enabled_filters = ComputeFilter, NUMATopologyFilter,
  AggregateMultiTenancyIsolation,
weight_classes = nova.scheduler.weights.all_weighers,acme.CostWeigher
"""


def as_nova_reads(*paths):
    conf = cfg.ConfigOpts()
    nova.conf.scheduler.register_opts(conf)
    conf([], default_config_files=[str(path) for path in paths])
    return conf.filter_scheduler


def followed(tmp_path, text):
    """The operator's file, and the suggestion saved beside it."""
    path = cases.write(tmp_path, text)
    done = clouds.command('check-config', '--suggest', path)
    assert done.status == 0, done.err
    return path, cases.write(tmp_path, done.out, 'plugin.conf')


def test_the_operators_filters_and_weighers_are_kept(tmp_path):
    own, suggested = followed(tmp_path, OWN)
    with open(suggested) as stream:
        assert re.search(r'^# Warning: .*CostWeigher', stream.read(), re.M)
    read = as_nova_reads(own, suggested)
    assert read.enabled_filters == [
        'ComputeFilter',
        'AggregateMultiTenancyIsolation',
        *wiring.RULE_FILTERS,
        'FastNUMATopologyFilter',
    ]
    assert read.weight_classes == [
        'nova.scheduler.weights.all_weighers',
        'acme.CostWeigher',
        'nova_sched_ext.weights.all_weighers',
    ]
    loaded = filters.HostFilterHandler().get_matching_classes(
        read.available_filters[:1]
    )
    assert 'AggregateMultiTenancyIsolation' in {c.__name__ for c in loaded}
    assert read.available_filters[1:] == ['nova_sched_ext.filters.all_filters']


@pytest.mark.parametrize('text', ['', OWN.replace(',acme.CostWeigher', '')])
def test_following_it_leaves_no_finding_and_no_more_to_add(tmp_path, text):
    paths = followed(tmp_path, text)
    again = clouds.command('check-config', '--suggest', *paths, '-f', 'json')
    assert (again.status, again.json['findings']) == (0, [])
    saved = cases.write(tmp_path, '\n'.join(again.json['suggestion']), 'b')
    assert dict(as_nova_reads(saved)) == dict(as_nova_reads(*paths))


def test_novas_defaults_are_kept_if_the_file_has_none(tmp_path):
    path, suggested = followed(tmp_path, '')
    defaults = as_nova_reads(path).enabled_filters
    assert as_nova_reads(suggested).enabled_filters[:5] == defaults


@pytest.mark.parametrize(
    ('line', 'status', 'cause'),
    [
        ('enabled_filters = RamFilter', 2, 'Mend the failures first'),
        ('enabled_filters', 2, 'Mend the failures first'),
        ('enabled_filters = $ours', 1, 'has a $reference'),
    ],
)
def test_nothing_is_suggested_for_a_list_that_is_not_known(
    tmp_path, line, status, cause
):
    path = cases.write(tmp_path, f'[filter_scheduler]\n{line}')
    done = clouds.command('check-config', '--suggest', path)
    assert (done.status, done.out) == (status, '')
    assert cause in done.err


def test_a_clean_file_gets_no_python_warnings(tmp_path):
    done = subprocess.run(
        [sys.executable, '-m', main.__name__, 'check-config']
        + [cases.write(tmp_path, f'{OWN}[libvirt]\ndisk_prefix = vd')],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, '')
