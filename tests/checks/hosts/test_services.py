"""Hosts that are down, and hosts that the tools left disabled."""

import dataclasses
import shlex

import pytest

from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import model
from tests import clouds


def findings(cloud):
    (result,) = runner.run(cloud, ['services'])
    return result.findings


@pytest.mark.parametrize(
    ('states', 'expected'),
    [
        (['active', 'stopped', 'soft-delete'], [('failure', 2)]),
        (['paused'], [('failure', 1)]),
        (['stopped'], [('warning', 1)]),
        (['soft-delete'], []),
        ([], []),
    ],
)
def test_a_down_host_with_guests(states, expected):
    plan = clouds.Plan()
    plan.modern('dead', up=False)
    plan.modern('alive')
    plan.guest('fine', 'alive')
    for state in states:
        plan.guest(state, 'dead', vm_state=state)
    found = findings(plan.cloud())
    assert [(f.severity, len(f.facts['servers'])) for f in found] == expected
    assert {(f.code, f.subject) for f in found} <= {('host-down', 'dead')}


def test_guests_of_a_host_that_nova_has_forgotten():
    plan = clouds.Plan()
    plan.modern('deleted')
    plan.guest('left', 'deleted')
    cloud = dataclasses.replace(plan.cloud(), hosts=())
    assert [f.code for f in findings(cloud)] == ['host-down']
    unread = dataclasses.replace(cloud, gaps=(model.Gap('cell', 'cell1'),))
    assert [f.code for f in findings(unread)] == ['cell-down']


@pytest.mark.parametrize(
    'reason', [disabling.DRAINED, disabling.EVACUATED, disabling.MAINTAINED]
)
def test_only_a_host_that_the_tools_disabled_is_named(reason):
    plan = clouds.Plan()
    plan.modern('a b; c', disabled=True, disabled_reason=reason)
    plan.modern('by-hand', disabled=True, disabled_reason='bad DIMM')
    plan.modern('back', disabled_reason=reason)
    (found,) = findings(plan.cloud())
    assert (found.code, found.subject) == ('host-left-disabled', 'a b; c')
    (command,) = found.facts['commands']
    assert shlex.split(command)[-3:] == ['--enable', 'a b; c', 'nova-compute']
