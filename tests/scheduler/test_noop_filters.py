"""A filter that is skipped would have passed every host.

test_weighing_loop.py does the same for the weighers.
"""

import itertools

from nova import objects
import nova.conf
from nova.scheduler import host_manager
from nova.scheduler.filters import affinity_filter
from nova.scheduler.filters import compute_capabilities_filter
from nova.scheduler.filters import image_props_filter
from nova.scheduler.filters import numa_topology_filter
from nova.virt import hardware
import pytest

from nova_sched_ext.scheduler import noop_filters

pytestmark = pytest.mark.core

SPECS = (
    {},
    {'hw:cpu_policy': 'dedicated'},
    {'capabilities:free_ram_mb': '>= 1'},
    {'free_ram_mb': '>= 1'},
    {'hw:maxphysaddr_bits': '42'},
)


class ComputeCapabilitiesFilter(
    compute_capabilities_filter.ComputeCapabilitiesFilter
):
    """Another package's, under nova's name."""

    def host_passes(self, host_state, spec_obj):
        return False


def test_same_verdicts_under_the_same_names():
    objects.register_all()
    state = host_manager.HostState('host', 'node', 'cell')
    state.instances, state.stats = {'member': None}, {}
    filters = [
        affinity_filter.ServerGroupAffinityFilter(),
        affinity_filter.ServerGroupAntiAffinityFilter(),
        compute_capabilities_filter.ComputeCapabilitiesFilter(),
        ComputeCapabilitiesFilter(),
    ]
    skipped = 0
    for extra_specs, policy in itertools.product(
        SPECS, (None, 'affinity', 'anti-affinity')
    ):
        group = policy and objects.InstanceGroup(
            policy=policy, policies=[policy], members=['member'], hosts=['x']
        )
        spec = objects.RequestSpec(
            flavor=objects.Flavor(extra_specs=extra_specs),
            instance_group=group,
            instance_uuid='a' * 32,
        )
        for real, used in zip(
            filters, noop_filters.shorten(filters, spec), strict=True
        ):
            skipped += used is not real
            assert type(used).__name__ == type(real).__name__
            assert list(used.filter_all([state], spec)) == list(
                real.filter_all([state], spec)
            )
    assert skipped == 2 * 5 + 2 * 3


@pytest.mark.parametrize('default', [None, 'aarch64'])
@pytest.mark.parametrize(
    'asked',
    [
        {},
        {'hw_disk_bus': 'scsi'},
        {'hw_architecture': 'aarch64'},
        {'img_hv_type': 'vmware'},
        {'hw_vm_mode': 'exe'},
    ],
)
def test_image_filter_is_skipped_only_where_it_passes(asked, default, request):
    objects.register_all()
    option = 'image_properties_default_architecture'
    nova.conf.CONF.set_override(option, default, 'filter_scheduler')
    request.addfinalizer(
        lambda: nova.conf.CONF.clear_override(option, 'filter_scheduler')
    )
    state = host_manager.HostState('host', 'node', 'cell')
    state.supported_instances = [['x86_64', 'kvm', 'hvm']]
    image = objects.ImageMeta.from_dict({'properties': asked})
    spec = objects.RequestSpec(image=image)
    real = image_props_filter.ImagePropertiesFilter()
    assert noop_filters.is_idle(real, spec) == real.host_passes(state, spec)


@pytest.mark.parametrize(
    'extra_specs',
    [
        {},
        {'hw:cpu_policy': 'shared'},
        {'hw:cpu_policy': 'dedicated'},
        {'hw:numa_nodes': '1'},
        {'hw:mem_page_size': 'large'},
    ],
)
def test_numa_filter_is_skipped_only_where_it_passes(extra_specs):
    objects.register_all()
    state = host_manager.HostState('host', 'node', 'cell')
    flavor = objects.Flavor(vcpus=2, memory_mb=2048, extra_specs=extra_specs)
    image = objects.ImageMeta.from_dict({})
    spec = objects.RequestSpec(
        flavor=flavor,
        image=image,
        numa_topology=hardware.numa_get_constraints(flavor, image),
        pci_requests=None,
        instance_uuid='a' * 32,
    )
    real = numa_topology_filter.NUMATopologyFilter()
    assert noop_filters.is_idle(real, spec) == real.host_passes(state, spec)
    spec.image = None
    assert not noop_filters.is_idle(real, spec)
