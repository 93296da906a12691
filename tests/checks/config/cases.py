"""Config files, and the (code, line) pairs that each should give."""

NOVA = 'available_filters = nova.scheduler.filters.all_filters\n'
OURS = 'available_filters = nova_sched_ext.filters.all_filters\n'
NOVA_WEIGHERS = 'nova.scheduler.weights.all_weighers'
OUR_WEIGHERS = 'nova_sched_ext.weights.all_weighers'
FS = '[filter_scheduler]\n'
ENABLED = FS + 'enabled_filters = '
DEDICATED = '[compute]\ncpu_dedicated_set = '
PLUGIN = FS + NOVA + OURS + 'enabled_filters = ComputeFilter,'
MDEV = '[devices]\nenabled_mdev_types = nvidia-1\n'
PAGES = '[DEFAULT]\nreserved_huge_pages = '
WEIGHERS = f'{FS}weight_classes = {NOVA_WEIGHERS},{OUR_WEIGHERS}\n'

SETS = DEDICATED + '0-3\ncpu_shared_set = 4-7\n'
SWTPM = '[libvirt]\nswtpm_enabled = true\n'
REPORTED = '[pci]\nreport_in_placement = true\n'

RECOMMENDED = f"""\
[DEFAULT]
# Contrôleur
transport_url = rabbit://nova:hunter2@localhost/

[compute]
cpu_shared_set = 0-3
cpu_dedicated_set = 4-12,^8,15

{FS}{NOVA}{OURS}\
enabled_filters = ComputeFilter,ComputeCapabilitiesFilter,
    ImagePropertiesFilter,ServerGroupAntiAffinityFilter,
    ServerGroupAffinityFilter,CPUAccountingFilter,SMTPolicyFilter,
    ProviderOwnerFilter,OvercommitFilter,SpreadConstraintFilter,
    FastNUMATopologyFilter
weight_classes = {NOVA_WEIGHERS},{OUR_WEIGHERS}

[nova_sched_ext]
mode = report
"""

FINE = [
    '',
    RECOMMENDED,
    RECOMMENDED.replace('\n', '\r\n'),
    RECOMMENDED.replace('\n', '\r'),
    RECOMMENDED.replace('\n', ' \t\n').replace(' = ', '\t=  '),
    '[Compute]\ncpu_dedicated_set: "4-12, ^8, 15,"\ncpu_shared_set = \'8\'',
    DEDICATED + '^5,4-6\ncpu_shared_set = 5',
    DEDICATED + '4-7,\n  12-15',
    DEDICATED + '\n[DEFAULT]\nvcpu_pin_set =',
    DEDICATED + '4-7\ncpu_dedicated_set = 4-7',
    DEDICATED + '4-7\n' + FS + 'track_instance_changes = false',
    DEDICATED + '4-7,^${compute.cpu_shared_set}\ncpu_shared_set = 5',
    ENABLED + '"ComputeFilter, NUMATopologyFilter,"',
    ENABLED + '\n  ComputeFilter,\n\tNUMATopologyFilter',
    PLUGIN + 'SMTPolicyFilter',
    FS + NOVA + OURS,
    FS + 'gravity = 3',
    FS
    + 'available_filters = '
    + 'nova.scheduler.filters.compute_filter.ComputeFilter\n'
    + 'enabled_filters = ComputeFilter',
    '[DEFAULT]\nreserved_huge_pages = node:0,size:2048,count:64\n'
    'reserved_huge_pages = node:1,size:1GB,count:1',
    '[placement]\nos_region_name = a',
    FS + 'licence_weight_multiplier = 1',
    '[libvirt]\ncpu_mode = none\n[vnc]\nserver_listen = $my_ip',
    '[pci]\ndevice_spec = [{"vendor_id": "10de"}]',
    MDEV + '[mdev_nvidia-1]\nmdev_class = CUSTOM_A\nmax_instances = 2',
    MDEV + '[vgpu_nvidia-1]\ndevice_addresses = 0000:84:00.0',
    '[devices]\nenabled_vgpu_types = A\n[mdev_A]\nmdev_class = VGPU',
    '[pci]\npassthrough_whitelist = {}\n[acme]\nvirt_type = kvm',
    WEIGHERS + 'image_props_weight_multiplier = 2000',
    '[conductor]\nworkers = 2\n[nova_sched_ext]\nplacement_hook = No',
]

