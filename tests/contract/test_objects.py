"""What the package reads from, calls on and replaces in nova's objects.

test_modules.py cannot see these, because nova hands the objects over.
"""

import inspect

from nova import objects
from nova.db.api import models as api_models
from nova.db.main import models as cell_models
from nova.scheduler import host_manager
from nova.scheduler import utils as scheduler_utils
import pytest

from nova_sched_ext.scheduler import query
from nova_sched_ext.scheduler.hook import fast_paths
from nova_sched_ext.scheduler.hook import patching
from nova_sched_ext.scheduler.hook import wrappers
from tests.contract import uses

pytestmark = pytest.mark.core

CLIENT = 'nova.scheduler.client.report.SchedulerReportClient'
HOSTS = 'nova.scheduler.host_manager.HostManager'

#: Each with its leading parameters. Nova may add optional ones after them.
METHODS = {
    f'{CLIENT}.delete_allocation_for_instance': 'context uuid',
    f'{CLIENT}.get': 'url version global_request_id',
    f'{CLIENT}.get_allocations_for_consumer': 'context consumer',
    f'{CLIENT}.move_allocations': (
        'context source_consumer_uuid target_consumer_uuid'
    ),
    f'{CLIENT}.put': 'url data version',
    f'{CLIENT}.remove_provider_tree_from_instance_allocation': (
        'context consumer_uuid root_rp_uuid'
    ),
    'nova.filters.BaseFilter.filter_all': 'filter_obj_list spec_obj',
    'nova.filters.BaseFilterHandler.get_filtered_objects': (
        'filters objs spec_obj index'
    ),
    'nova.pci.stats.PciDeviceStats.apply_requests': (
        'requests provider_mapping numa_cells'
    ),
    'nova.pci.stats.PciDeviceStats.support_requests': (
        'requests provider_mapping numa_cells'
    ),
    'nova.pci.stats.PciDeviceStats.to_device_pools_obj': '',
    'nova.scheduler.filters.BaseHostFilter.host_passes': (
        'host_state filter_properties'
    ),
    f'{HOSTS}.get_host_states_by_uuids': ('context compute_uuids spec_obj'),
    f'{HOSTS}._get_aggregates_info': 'host',
    f'{HOSTS}._get_computes_for_cells': 'context cells compute_uuids',
    f'{HOSTS}._get_host_states': 'context compute_nodes services',
    f'{HOSTS}._get_instance_info': 'context compute',
    'nova.scheduler.utils.ResourceRequest.to_querystring': '',
    'nova.servicegroup.API.service_is_up': 'member',
    'nova.weights.BaseWeigher.weigh_objects': (
        'weighed_obj_list weight_properties'
    ),
    'nova.weights.BaseWeigher.weight_multiplier': 'host_state',
    'nova.weights.BaseWeightHandler.get_weighed_objects': (
        'weighers obj_list weighing_properties'
    ),
}

#: Fields, properties and methods of versioned objects.
OBJECTS = {
    'Aggregate': 'hosts metadata name uuid',
    'CellMapping': 'database_connection is_cell0 name uuid',
    'ComputeNode': 'host uuid',
    'Destination': 'cell',
    'Flavor': 'ephemeral_gb extra_specs flavorid memory_mb name root_gb swap '
    'vcpus',
    'ImageMeta': 'properties',
    'ImageMetaProps': '_legacy_property_map hw_cpu_policy '
    'hw_cpu_thread_policy',
    'Instance': 'deleted flavor host image_meta migration_context new_flavor '
    'numa_topology old_flavor task_state uuid vm_state',
    'InstanceGroup': 'hosts members policy rules uuid',
    'InstanceMapping': 'cell_mapping instance_uuid queued_for_delete',
    'InstanceNUMACell': 'cpu_pinning cpu_policy cpu_thread_policy cpuset '
    'cpuset_reserved id memory pagesize pcpuset',
    'InstanceNUMATopology': 'cells emulator_threads_isolated',
    'InstancePCIRequest': 'alias_name count request_id',
    'InstancePCIRequests': 'requests',
    'Migration': 'dest_compute instance_uuid migration_type '
    'new_instance_type_id source_compute status uuid',
    'NetworkMetadata': 'physnets tunneled',
    'NUMACell': 'avail_memory cpu_usage cpuset free_pcpus id memory '
    'memory_usage mempages network_metadata pcpuset pinned_cpus siblings '
    'socket',
    'NUMAPagesTopology': 'free_kb reserved size_kb total used',
    'NUMATopology': 'cells has_threads',
    'NUMATopologyLimits': 'network_metadata',
    'RequestGroup': 'add_resource add_trait forbidden_traits provider_uuids '
    'requester_id required_traits resources',
    'RequestSpec': 'flavor get_request_group_mapping ignore_hosts image '
    'instance_group instance_uuid is_bfv network_metadata num_instances '
    'numa_topology pci_requests requested_destination requested_resources '
    'scheduler_hints',
    'Selection': 'allocation_request allocation_request_version '
    'compute_node_uuid limits service_host',
}

