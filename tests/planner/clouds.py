"""Seeded clouds with a bit of everything, and guests placed at random."""

import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import evaluator

PINNED = {'hw:cpu_policy': 'dedicated'}
SPECS = {
    'plain': {},
    'pinned': PINNED,
    'isolate': {**PINNED, 'hw:cpu_thread_policy': 'isolate'},
    'require': {**PINNED, 'hw:cpu_thread_policy': 'require'},
    'emulator': {**PINNED, 'hw:emulator_threads_policy': 'isolate'},
    'mixed': {'hw:cpu_policy': 'mixed', 'hw:cpu_dedicated_mask': '0'},
    'wide': {**PINNED, 'hw:numa_nodes': '2'},
    'numa': {'hw:numa_nodes': '1'},
    'huge': {'hw:mem_page_size': '2048'},
    'large': {**PINNED, 'hw:mem_page_size': 'large'},
    'vgpu': {'resources:VGPU': '1'},
    'two-vgpus': {
        'resources1:VGPU': '1',
        'resources2:VGPU': '1',
        'group_policy': 'isolate',
    },
    'profile': {'accel:device_profile': 'one'},
    'pci': {'pci_passthrough:alias': 'nic:1'},
    'trait': {'trait:CUSTOM_FAST': 'required'},
    'no-smt': {'trait:COMPUTE_SMT': 'forbidden'},
    'ssd': {'aggregate_instance_extra_specs:ssd': 'true'},
}
POLICIES = ['anti-affinity', 'soft-anti-affinity', 'affinity', 'soft-affinity']
NOVA_FILTERS = [
    'ComputeFilter',
    'ImagePropertiesFilter',
    'ServerGroupAntiAffinityFilter',
    'ServerGroupAffinityFilter',
    'DifferentHostFilter',
    'PciPassthroughFilter',
    'AggregateInstanceExtraSpecsFilter',
    'NumInstancesFilter',
]
OUR_FILTERS = [
    'CPUAccountingFilter',
    'SMTPolicyFilter',
    'ProviderOwnerFilter',
    'OvercommitFilter',
    'SpreadConstraintFilter',
    'FastNUMATopologyFilter',
]
_NIC = {'vendor_id': '8086', 'product_id': '1520'}


def empty(rng, hosts=8, scheduler='plugin', kinds=tuple(SPECS), odd=True):
    """:param odd: also cells, zones, shared disk and hosts out of service."""
    zones = ['east', 'east', None] if odd and rng.random() < 0.5 else [None]
    cells = ['cell1'] * 3 + ['cell2'] * (odd and rng.random() < 0.5)
    cloud = expansion.expand(
        document.Document(
            document.VERSION,
            options=options(rng, scheduler, odd),
            hosts=tuple(
                _host(rng, f'h{n}', zones, cells, odd) for n in range(hosts)
            ),
            aggregates=(
                document.Aggregate(
                    'capped',
                    metadata={
                        'cpu_allocation_ratio': rng.choice(['1', '1.5']),
                        'ram_allocation_ratio': rng.choice(['0.75', '1']),
                    },
                ),
                document.Aggregate(
                    'special',
                    metadata={
                        'ssd': 'true',
                        'trait:CUSTOM_FAST': 'required',
                        'filter_tenant_id': 'other',
                    },
                ),
            ),
            device_profiles={'one': ({'resources:VGPU': '1'},)},
            flavors=tuple(
                _flavor(rng, kind, size)
                for kind in kinds
                for size in ((1, 2, 3) if kind == 'plain' else (1,))
            ),
            groups=tuple(document.Group(policy, policy) for policy in POLICIES)
            + (document.Group('pairs', 'anti-affinity', 2),),
        )
    ).cloud
    cloud = _with_nics(rng, cloud)
    if odd and rng.random() < 0.3:
        cloud = _with_shared_disk(rng, cloud)
    if odd and rng.random() < 0.3:
        cloud = dataclasses.replace(cloud, disabled_cells=frozenset({'cell2'}))
    return cloud