#: Nova starts with these.
WARNINGS = [
    ('[DEFAULT]\ncpu_dedicated_set = 4-7', 'option-in-wrong-section', 2),
    ('[libvirt]\ncpu_shared_set = 4-7', 'option-in-wrong-section', 2),
    ('[ compute ]\ncpu_shared_set = 4-7', 'option-in-wrong-section', 2),
    ('[default]\nvcpu_pin_set = 4-7', 'option-in-wrong-section', 2),
    ('[scheduler]\nenabled_filters = X', 'option-in-wrong-section', 2),
    (FS + 'max_placement_results = 9', 'option-in-wrong-section', 2),
    ('[nova-sched-ext]\nmode = report', 'option-in-wrong-section', 2),
    ('[compute]\nCPU_SHARED_SET = 1', 'option-in-upper-case', 2),
    ('[DEFAULT]\nDebug = true', 'option-in-upper-case', 2),
    ('[DEFAULT]\nscheduler_default_filters = X', 'removed-option', 2),
    (FS + 'enabled-filters = X', 'unknown-option', 2),
    ('[compute]\ncpu_dedicated_sets = 1', 'unknown-option', 2),
    ('[compute]\ncpu_dédicated_set = 1', 'unknown-option', 2),
    ('[nova_sched_ext]\nplacment_hook = no', 'unknown-option', 2),
    ('[devices]\nmdev_enabled_types = a', 'unknown-option', 2),
    ('[devices]\nenabled_vgpu_type = a', 'unknown-option', 2),
    ('[libvirt]\ncpu_modell = a', 'unknown-option', 2),
    ('[pci]\ndevice_specs = {}', 'unknown-option', 2),
    ('[DEFAULT]\nreserved_host_memory = 4096', 'unknown-option', 2),
    ('[DEFAULT]\nram_allocation_ration = 1', 'unknown-option', 2),
    (MDEV + '[mdev_nvidia-1]\nmdev_clas = VGPU', 'unknown-option', 4),
    ('[DEFAULT]\nmemory_allocation_ratio = 1', 'unknown-option', 2),
    ('[compute]\nreserved_memory_mb = 1', 'unknown-option', 2),
    ('[devices]\nmdev_types = a', 'unknown-option', 2),
    ('[scheduler]\nmax_results = 5', 'unknown-option', 2),
    ('[pci]\naliases = {}', 'unknown-option', 2),
    ('[pci]\npci_alias = {}', 'unknown-option', 2),
    (MDEV + '[mdev_nvidia-1]\nresource_class = A', 'unknown-option', 4),
    ('[libvrt]\nvirt_type = kvm', 'option-in-wrong-section', 2),
    ('[DEFAULT]\nvirt_type = kvm', 'option-in-wrong-section', 2),
    ('[libvirt]\nenabled_mdev_types = a', 'option-in-wrong-section', 2),
    *(
        (
            f'{MDEV}[{header}]\nmdev_class = CUSTOM_A',
            'option-in-wrong-section',
            4,
        )
        for header in ('devices', 'DEFAULT', 'vgpu_nvidia-1', 'mdev_nvidia-2')
    ),
    (PAGES + 'node:0,size:2,count:64', 'unknown-page-size', 2),
    (PAGES + 'node:0,size:2Mb,count:64', 'unknown-page-size', 2),
    (
        '[nova_sched_ext]\nplacement_hook = no\ncache_hosts = yes',
        'option-needs-hook',
        3,
    ),
    (WEIGHERS + 'image_props_weight_multiplier = 5', 'weigher-outvoted', 3),
    (WEIGHERS + '[metrics]\nweight_setting = a=1', 'weigher-outvoted', 2),
    ('[nova_sched_ext]\ncolour = red', 'unknown-option', 2),
    (ENABLED + 'X\nenabled_filters = ComputeFilter', 'repeated-option', 2),
    (DEDICATED + 'x\n[Compute]\ncpu_dedicated_set = 1', 'repeated-option', 2),
    ('[compute]\nx = 1\n cpu_shared_set = 1', 'indented-line', 3),
    ('[DEFAULT]\nstate_path = a\n [compute]', 'indented-line', 3),
    ('[nova_sched_ext]\nfailure_domain_key = a # b', 'inline-comment', 2),
    (DEDICATED + '$reserved_host_cpus', 'unresolved-reference', 2),
    ('[DEFAULT]\nvcpu_pin_set = 4-12', 'legacy-cpu-pinning', 2),
    (
        '[DEFAULT]\nvcpu_pin_set = 0-3\n[compute]\ncpu_shared_set = 3',
        'legacy-cpu-pinning',
        2,
    ),
    (
        FS + OURS + 'enabled_filters = SMTPolicyFilter',
        'builtin-filters-dropped',
        3,
    ),
    (
        PLUGIN + 'NUMATopologyFilter,FastNUMATopologyFilter',
        'numa-filter-twice',
        4,
    ),
    (DEDICATED + '1\n' + ENABLED + 'ComputeFilter', 'numa-filter-missing', 4),
    (DEDICATED + '1\n' + FS + NOVA, 'numa-filter-missing', 4),
    (FS + f'weight_classes = {OUR_WEIGHERS}', 'builtin-weighers-dropped', 2),
    (PLUGIN + 'SpreadConstraintFilter', 'plugin-weighers-missing', 4),
    (
        PLUGIN + f'SMTPolicyFilter\nweight_classes = {NOVA_WEIGHERS}',
        'plugin-weighers-missing',
        5,
    ),
    (
        '[nova_sched_ext]\nload_spread_weight_multiplier = 5',
        'plugin-weighers-missing',
        2,
    ),
]

