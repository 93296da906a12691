"""A new field of a host fails here in each place that forgets it."""

import dataclasses
import json

from nova import context
from nova import objects
from nova.api.openstack.compute import hypervisors
from nova.scheduler import host_manager
from nova.tests.unit.api.openstack import fakes
from oslo_serialization import jsonutils
import pytest

from nova_sched_ext.cloud import db
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import host_columns
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.evaluator import snapshot_merge
from nova_sched_ext.evaluator.host_states import HostStates
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.simulator.embedded import services
from tests.clouds import uuid_of

CPUS = frozenset({0, 1})
HOST = model.Host(
    uuid=uuid_of('host'),
    name='host',
    node='host.example',
    vcpus=2,
    memory_mb=4096,
    disk_gb=100,
    cell='other',
    numa_cells=(model.HostCell(0, CPUS, CPUS, (CPUS,), 4096),),
    vcpus_used=1,
    memory_mb_used=512,
    disk_gb_used=10,
    disk_available_least_gb=80,
    cpu_allocation_ratio=2.0,
    ram_allocation_ratio=1.5,
    disk_allocation_ratio=1.25,
    disabled=True,
    up=False,
    service_version=68,
    hypervisor_type='LXC',
    hypervisor_version=9000000,
    supported_instances=(
        ('aarch64', 'qemu', 'hvm'),
        ('aarch64', 'kvm', 'hvm'),
    ),
    cpu_info='{"arch": "aarch64"}',
    pci_pools=(model.PCIPool('8086', '1520', 2, 0, {'dev_type': 'type-VF'}),),
    failed_builds=1,
    io_workload=2,
    disabled_reason='repair',
    host_ip='192.0.2.1',
    metrics={'cpu.percent': 50},
)
ROOT = model.Provider(
    HOST.uuid,
    HOST.node,
    HOST.uuid,
    inventories={
        name: model.Inventory(10, allocation_ratio=getattr(HOST, field))
        for field, name in host_columns.RATIOS.items()
    },
)
CLOUD = model.Cloud(hosts=(HOST,), providers=(ROOT,))
# The APIs lack these, and --hardware supplies them.
LASTING = {'cell', 'numa_cells', 'pci_pools', 'service_version'}
# The APIs lack these, and they change too fast to take from a snapshot.
PASSING = {'failed_builds', 'io_workload', 'metrics'}


def lost(host):
    return {
        name for name, kept in vars(host).items() if kept != vars(HOST)[name]
    }


@pytest.fixture(scope='module')
def stored():
    """The host as the database reader and as nova itself read it back."""
    with services.running(CLOUD) as nova:
        admin = context.get_admin_context()
        with context.target_cell(admin, nova.cell_mapping(HOST.cell)) as cell:
            node = objects.ComputeNode.get_by_uuid(cell, HOST.uuid)
            service = objects.Service.get_by_compute_host(cell, HOST.name)
        state = host_manager.HostState(HOST.name, HOST.node, None)
        state.update(node, dict(service), [], {})
        reply = hypervisors.HypervisorsController()._view_hypervisor(
            node,
            service,
            True,
            fakes.HTTPRequest.blank('', version=compute.VERSION),
        )
        return db.read().hosts[0], state, json.loads(jsonutils.dumps(reply))


def test_the_sample_sets_every_field():
    for field in dataclasses.fields(HOST):
        assert getattr(HOST, field.name) != field.default, field.name


def test_a_file_keeps_every_field(tmp_path):
    file.save(CLOUD, tmp_path / 'cloud.yaml')
    assert lost(*file.load(tmp_path / 'cloud.yaml').hosts) == set()


def test_the_simulator_and_the_database_reader_keep_every_field(stored):
    assert lost(stored[0]) == set()


def test_the_api_reader_and_hardware_keep_what_they_can(stored):
    shown = replies.host(stored[2], ROOT)
    assert lost(shown) == LASTING | PASSING
    today = dataclasses.replace(CLOUD, hosts=(shown,))
    assert lost(*snapshot_merge.merged(today, CLOUD).hosts) == PASSING


def test_the_evaluator_shows_filters_what_nova_does(stored):
    def comparable(state):
        values = {
            **vars(state),
            'host_ip': str(state.host_ip),
            'instances': dict(state.instances),
            'metrics': {each.name: each.value for each in state.metrics},
            'numa_topology': repr(state.numa_topology),
            'pci_stats': state.pci_stats.pools,
            'service': state.service['disabled'],
        }
        for name in 'cell_uuid', 'updated':
            del values[name]
        return values

    ours = HostStates(State(CLOUD), []).of(HOST)
    assert comparable(ours) == comparable(stored[1])
