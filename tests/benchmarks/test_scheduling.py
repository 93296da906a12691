"""The scheduling benchmark at its quick size. Calls are judged, not times."""

import collections
import json
import pathlib
import subprocess
import sys

import pytest


@pytest.fixture(scope='module')
def run(tmp_path_factory):
    saved = tmp_path_factory.mktemp('benchmark') / 'results.json'
    done = subprocess.run(
        [sys.executable, '-m', 'benchmarks.scheduling', '--quick']
        + ['--json', saved],
        cwd=pathlib.Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert 'Traceback' not in done.stderr
    return done.stdout, json.loads(saved.read_text())


def test_request_without_group_makes_no_extra_call(run):
    rows = run[1]['calls']
    assert len(rows) == 8
    for row in rows:
        stock, ours = row['stock'], row['ours']
        assert 'GET allocation_candidates' in stock['placement']
        assert ours['database'] == stock['database'] > 0
        expected = collections.Counter(stock['placement'])
        # The racks tighten only the VCPU ratio, which pinned guests escape.
        if row['ratios'] and row['request'] == 'floating':
            expected['GET resource_providers/usages'] += 1
        assert collections.Counter(ours['placement']) == expected, row


def test_each_setup_runs_what_it_is_named_for(run):
    nova, fast, rule = (
        'NUMATopologyFilter',
        'FastNUMATopologyFilter',
        'OvercommitFilter',
    )
    for cached, others in zip(
        run[1]['requests'], run[1]['without_cache'], strict=True
    ):
        row = {**cached, **others}
        # The hook skips nova's filter for a guest without NUMA needs.
        kept = set() if row['request'] == 'floating' else {nova}
        for setup, expected in {
            'stock': {nova},
            'cached': {fast, rule},
            'default': {fast, rule},
            'with_nova_numa': {*kept, rule},
            'stock_without_numa': set(),
            'without_numa': {rule},
        }.items():
            assert {nova, fast, rule} & set(row[setup]['per_host']) == expected


def test_placement_is_counted_apart_and_the_cache_is_used(run):
    for row in run[1]['requests']:
        ours = row['cached']
        assert ours['placement'] > 0
        assert ours['scheduler'] + ours['placement'] == pytest.approx(
            ours['whole']
        )
    small, large = run[1]['growth']['cache_bytes']
    assert large > 5 * small


def test_each_failure_gets_its_own_code(run):
    assert [row['codes'] for row in run[1]['failures']] == [
        ['flavor-fits-no-host'],
        ['flavor-fits-no-host'],
        ['no-capacity'],
        ['flavor-fits-no-host'],
        ['image-fits-no-host'],
        ['thread-policy-unavailable'],
    ]


def test_every_part_is_printed(run):
    for title in (
        'CPU time with cache_hosts',
        'CPU time without cache_hosts',
        'Failed requests on',
        'from cache off to on',
        'LoadSpreadWeigher',
        'Refusing a 6-cell guest',
        'Calls, stock / ours',
        'Growth',
        'Memory over',
    ):
        assert title in run[0]
