"""The options whose values check-config reads.

Nova's are listed here, because the command also runs where nova is not
installed. A test compares them with the installed nova's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from oslo_config import types

from nova_sched_ext import conf

Key = tuple[str, str]


class Option(NamedTuple):
    section: str
    type: Callable[[Any], Any]
    default: object = None


_TEXT, _FLAG = types.String(), types.Boolean()
_LIST = types.List(_TEXT)
_NUMBER, _NOT_NEGATIVE = types.Float(), types.Float(min=0.0)

_NOVA: dict[str, dict[str, Callable[[Any], Any]]] = {
    'DEFAULT': {
        'cpu_allocation_ratio': _NOT_NEGATIVE,
        'disk_allocation_ratio': _NOT_NEGATIVE,
        'ram_allocation_ratio': _NOT_NEGATIVE,
        'reserved_host_cpus': types.Integer(min=0),
        'reserved_huge_pages': types.Dict(),
        'vcpu_pin_set': _TEXT,
    },
    'compute': {
        'cpu_dedicated_set': _TEXT,
        'cpu_shared_set': _TEXT,
        'packing_host_numa_cells_allocation_strategy': _FLAG,
    },
    'devices': {'enabled_mdev_types': _LIST},
    'metrics': {'weight_multiplier': _NUMBER, 'weight_setting': _LIST},
    'workarounds': {'disable_fallback_pcpu_query': _FLAG},
    'scheduler': {
        'discover_hosts_in_cells_interval': types.Integer(min=-1),
        'enable_isolated_aggregate_filtering': _FLAG,
        'image_metadata_prefilter': _FLAG,
        'limit_tenants_to_placement_aggregate': _FLAG,
        'max_attempts': types.Integer(min=1),
        'max_placement_results': types.Integer(min=1),
        'placement_aggregate_required_for_tenants': _FLAG,
        'query_placement_for_image_type_support': _FLAG,
        'query_placement_for_routed_network_aggregates': _FLAG,
        'workers': types.Integer(min=0),
    },
    'filter_scheduler': {
        'aggregate_image_properties_isolation_namespace': _TEXT,
        'aggregate_image_properties_isolation_separator': _TEXT,
        'available_filters': _TEXT,
        'build_failure_weight_multiplier': _NUMBER,
        'cpu_weight_multiplier': _NUMBER,
        'cross_cell_move_weight_multiplier': _NUMBER,
        'disk_weight_multiplier': _NUMBER,
        'enabled_filters': _LIST,
        'host_subset_size': types.Integer(min=1),
        'hypervisor_version_weight_multiplier': _NUMBER,
        'image_properties_default_architecture': _TEXT,
        'image_props_weight_multiplier': _NUMBER,
        'image_props_weight_setting': _LIST,
        'io_ops_weight_multiplier': _NUMBER,
        'isolated_hosts': _LIST,
        'isolated_images': _LIST,
        'max_instances_per_host': types.Integer(min=1),
        'max_io_ops_per_host': types.Integer(min=0),
        'num_instances_weight_multiplier': _NUMBER,
        'pci_in_placement': _FLAG,
        'pci_weight_multiplier': _NOT_NEGATIVE,
        'ram_weight_multiplier': _NUMBER,
        'restrict_isolated_hosts_to_isolated_images': _FLAG,
        'shuffle_best_same_weighed_hosts': _FLAG,
        'soft_affinity_weight_multiplier': _NOT_NEGATIVE,
        'soft_anti_affinity_weight_multiplier': _NOT_NEGATIVE,
        'track_instance_changes': _FLAG,
        'weight_classes': _LIST,
    },
}

#: These options decide where guests go. Their names are distinctive, so a line
#: that has one of them in another section is taken for a mistake.
SCHEDULING = {
    name: Option(section, kind)
    for section, kinds in _NOVA.items()
    for name, kind in kinds.items()
} | {option.dest: Option(conf.GROUP, option.type) for option in conf.OPTIONS}

_CPU_MODES = ['host-model', 'host-passthrough', 'custom', 'none']
_IMAGE_TYPES = ['raw', 'flat', 'qcow2', 'lvm', 'rbd', 'ploop', 'default']
_VIRT_TYPES = ['kvm', 'lxc', 'qemu', 'parallels']
#: Nova-compute compares these with each other when it starts.
COMPUTE = {
    'compute_driver': Option('DEFAULT', _TEXT),
    'force_raw_images': Option('DEFAULT', _FLAG, True),
    'reserved_host_memory_mb': Option('DEFAULT', types.Integer(min=0), 512),
    'max_disk_devices_to_attach': Option('compute', types.Integer(min=-1), -1),
    'cpu_mode': Option('libvirt', types.String(_CPU_MODES)),
    'cpu_models': Option('libvirt', _LIST, []),
    'file_backed_memory': Option('libvirt', types.Integer(min=0), 0),
    'images_type': Option('libvirt', types.String(_IMAGE_TYPES), 'default'),
    'live_migration_tunnelled': Option('libvirt', _FLAG, False),
    'live_migration_with_native_tls': Option('libvirt', _FLAG, False),
    'pmem_namespaces': Option('libvirt', _LIST, []),
    'swtpm_enabled': Option('libvirt', _FLAG, False),
    'virt_type': Option('libvirt', types.String(_VIRT_TYPES), 'kvm'),
    'volume_enforce_multipath': Option('libvirt', _FLAG, False),
    'volume_use_multipath': Option('libvirt', _FLAG, False),
    'physnets': Option('neutron', _LIST, []),
    'report_in_placement': Option('pci', _FLAG, False),
}
#: No two of them share a name, so the checks refer to them by name alone.
ALL = SCHEDULING | COMPUTE
KEYS = {name: (option.section, name) for name, option in ALL.items()}

CPU_SETS = 'vcpu_pin_set', 'cpu_shared_set', 'cpu_dedicated_set'
#: Each of these two options is listed with its older names.
PCI_ALIAS = ('pci', 'alias'), ('DEFAULT', 'pci_alias')
PCI_SPEC = (
    ('pci', 'device_spec'),
    ('pci', 'passthrough_whitelist'),
    ('DEFAULT', 'pci_passthrough_whitelist'),
)
#: Every line of these counts. Of any other option, only the last one does.
REPEATABLE = {
    KEYS['available_filters'],
    KEYS['reserved_huge_pages'],
    *PCI_ALIAS,
    *PCI_SPEC,
}

#: Names that other sections may use for options of their own.
COMMON_NAMES = {
    'max_attempts',
    'metrics_dir',
    'mode',
    'weight_multiplier',
    'weight_setting',
    'workers',
}

#: Old names that nova still reads, where the new one is not set.
DEPRECATED = {
    ('devices', 'enabled_vgpu_types'): 'enabled_mdev_types',
    ('libvirt', 'cpu_model'): 'cpu_models',
    ('libvirt', 'iscsi_use_multipath'): 'volume_use_multipath',
}

#: Nova has these in a section ``[mdev_<type>]`` for each enabled type.
MDEV_OPTIONS = ('device_addresses', 'max_instances', 'mdev_class')

#: Names that nova has stopped reading, and their successors.
RENAMED = {
    'scheduler_available_filters': 'available_filters',
    'scheduler_default_filters': 'enabled_filters',
    'scheduler_host_subset_size': 'host_subset_size',
    'scheduler_max_attempts': 'max_attempts',
    'scheduler_tracks_instance_changes': 'track_instance_changes',
    'scheduler_weight_classes': 'weight_classes',
}


def label(name: str) -> str:
    return f'[{ALL[name].section}] {name}'
