"""The options that are checked. Nova's are listed here, as it may be absent.

A test compares the lists with the installed nova's.
"""

from collections.abc import Callable
from typing import Any

from oslo_config import types

from nova_sched_ext import conf

Key = tuple[str, str]

VCPU_PIN_SET = 'DEFAULT', 'vcpu_pin_set'
RESERVED_HOST_CPUS = 'DEFAULT', 'reserved_host_cpus'
CPU_SHARED_SET = 'compute', 'cpu_shared_set'
CPU_DEDICATED_SET = 'compute', 'cpu_dedicated_set'
AVAILABLE_FILTERS = 'filter_scheduler', 'available_filters'
ENABLED_FILTERS = 'filter_scheduler', 'enabled_filters'
WEIGHT_CLASSES = 'filter_scheduler', 'weight_classes'
HUGE_PAGES = 'DEFAULT', 'reserved_huge_pages'
CPU_RATIO = 'DEFAULT', 'cpu_allocation_ratio'
RAM_RATIO = 'DEFAULT', 'ram_allocation_ratio'
MDEV_TYPES = 'devices', 'enabled_mdev_types'
PCI_IN_PLACEMENT = 'filter_scheduler', 'pci_in_placement'
HOST = 'DEFAULT', 'host'
COMPUTE_DRIVER = 'DEFAULT', 'compute_driver'
RAW_IMAGES = 'DEFAULT', 'force_raw_images'
RESERVED_MEMORY = 'DEFAULT', 'reserved_host_memory_mb'
MAX_DISKS = 'compute', 'max_disk_devices_to_attach'
CPU_MODE = 'libvirt', 'cpu_mode'
CPU_MODELS = 'libvirt', 'cpu_models'
ENFORCE_MULTIPATH = 'libvirt', 'volume_enforce_multipath'
FILE_BACKED_MEMORY = 'libvirt', 'file_backed_memory'
IMAGES_TYPE = 'libvirt', 'images_type'
MULTIPATH = 'libvirt', 'volume_use_multipath'
NATIVE_TLS = 'libvirt', 'live_migration_with_native_tls'
PMEM = 'libvirt', 'pmem_namespaces'
SWTPM = 'libvirt', 'swtpm_enabled'
TUNNELLED = 'libvirt', 'live_migration_tunnelled'
VIRT_TYPE = 'libvirt', 'virt_type'
PHYSNETS = 'neutron', 'physnets'
PCI_REPORTED = 'pci', 'report_in_placement'
#: These two have their older names beside them.
PCI_ALIAS = ('pci', 'alias'), ('DEFAULT', 'pci_alias')
PCI_SPEC = (
    ('pci', 'device_spec'),
    ('pci', 'passthrough_whitelist'),
    ('DEFAULT', 'pci_passthrough_whitelist'),
)

#: Every line of these counts. Of any other option, only the last.
REPEATABLE = {AVAILABLE_FILTERS, HUGE_PAGES, *PCI_ALIAS, *PCI_SPEC}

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

TYPES: dict[Key, Callable[[Any], Any]] = {
    (section, name): parse
    for section, section_types in _NOVA.items()
    for name, parse in section_types.items()
} | {(conf.GROUP, option.dest): option.type for option in conf.OPTIONS}


def _one_of(choices: str) -> types.String:
    return types.String(choices=choices.split())


#: The type and the default of what nova-compute's start-up checks read. Other
#: sections may use these names too, so they are not in TYPES.
_COMPUTE: dict[Key, tuple[Callable[[Any], Any], object]] = {
    COMPUTE_DRIVER: (_TEXT, None),
    RAW_IMAGES: (_FLAG, True),
    RESERVED_MEMORY: (types.Integer(min=0), 512),
    MAX_DISKS: (types.Integer(min=-1), -1),
    CPU_MODE: (_one_of('host-model host-passthrough custom none'), None),
    CPU_MODELS: (_LIST, []),
    ENFORCE_MULTIPATH: (_FLAG, False),
    FILE_BACKED_MEMORY: (types.Integer(min=0), 0),
    IMAGES_TYPE: (_one_of('raw flat qcow2 lvm rbd ploop default'), 'default'),
    MULTIPATH: (_FLAG, False),
    NATIVE_TLS: (_FLAG, False),
    PMEM: (_LIST, []),
    SWTPM: (_FLAG, False),
    TUNNELLED: (_FLAG, False),
    VIRT_TYPE: (_one_of('kvm lxc qemu parallels'), 'kvm'),
    PHYSNETS: (_LIST, []),
    PCI_REPORTED: (_FLAG, False),
}
COMPUTE_DEFAULTS = {key: default for key, (_, default) in _COMPUTE.items()}
#: The type of every option whose value is read.
PARSED = TYPES | {key: kind for key, (kind, _) in _COMPUTE.items()}

#: The section of each option. No two share a name.
HOME = {name: section for section, name in TYPES}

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
    ('devices', 'enabled_vgpu_types'): MDEV_TYPES,
    ('libvirt', 'cpu_model'): CPU_MODELS,
    ('libvirt', 'iscsi_use_multipath'): MULTIPATH,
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
    return f'[{HOME[name]}] {name}'