def filled(rng, guests, **kwargs):
    with evaluator.opened(empty(rng, **kwargs)) as asking:
        for _ in range(guests * 4):
            if len(asking.state.guests) < guests:
                place_anywhere(rng, asking.ask(new_guest(rng, asking.state)))
        return asking.state.current()


def crowded(rng):
    """Soft groups on the first host that takes each member."""
    cloud = empty(rng, 8)
    groups = tuple(
        model.Group(names.uuid_of('group', name), name, 'soft-anti-affinity')
        for name in 'abc'
    )
    with evaluator.opened(dataclasses.replace(cloud, groups=groups)) as asking:
        for _ in range(16):
            guest = dataclasses.replace(
                new_guest(rng, asking.state), group=rng.choice(groups).uuid
            )
            question = asking.ask(dataclasses.replace(guest, hints={}))
            for fit in question.fitting()[:1]:
                question.place(fit)
        return asking.state.current()


def by_memory(hosts, wanted=1):
    """:param hosts: for each, its GiB and then those of its guests."""
    sizes = {wanted, *(size for _, *guests in hosts for size in guests)}
    given = document.Document(
        document.VERSION,
        hosts=tuple(
            document.Hosts(
                f'h{number}',
                cores=16,
                cpu_shared_set=frozenset(range(16)),
                memory_mb=gib * 1024,
                reserved_host_memory_mb=0,
            )
            for number, (gib, *_) in enumerate(hosts)
        ),
        flavors=tuple(
            document.Flavor(f'f{gib}', 1, memory_mb=gib * 1024)
            for gib in sorted(sizes)
        ),
    )
    with evaluator.opened(expansion.expand(given).cloud) as asking:
        state = asking.state
        flavors = {f.memory_mb // 1024: f for f in state.cloud.flavors}
        uuids = [host.uuid for host in state.cloud.hosts]
        for host, (_, *guests) in zip(uuids, hosts, strict=True):
            for gib in guests:
                name = f'vm{len(state.guests)}'
                question = asking.ask(
                    model.Guest(
                        names.uuid_of('guest', name), name, flavors[gib]
                    )
                )
                question.place(question.verdicts([host])[host])
        return state.current()


def place_anywhere(rng, question):
    if fits := question.fitting():
        question.place(rng.choice(fits))


def new_guest(rng, state, flavor=None):
    cloud, hints = state.cloud, {}
    group = rng.choice([None] * 8 + list(cloud.groups))
    if group:
        hints['group'] = (group.uuid,)
        if 'anti' in group.policy and rng.random() < 0.6:
            hints['max_per_failure_domain'] = (rng.choice('12'),)
    elif state.guests and rng.random() < 0.1:
        hints['different_host'] = (rng.choice(list(state.guests)),)
    zones = sorted({state.zone_of(host.name) for host in state.hosts})
    name = f'vm{rng.getrandbits(40):x}'
    return model.Guest(
        names.uuid_of('guest', name),
        name,
        flavor or rng.choice([*cloud.flavors, *cloud.flavors[:3]]),
        project_id=rng.choice(['project', 'project', 'other']),
        vm_state='building',
        zone=rng.choice([None, None, *zones]),
        group=group and group.uuid,
        hints=hints,
        volume_backed=rng.random() < 0.2,
    )


def options(rng, scheduler, odd=False):
    stock = scheduler == 'stock'
    return {
        'filter_scheduler': {
            'enabled_filters': NOVA_FILTERS
            + (['NUMATopologyFilter'] if stock else OUR_FILTERS),
            'weight_classes': ['nova.scheduler.weights.all_weighers']
            + ['nova_sched_ext.weights.all_weighers'] * (not stock),
            'max_instances_per_host': rng.choice([3, 6, 50]),
        },
        'scheduler': {
            'enable_isolated_aggregate_filtering': odd and rng.random() < 0.2,
            'limit_tenants_to_placement_aggregate': odd and rng.random() < 0.2,
        },
        'pci': {'alias': [{'name': 'nic', 'device_type': 'type-PCI', **_NIC}]},
        'nova_sched_ext': {
            'unowned_providers': rng.choice(['shared', 'refuse']),
            'placement_hook': scheduler != 'hook-off',
            'mode': 'report' if scheduler == 'report' else 'enforce',
        },
    }


def _host(rng, name, zones, cells, odd):
    cores, threads = rng.choice([(4, 2), (8, 1), (8, 2), (12, 1)])
    cpus = range(cores * threads)
    nodes = rng.choice([1, 1, 2, 2, 0])
    # The same part of each half, so that both cells get CPUs of both kinds.
    first = frozenset(c for c in cpus if c % (len(cpus) // 2) < 2)
    sets = rng.choice(
        [
            {'vcpu_pin_set': frozenset(cpus)},
            {'cpu_shared_set': frozenset(cpus)},
            *[
                {
                    'cpu_shared_set': first,
                    'cpu_dedicated_set': frozenset(cpus) - first,
                }
            ]
            * (3 if nodes else 0),
        ]
    )
    return document.Hosts(
        name,
        cores=cores,
        threads_per_core=threads,
        numa_nodes=nodes,
        memory_mb=rng.choice([12, 16, 24]) * 1024,
        disk_gb=rng.choice([60, 200]),
        huge_pages_2m=rng.choice([0, 2048]) if nodes else 0,
        cpu_allocation_ratio=rng.choice([2.0, 4.0]),
        gpus=tuple(
            document.GPUs(
                owner, rng.choice([1, 2]), 2, tagged=rng.random() < 0.8
            )
            for owner in ('nova', 'cyborg')
            if rng.random() < 0.3
        ),
        traits=('CUSTOM_FAST',) if rng.random() < 0.3 else (),
        zone=rng.choice(zones),
        rack=rng.choice(['r1', 'r1', 'r2', 'r2', 'r3', None]),
        aggregates=tuple(
            name for name in ('capped', 'special') if rng.random() < 0.3
        ),
        cell=rng.choice(cells),
        hypervisor_version=rng.choice([8002000] * 4 + [9000000]),
        disabled=odd and rng.random() < 0.05,
        up=not odd or rng.random() < 0.95,
        **sets,
    )


def _flavor(rng, kind, size):
    return document.Flavor(
        f'{kind}{size}',
        rng.choice([2, 2, 4]) if size == 1 else 2 * size,
        memory_mb=rng.choice([1, 2, 3]) * size * 1024,
        root_gb=rng.choice([0, 10, 20]),
        extra_specs=SPECS[kind],
    )


def _with_nics(rng, cloud):
    tags = {'dev_type': 'type-PCI'}
    pool = model.PCIPool(count=2, numa_node=0, tags=tags, **_NIC)
    hosts = tuple(
        dataclasses.replace(host, pci_pools=(pool,))
        if host.numa_cells and rng.random() < 0.3
        else host
        for host in cloud.hosts
    )
    return dataclasses.replace(cloud, hosts=hosts)


def _with_shared_disk(rng, cloud):
    """Half of the hosts have no disk but the pool."""
    link, uuid = (names.uuid_of(kind, 'pool') for kind in ('link', 'pool'))
    served = {host.uuid for host in cloud.hosts[::2]}
    in_zones = {a.uuid for a in cloud.aggregates if rng.random() < 0.7}
    pool = model.Provider(
        uuid,
        'pool',
        uuid,
        traits=frozenset({'MISC_SHARES_VIA_AGGREGATE'}),
        inventories={'DISK_GB': model.Inventory(rng.choice([70, 400]))},
        aggregates=frozenset(
            {link} | (in_zones if len(served) > 3 else set())
        ),
    )
    providers = [
        dataclasses.replace(
            p,
            aggregates=p.aggregates | {link},
            inventories={
                name: inventory
                for name, inventory in p.inventories.items()
                if name != 'DISK_GB'
            },
        )
        if p.uuid in served
        else p
        for p in cloud.providers
    ]
    return dataclasses.replace(cloud, providers=(*providers, pool))
