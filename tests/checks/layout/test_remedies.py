"""Findings that point to a plan, and the plan carried out."""

import dataclasses
import re

import pytest

from nova_sched_ext.checks import runner
from nova_sched_ext.scheduler import releases
from tests import clouds
from tests.planner import playing


def findings(cloud):
    return {f.code: f for result in runner.run(cloud) for f in result.findings}


def followed(cloud, finding):
    for goal in re.findall(r'"nova-sched-ext plan (\w+)"', finding.remedy):
        cloud = playing.played(cloud, getattr(playing, goal)(cloud))
    return cloud


def lopsided(ratio=1.0, **options):
    plan = clouds.Plan(**options)
    for name in ('full', 'empty'):
        plan.host(name, shared='0-7', cpu_allocation_ratio=ratio)
    for number in range(4):
        plan.guest(f'guest{number}', 'full')
    return plan


@pytest.mark.skipif(
    releases.installed().startswith('31.'),
    reason='Placement 13 lets no guest leave an overdrawn host',
)
def test_rebalance_clears_a_lopsided_zone_and_an_overdrawn_host():
    cloud = lopsided(ratio=0.75).cloud()
    found = findings(cloud)
    assert set(found) == {'zone-lopsided', 'over-capacity'}
    assert found['zone-lopsided'].facts['fullest'] == 'full'
    assert findings(followed(cloud, found['zone-lopsided'])) == {}
    mended = followed(cloud, found['over-capacity'])
    assert 'over-capacity' not in findings(mended)


def test_on_nova_31_an_overdrawn_host_needs_a_higher_ratio():
    def cloud(ratio):
        return dataclasses.replace(
            lopsided(ratio).cloud(), nova_version='31.0.0'
        )

    assert not playing.moves(playing.mend(cloud(0.75)))
    remedy = findings(cloud(0.75))['over-capacity'].remedy
    assert 'raise the allocation ratio' in remedy
    assert 'plan mend' not in remedy

    raised = cloud(1.0)
    found = findings(raised)
    assert set(found) == {'zone-lopsided'}
    assert findings(followed(raised, found['zone-lopsided'])) == {}


def test_zone_may_be_uneven_for_good_reason():
    packed = lopsided(filter_scheduler={'ram_weight_multiplier': -1})
    assert findings(packed.cloud()) == {}
    apart = lopsided()
    apart.host('empty', dedicated='0-7')
    assert findings(apart.cloud()) == {}


def test_guests_without_allocations_count_in_their_hosts_load():
    plan = lopsided()
    for number in range(4):
        plan.guest(f'lost{number}', 'empty')
        plan.guests[-1] = dataclasses.replace(plan.guests[-1], allocations={})
    assert set(findings(plan.cloud())) == {'cpus-undercounted'}


def test_only_hosts_that_can_take_each_others_guests_are_compared():
    plan = lopsided()
    plan.guest('one', 'empty')
    plan.host('pinned-only', dedicated='0-7')
    facts = findings(plan.cloud())['zone-lopsided'].facts
    assert (facts['fullest'], facts['emptiest']) == ('full', 'empty')


@pytest.mark.parametrize('other_rack_is_off', [False, True])
def test_group_in_one_rack(other_rack_is_off):
    plan = clouds.Plan()
    group = plan.group('galera', 'anti-affinity')
    for name in ('a1', 'a2'):
        plan.guest(f'db-{name}', plan.host(name, shared='0-7'), group=group)
    plan.host('b1', shared='0-7', cpu_allocation_ratio=1.0)
    for name in ('one', 'two'):
        plan.guest(name, 'b1', vcpus=4)
    plan.hosts['b1'] = dataclasses.replace(
        plan.hosts['b1'], up=not other_rack_is_off
    )
    plan.aggregate('a', 'a1', 'a2', failure_domain='a')
    plan.aggregate('b', 'b1', failure_domain='b')
    finding = findings(plan.cloud()).get('group-in-one-rack')
    if other_rack_is_off:
        assert not finding
        return
    assert finding.label == f'galera ({group})'
    uneven = findings(plan.cloud())['zone-lopsided']
    mended = followed(plan.cloud(), finding)
    assert set(findings(mended)) == {'zone-lopsided'}
    assert findings(followed(mended, uneven)) == {}
