"""The load multiplier in force, and whom it outvotes."""

import dataclasses

import pytest

from nova_sched_ext.policy import multipliers

RAM, CPU, DISK = multipliers.RESOURCES
LOAD = multipliers.LOAD
IMAGE = 'image_props_weight_multiplier'
BOTH = multipliers.Configured(
    weight_classes=[
        'nova.scheduler.weights.all_weighers',
        'nova_sched_ext.weights.all_weighers',
    ]
)


@pytest.mark.parametrize(
    ('ours', 'nova', 'aggregates', 'expected'),
    [
        (None, {}, [], 1000),
        (None, {RAM: -1, CPU: -1, DISK: -1}, [], -1000),
        (None, {RAM: -1}, [], -1000),
        (None, {DISK: -0.5}, [], -1000),
        (None, {RAM: 5, DISK: -1}, [], 1000),
        (None, {RAM: 0, CPU: 0, DISK: 0}, [], 1000),
        (1000, {RAM: -1}, [], 1000),
        (0, {RAM: -1}, [], 0),
        (None, {}, [{RAM: '2'}, {RAM: '-1'}], -1000),
        (None, {RAM: -1}, [{RAM: '1'}], 1000),
        (None, {RAM: -1}, [{LOAD: '7'}, {LOAD: '9'}], 7),
        (5, {}, [{LOAD: 'nan', RAM: '-1'}], 5),
    ],
)
def test_load_in_force(ours, nova, aggregates, expected):
    configured = multipliers.Configured(ours, nova)
    assert multipliers.load_in_force(configured, aggregates) == expected


@pytest.mark.parametrize(
    ('changes', 'expected'),
    [
        ({}, []),
        ({'nova': {IMAGE: 2}}, ['ImagePropertiesWeigher']),
        ({'nova': {IMAGE: -2, RAM: -1}}, ['ImagePropertiesWeigher']),
        ({'nova': {IMAGE: 2000}}, []),
        ({'nova': {IMAGE: 2}, 'load': 0}, []),
        ({'nova': {IMAGE: 2}, 'weight_classes': BOTH.weight_classes[:1]}, []),
        ({'nova': {IMAGE: 2}, 'weight_classes': BOTH.weight_classes[1:]}, []),
        ({'has_metrics': True}, ['MetricsWeigher']),
        ({'has_metrics': True, 'nova': {multipliers.METRICS: 0}}, []),
        ({'weight_classes': [*BOTH.weight_classes, 'a.B']}, ['a.B']),
    ],
)
def test_outvoted(changes, expected):
    found = multipliers.outvoted(dataclasses.replace(BOTH, **changes))
    assert [each.weigher for each in found] == expected
