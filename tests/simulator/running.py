"""The simulator in this process, which spares a test nova's start-up."""

import collections
import pathlib

from nova_sched_ext.cloud import file
from nova_sched_ext.simulator.play import simulation

ROOT = pathlib.Path(__file__).parents[2]
EXAMPLES = ROOT / 'examples'
VERSION_1 = pathlib.Path(__file__).parent / 'data' / 'version-1.yaml'
SHARED_MDEV_CLASS = """
hosts: [{name: mixed, gpus: [{owner: nova}, {owner: cyborg}]}]
device_profiles: {one: [{"resources:VGPU": 1}]}
flavors:
- {name: vgpu, vcpus: 2, extra_specs: {"resources:VGPU": 1}}
- {name: accel, vcpus: 2, extra_specs: {"accel:device_profile": one}}
"""


def quietly(stage, done, total):
    pass


def simulate(path, compare=False):
    with file.opened(path) as given:
        runs = simulation.simulate(given, compare, 0, quietly)
    return runs if compare else runs[0]


def per_host(run):
    """Where the requests' guests went; None counts the failures."""
    return collections.Counter(
        None if outcome.error else outcome.host for outcome in run.outcomes
    )


def used(run, resource_class):
    return {
        load.host: load.resources[resource_class].used
        for load in run.hosts
        if resource_class in load.resources
    }


def codes(run):
    return {problem.code for problem in run.problems}