#: Nova refuses these.
FAILURES = [
    ('\ufeff' + RECOMMENDED, 'byte-order-mark', 1),
    ('[DEFAULT]\n\ufeff[compute]', 'byte-order-mark', 2),
    (RECOMMENDED.encode('utf-16'), 'invalid-encoding', 1),
    (RECOMMENDED.encode('utf-16-le'), 'invalid-encoding', 2),
    (RECOMMENDED.encode('utf-32'), 'invalid-encoding', 1),
    (RECOMMENDED.encode('cp1252'), 'invalid-encoding', 2),
    ('\ndebug = true\n\n[DEFAULT]', 'syntax-error', 2),
    ('[compute] # CPUs', 'syntax-error', 1),
    ('[compute]\n  cpu_shared_set = 1', 'syntax-error', 2),
    ('[compute]\ncpu_shared_set 1', 'syntax-error', 2),
    (ENABLED + 'ComputeFilter,\n# off\n  JsonFilter', 'syntax-error', 4),
    *(
        (DEDICATED + text, 'invalid-cpu-set', 2)
        for text in (
            *('4-12 # socket 0', '"4-12" ; x', '6-4', '[4-12]', '4 5'),
            *('4\u201312', '^4', '4,^4', ',', '-1', '4-7\n  9', '0-3:2'),
        )
    ),
    (DEDICATED + '4-7\ncpu_shared_set = 0-4', 'cpu-sets-overlap', 2),
    (DEDICATED + '1\n[DEFAULT]\nvcpu_pin_set = 2', 'legacy-cpu-pinning', 4),
    (
        DEDICATED + '1\n[DEFAULT]\nreserved_host_cpus = 2',
        'reserved-cpus-conflict',
        4,
    ),
    (FS + OURS, 'builtin-filters-dropped', 2),
    *(
        (ENABLED + 'ComputeFilter,' + text, 'unknown-filter', 2)
        for text in (
            *('AvailabilityZoneFilter', 'RetryFilter', 'AggregateCoreFilter'),
            *('RamFilter', 'DiskFilter', 'NumaTopologyFilter', 'Nonsense'),
            *('SMTPolicyFilter', ',JsonFilter', 'JsonFilter # x'),
            *('"JsonFilter"', 'JsonFilter\n  IoOpsFilter'),
        )
    ),
    (ENABLED + 'ComputeFilter,\n  CoreFilter', 'unknown-filter', 3),
    (
        FS + NOVA.strip() + ',nova_sched_ext.filters.all_filters',
        'invalid-class-path',
        2,
    ),
    (FS + NOVA + OURS.replace('filters.', 'filter.'), 'invalid-class-path', 3),
    (
        FS + NOVA + OURS.replace('a_sched_', 'a-sched-'),
        'invalid-class-path',
        3,
    ),
    (FS + NOVA + 'available_filters =', 'invalid-class-path', 3),
    (FS + 'weight_classes = RAMWeigher', 'invalid-class-path', 2),
    (FS + f'weight_classes = {NOVA_WEIGHERS}z', 'invalid-class-path', 2),
    *(
        (f'[nova_sched_ext]\n{line}', 'invalid-value', 2)
        for line in (
            *('mode = Report', 'mode = report # for now', 'mode ='),
            *('placement_hook = maybe', 'smt_trait = custom_smt'),
            'load_spread_weight_multiplier = 1,5',
        )
    ),
    *(
        (PAGES + text, 'invalid-value', 2)
        for text in (
            *('node:0,size:2M,count:64', 'node:0,size:1g,count:1'),
            *(
                'node:0,size:2MB',
                'size:2MB,count:1',
                'node:0,size:4,count:1 #',
            ),
        )
    ),
    (MDEV + '[mdev_nvidia-1]\nmdev_class = custom_a', 'invalid-value', 4),
    (MDEV + '[mdev_nvidia-1]\nmax_instances = 0', 'invalid-value', 4),
    *(
        (text, 'invalid-value', 2)
        for text in (
            '[DEFAULT]\nreserved_host_memory_mb = 4G',
            '[libvirt]\ncpu_mode = host_passthrough',
            '[pci]\nreport_in_placement = enabled',
            '[pci]\ndevice_spec = 0000:84:00.0',
            '[pci]\ndevice_spec = ["a"]\ndevice_spec = {}',
            '[pci]\nalias = {"name": "a",}',
            '[pci]\nalias = {"name": "a", "vendor": "10de"}',
            '[pci]\nalias = {"name": "a", "device_type": "PF"}',
        )
    ),
    (FS + 'host_subset_size = 0', 'invalid-value', 2),
    ('[DEFAULT]\nreserved_huge_pages = 64', 'invalid-value', 2),
]