HOST_STATE = (
    'aggregates allocation_candidates cell_uuid cpu_allocation_ratio '
    'disk_allocation_ratio host hypervisor_version instances limits nodename '
    'num_instances num_io_ops numa_topology pci_stats ram_allocation_ratio '
    'supported_instances total_usable_disk_gb total_usable_ram_mb uuid '
    'vcpus_total vcpus_used'
)
HOST_MANAGER = (
    '_instance_info aggs_by_id cells enabled_filters filter_cls_map '
    'filter_handler weighers weight_handler'
)

#: The simulator swaps these for its own.
GLOBALS = [
    'nova.context.CELLS',
    'nova.context.CELL_CACHE',
    'nova.rpc.LEGACY_NOTIFIER',
    'nova.rpc.NOTIFICATION_TRANSPORT',
    'nova.rpc.NOTIFIER',
    'nova.rpc.TRANSPORT',
    'nova.scheduler.client.report.PLACEMENTCLIENT',
]

#: The operator commands read these with SQL.
API_TABLES = {
    'Aggregate': 'id name uuid',
    'AggregateHost': 'aggregate_id host',
    'AggregateMetadata': 'aggregate_id key value',
    'FlavorExtraSpecs': 'flavor_id key value',
    'Flavors': 'ephemeral_gb flavorid id memory_mb name root_gb swap vcpus',
    'InstanceGroup': 'id name uuid',
    'InstanceGroupMember': 'group_id instance_uuid',
    'InstanceGroupPolicy': 'group_id policy rules',
    'RequestSpec': 'instance_uuid spec',
}
CELL_TABLES = {
    'ComputeNode': 'cpu_allocation_ratio cpu_info deleted '
    'disk_allocation_ratio disk_available_least host hypervisor_hostname '
    'hypervisor_type hypervisor_version local_gb local_gb_used memory_mb '
    'memory_mb_used numa_topology pci_stats ram_allocation_ratio stats '
    'supported_instances uuid vcpus vcpus_used',
    'Instance': 'deleted display_name hidden host image_ref instance_type_id '
    'memory_mb node project_id task_state user_id uuid vcpus vm_state',
    'InstanceExtra': 'flavor instance_uuid numa_topology',
    'InstanceInfoCache': 'instance_uuid network_info',
    'InstanceSystemMetadata': 'deleted instance_uuid key value',
    'Migration': 'deleted dest_compute id instance_uuid migration_type '
    'source_compute status uuid',
    'Service': 'binary deleted disabled forced_down host version',
}


def dotted(table):
    return [
        f'{owner}.{name}'
        for owner, names in table.items()
        for name in names.split()
    ]


def test_the_hook_fits():
    assert wrappers.mismatches() == []
    assert not any(target.mismatch() for target in fast_paths.TARGETS)


def test_host_state_has_no_container_that_the_cache_does_not_copy():
    state = host_manager.HostState('host', 'node', 'cell')
    containers = {
        name
        for name, value in vars(state).items()
        if isinstance(value, dict | list | set)
    }
    assert containers == {
        'aggregates',
        'allocation_candidates',
        'instances',
        'limits',
    }


@pytest.mark.parametrize('name', METHODS)
def test_method(name):
    method = uses.resolve(name)
    expected = ['self', *METHODS[name].split()]
    found = patching.parameters(method, name.rpartition('.')[2])
    assert found[: len(expected)] == expected


@pytest.mark.parametrize('name', dotted(OBJECTS))
def test_object(name):
    objects.register_all()
    owner, attribute = name.split('.')
    assert hasattr(getattr(objects, owner), attribute)


@pytest.mark.parametrize('name', HOST_STATE.split())
def test_host_state(name):
    assert hasattr(host_manager.HostState('host', 'node', 'cell'), name)


@pytest.mark.parametrize('name', HOST_MANAGER.split())
def test_host_manager(name):
    # Making one takes databases, so look at what its code assigns.
    assert f'self.{name} = ' in inspect.getsource(host_manager.HostManager)


@pytest.mark.parametrize('name', query.NOVA_ATTRIBUTES)
def test_resource_request(name):
    assert hasattr(scheduler_utils.ResourceRequest(), name)


@pytest.mark.parametrize('name', GLOBALS)
def test_global(name):
    module, _, attribute = name.rpartition('.')
    assert attribute in vars(uses.resolve(module))


@pytest.mark.parametrize(
    'models, name',
    [
        pytest.param(models, name, id=f'{database}.{name}')
        for database, models, tables in (
            ('api', api_models, API_TABLES),
            ('cell', cell_models, CELL_TABLES),
        )
        for name in dotted(tables)
    ],
)
def test_column(models, name):
    model, column = name.split('.')
    assert column in getattr(models, model).__table__.c
