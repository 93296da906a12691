"""``explain`` never says that a request fits unless it could tell."""

import dataclasses

import pytest

from nova_sched_ext.cloud import file
from nova_sched_ext.simulator import launch
from tests import clouds
from tests.cloud import api_view
from tests.simulator import running
from tests.simulator import test_explain
from tests.simulator.test_explain import stops

explain = test_explain.explain

CLOUD = """
aggregates: [{name: fast, hosts: [b], metadata: {ssd: "true"}}]
hosts:
- {name: a, numa_nodes: 2, cpu_dedicated_set: 0-5, cpu_shared_set: 6-7}
- {name: b, numa_nodes: 2, cpu_dedicated_set: 0-5, cpu_shared_set: 6-7}
- {name: legacy, cores: 4}
flavors:
- {name: plain, vcpus: 1}
- {name: pin, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
- {name: wide, vcpus: 5, extra_specs: {"hw:cpu_policy": dedicated}}
- {name: vast, vcpus: 7, extra_specs: {"hw:cpu_policy": dedicated}}
- {name: pages, vcpus: 1, extra_specs: {"hw:mem_page_size": large}}
- {name: nic, vcpus: 1, extra_specs: {"pci_passthrough:alias": "nic:1"}}
- name: ssd
  vcpus: 1
  extra_specs: {"aggregate_instance_extra_specs:ssd": "true"}
guests:
- {name: pinned, flavor: pin, host: legacy}
- {name: vm, flavor: plain, host: a}
"""


@pytest.fixture
def cloud(write):
    return launch.load_cloud(write(CLOUD))


@pytest.fixture
def save(tmp_path):
    def save(cloud, name='now.yaml'):
        file.save(cloud, tmp_path / name)
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ('question', 'status', 'judged', 'fitting'),
    [
        ('--flavor wide', 3, False, []),
        ('--flavor pages', 3, False, []),
        ('--flavor nic', 3, False, []),
        ('--server vm --flavor pin', 3, False, []),
        # Placement's refusal needs no NUMA cells.
        ('--flavor vast', 3, True, []),
        ('--flavor plain', 0, True, ['a', 'b']),
        ('--flavor ssd', 0, True, ['b']),
    ],
)
def test_through_the_apis(
    explain, cloud, save, question, status, judged, fitting
):
    found, result = explain(save(api_view.of(cloud)), *question.split())
    assert (found, result['judged']) == (status, judged)
    assert [
        host for host, stop in stops(result).items() if not stop
    ] == fitting
    assert result['scheduler'] == 'plugin'
    assert 'flavor-fits-no-host' not in str(result['error'])


def test_with_hardware_a_new_host_takes_no_guest(explain, cloud, save):
    options = {'filter_scheduler': clouds.WIRING}
    earlier = dataclasses.replace(
        cloud, hosts=cloud.hosts[::2], options=options
    )
    asked = save(api_view.of(cloud)), '--hardware', save(earlier, 'then.yaml')
    status, result = explain(*asked, '--flavor', 'pin')
    assert (status, stops(result)['a']) == (0, None)
    assert stops(result)['b'][:2] == ('unknown', 'not-judged')
    status, text = explain(
        *asked, '--flavor', 'pin', '--count', '5', as_json=False
    )
    assert status == 3
    assert 'Not judged (boot 5 x pin' in text
    assert 'Fits' not in text


def test_a_guest_that_would_start_nowhere_does_not_fit(explain, write):
    options = 'options: {filter_scheduler: {enabled_filters: [ComputeFilter]}}'
    status, result = explain(write(CLOUD + options), '--flavor', 'wide')
    assert (status, result['fits']) == (3, False)
    assert result['hosts'][0]['spawn_fails']['code'] == 'no-claim'
    status, _ = explain(write(running.SHARED_MDEV_CLASS), '--flavor', 'accel')
    assert status == 3


def test_a_guest_that_nova_does_not_move_does_not_fit(explain, cloud, save):
    guests = [
        dataclasses.replace(g, vm_state='suspended') for g in cloud.guests
    ]
    path = save(dataclasses.replace(cloud, guests=tuple(guests)))
    status, result = explain(path, '--server', 'vm')
    assert (status, stops(result)['b']) == (3, None)
    assert 'suspended' in result['error']