#: A host of test_host.py, a file for it, and what is wrong with that.
AGAINST_HOST = [
    (
        'legacy',
        DEDICATED + '0\ncpu_shared_set = 4-7',
        'pinned-cpu-omitted',
        'failure',
    ),
    (
        'legacy',
        '[compute]\ncpu_shared_set = 0-7',
        'pinned-cpu-omitted',
        'failure',
    ),
    ('legacy', DEDICATED + '0-7', 'cpu-pool-missing', 'failure'),
    ('split', '[DEFAULT]\ndebug = true', 'cpu-pool-missing', 'failure'),
    (
        'legacy',
        DEDICATED + '0-6\ncpu_shared_set = 7',
        'cpu-pool-too-small',
        'failure',
    ),
    (
        'split',
        DEDICATED + '0-6\ncpu_shared_set = 7',
        'cpu-pool-too-small',
        'warning',
    ),
    (
        'split',
        DEDICATED + '0-3\ncpu_shared_set = 4-8',
        'cpu-unknown',
        'warning',
    ),
    (
        'split',
        f'{DEDICATED}0-3\ncpu_shared_set = 4-7\n{MDEV}[mdev_nvidia-1]\n'
        'mdev_class = CUSTOM_A',
        'mdev-class-in-use',
        'failure',
    ),
    ('split', f'{SETS}[DEFAULT]\nhost = other', 'host-renamed', 'failure'),
    ('secure', f'{SETS}{REPORTED}', 'feature-in-use', 'failure'),
    ('secure', f'{SETS}{SWTPM}', 'feature-in-use', 'failure'),
    (
        'split',
        f'{SETS}[neutron_tunnel]\nnuma_nodes = 0,7',
        'numa-node-unknown',
        'failure',
    ),
]


def write(folder, content, name='nova.conf'):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)
