"""Our weighing loop against nova's, on seeded hosts."""

import inspect
import random

from nova import objects
from nova import weights as nova_weights
from nova.scheduler import filters
from nova.scheduler import host_manager
from nova.scheduler import weights
from nova.scheduler.weights import ram
import pytest

from nova_sched_ext.scheduler import releases
from nova_sched_ext.scheduler import weighing_loop

pytestmark = pytest.mark.core

KEYS = 'ram', 'cpu', 'disk', 'io_ops', 'build_failure', 'soft_affinity'


class ByHost(ram.RAMWeigher):
    """Another package's, whose multiplier is not its aggregates' alone."""

    def weight_multiplier(self, host_state):
        return host_state.num_io_ops / 3


class Contrary(weights.BaseHostWeigher):
    """Another package's, which reads the weights so far."""

    _weigh_object = None

    def weigh_objects(self, weighed_obj_list, weight_properties):
        return [-each.weight for each in weighed_obj_list]


def hosts(rng):
    aggregates = [
        objects.Aggregate(
            metadata={
                f'{key}_weight_multiplier': rng.choice(
                    ['0', '-1.5', '0.1', '7', 'junk', 'inf']
                )
                for key in rng.sample(KEYS, rng.choice([0, 0, 1, 2]))
            }
        )
        for _ in range(rng.randrange(4))
    ]
    for number in range(rng.choice([0, 1, 2, 9, 30])):
        state = host_manager.HostState(
            f'h{number}', 'n', rng.choice('ab') * 32
        )
        state.free_ram_mb = rng.choice([-512, 1000, 3333, 3333])
        state.free_disk_mb = rng.choice([0, 7000])
        state.vcpus_total, state.cpu_allocation_ratio = 8, 1.1
        state.num_io_ops = rng.randrange(3)
        state.failed_builds = rng.choice([0, 0, 0, 2])
        state.instances = dict.fromkeys(rng.sample('abc', rng.randrange(3)))
        state.aggregates = [a for a in aggregates if rng.random() < 0.4]
        yield state


def request(rng):
    policy = rng.choice([None, 'soft-affinity', 'soft-anti-affinity'])
    return objects.RequestSpec(
        instance_group=policy
        and objects.InstanceGroup(policy=policy, members=['a', 'b']),
        requested_destination=None
        if rng.random() < 0.4
        else objects.Destination(
            cell=objects.CellMapping(uuid='a' * 32),
            allow_cross_cell_move=rng.random() < 0.3,
        ),
    )


def test_same_weights_and_order_as_nova():
    objects.register_all()
    handler = weights.HostWeightHandler()
    novas = inspect.unwrap(nova_weights.BaseWeightHandler.get_weighed_objects)
    weighers = [cls() for cls in (*weights.all_weighers(), ByHost, Contrary)]
    rng = random.Random(0)
    for _ in range(300):
        rng.shuffle(weighers)
        states, spec = list(hosts(rng)), request(rng)
        ours = weighing_loop.weigh(weighers, iter(states), spec)
        # The text has the host, and every digit of its weight.
        assert repr(ours) == repr(novas(handler, weighers, states, spec))


def test_novas_own_classes_are_known():
    classes = *filters.all_filters(), *weights.all_weighers()
    assert [cls for cls in classes if not releases.is_upstream(cls)] == []
    assert not releases.is_upstream(ByHost)
