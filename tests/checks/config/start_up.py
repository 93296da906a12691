"""Files for nova-compute, and the (code, line) pairs that each should give."""

import json

LIBVIRT = '[libvirt]\n'
DRIVER = '[DEFAULT]\ncompute_driver = '
FILE_BACKED = LIBVIRT + 'file_backed_memory = 4096\n[DEFAULT]\n'
NO_RESERVE = 'reserved_host_memory_mb = 0\n'
RATIO = 'ram_allocation_ratio = 1.0\n'
TYPES = '[devices]\nenabled_mdev_types = a,b\n[mdev_a]\ndevice_addresses = '
PHYSNET = '[neutron]\nphysnets = Foo\n[neutron_physnet_Foo]\n'
IN_PLACEMENT = '[filter_scheduler]\npci_in_placement = true\n'
REPORTED = '[pci]\nreport_in_placement = true\n'
IDS = {'vendor_id': '8086', 'product_id': '1520'}
VF = {**IDS, 'device_type': 'type-VF'}


def alias(**fields):
    return f'[pci]\nalias = {json.dumps({"name": "a", **fields})}\n'


def spec(**fields):
    return f'[pci]\ndevice_spec = {json.dumps(fields)}\n'


FINE = [
    '',
    DRIVER + 'libvirt.driver.LibvirtDriver',
    DRIVER + 'fake.SmallFakeDriver\n' + LIBVIRT + 'cpu_mode = custom',
    LIBVIRT + 'cpu_mode = custom\ncpu_models = Penryn,',
    LIBVIRT + 'cpu_mode = custom\ncpu_model = Penryn',
    LIBVIRT + 'cpu_mode = host-model\ncpu_models =',
    LIBVIRT + 'virt_type = lxc\ncpu_mode = none\nswtpm_enabled = false',
    LIBVIRT + 'live_migration_tunnelled = no\n'
    'live_migration_with_native_tls = yes',
    LIBVIRT + 'images_type = rbd',
    LIBVIRT + 'images_type = qcow2\n[DEFAULT]\nforce_raw_images = false',
    LIBVIRT + 'volume_enforce_multipath = true\niscsi_use_multipath = true',
    LIBVIRT + 'pmem_namespaces = 4GB:ns0|ns1,8GB:ns2',
    FILE_BACKED + NO_RESERVE + RATIO,
    '[compute]\nmax_disk_devices_to_attach = -1',
    TYPES + '0000:84:00.0,0000:85:00.0',
    PHYSNET + 'numa_nodes = 0\n[neutron_tunnel]\nnuma_nodes = 0,1',
    alias(**VF) + alias(**VF, numa_policy='legacy'),
    alias(resource_class='GPU') + IN_PLACEMENT,
    spec(address='*:0a:00.*', managed='no') + REPORTED,
    spec(address={'bus': '0[a-f]'}, one_time_use='true') + REPORTED,
    spec(devname='eth9'),
]

#: Nova-compute starts with these.
WARNINGS = [('[devices]\nenabled_mdev_types = a,b', 'mdev-type-unused', 2)]

#: This is a warning before nova 34, and a failure from then on.
RESERVE_BESIDE_FILE_BACKING = FILE_BACKED + RATIO
#: This is fine before nova 32, and a failure from then on.
ONE_TIME_USE_UNREPORTED = spec(**IDS, one_time_use='true')

_CONFLICTS = [
    (LIBVIRT + 'cpu_mode = host-passthrough\ncpu_models = Penryn', 3),
    (LIBVIRT + 'cpu_model = Penryn', 2),
    (LIBVIRT + 'cpu_mode = host-model\nvirt_type = lxc', 2),
    (LIBVIRT + 'swtpm_enabled = true\nvirt_type = lxc', 2),
    (
        LIBVIRT + 'live_migration_tunnelled = True\n'
        'live_migration_with_native_tls = 1',
        2,
    ),
    (LIBVIRT + 'images_type = rbd\n[DEFAULT]\nforce_raw_images = off', 4),
    (FILE_BACKED + NO_RESERVE, 2),
    (FILE_BACKED + NO_RESERVE + 'ram_allocation_ratio = 1.5', 2),
    (FILE_BACKED + RATIO + 'reserved_host_memory_mb = 4096', 2),
    (FILE_BACKED + NO_RESERVE + RATIO + LIBVIRT + 'virt_type = lxc', 2),
    (TYPES + '0000:84:00.0\n[mdev_b]\ndevice_addresses = 0000:84:00.0', 6),
    (alias(**IDS) + alias(**IDS), 4),
    (alias(**VF) + alias(**VF, numa_policy='required'), 4),
    (alias(**VF) + alias(**IDS, device_type='type-PF'), 4),
    (alias(**VF) + alias(**VF) + IN_PLACEMENT, 4),
    (spec(devname='eth9') + REPORTED, 2),
]
_MISSING = [
    (LIBVIRT + 'cpu_mode = custom', 2),
    (LIBVIRT + 'volume_enforce_multipath = true', 2),
    (PHYSNET, 2),
]
_INVALID = [
    ('[compute]\nmax_disk_devices_to_attach = 0', 2),
    (LIBVIRT + 'virt_type = xen', 2),
    (LIBVIRT + 'pmem_namespaces = ns0', 2),
    (LIBVIRT + 'pmem_namespaces = 4GB:ns0,8GB:ns0', 2),
    (TYPES + '84:00.0', 4),
    (TYPES + 'pci_0000_84_00_0', 4),
    (TYPES + '0000:84:00.0 # first', 4),
    (PHYSNET + 'numa_nodes = 0-1', 4),
    (alias(vendor_id='8086'), 2),
    (alias(resource_class='GPU'), 2),
    (alias(**IDS, live_migratable='maybe'), 2),
    (spec(vendor_id='intel'), 2),
    (spec(vendor_id=8086), 2),
    (spec(address='0000:84:00.9'), 2),
    (spec(address='0000:84:00.0', devname='eth9'), 2),
    (spec(**IDS, managed='perhaps'), 2),
]
_DRIVERS = (
    'nova.virt.libvirt.LibvirtDriver',
    'libvirt.LibVirtDriver',
    'libvrt.LibvirtDriver',
    'libvirt',
    'libvirt.LibvirtDriver # kvm',
)

#: Nova-compute does not start with these, or cannot report its resources.
FAILURES = [
    *((text, 'options-conflict', line) for text, line in _CONFLICTS),
    *((text, 'option-missing', line) for text, line in _MISSING),
    *((text, 'invalid-value', line) for text, line in _INVALID),
    *((DRIVER + text, 'invalid-class-path', 2) for text in _DRIVERS),
]
