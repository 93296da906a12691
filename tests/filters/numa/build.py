"""Nova's own hosts and requests, built by hand or drawn at random."""

import uuid

from nova import objects
from nova.pci import stats
from nova.scheduler import host_manager
from nova.virt import hardware

objects.register_all()

PCI_REQUEST_ID = str(uuid.UUID(int=1))
PHYSNETS = ['red', 'green', 'blue']


def pages(size_kb, total_mb, used_mb=0, reserved=0):
    return objects.NUMAPagesTopology(
        size_kb=size_kb,
        total=total_mb * 1024 // size_kb,
        used=used_mb * 1024 // size_kb,
        reserved=reserved,
    )


def cell(number, cores=4, threads=1, pinned=0, **fields):
    """A host cell of dedicated CPUs, the first ``pinned`` of them taken."""
    cpus = range(number * 100, number * 100 + cores * threads)
    values = {
        'id': number,
        'socket': number // 2,
        'cpuset': set(),
        'pcpuset': set(cpus),
        'pinned_cpus': set(cpus[:pinned]),
        'siblings': [set(cpus[core::cores]) for core in range(cores)],
        'memory': 8192,
        'memory_usage': 0,
        'cpu_usage': 0,
        'mempages': [pages(4, 8192)],
    }
    return objects.NUMACell(**values | fields)


def candidate(**mappings):
    return {'allocations': {}, 'mappings': {'': ['root'], **mappings}}


def pci_candidate(provider):
    return candidate(**{f'{PCI_REQUEST_ID}-0': [provider]})


def pool(numa_node, count=1, provider=None):
    tags = {'dev_type': 'type-VF'}
    if provider:
        tags['rp_uuid'] = provider
    return objects.PciDevicePool(
        vendor_id='8086',
        product_id='1520',
        numa_node=numa_node,
        count=count,
        tags=tags,
    )


def host(cells, name='host', pools=(), candidates=None, ratios=(4.0, 1.0)):
    state = host_manager.HostState(name, name, None)
    if cells is not None:
        state.numa_topology = objects.NUMATopology(cells=cells)
    state.pci_stats = stats.PciDeviceStats(state.numa_topology, list(pools))
    state.cpu_allocation_ratio, state.ram_allocation_ratio = ratios
    state.allocation_candidates = (
        [candidate()] if candidates is None else candidates
    )
    return state


def pci_requests(policy='required', count=1):
    request = objects.InstancePCIRequest(
        count=count,
        spec=[{'vendor_id': '8086', 'product_id': '1520'}],
        alias_name='nic',
        request_id=PCI_REQUEST_ID,
        numa_policy=policy,
    )
    return objects.InstancePCIRequests(requests=[request])


def request(vcpus=2, memory_mb=1024, image=None, pci=None, network=None, **hw):
    """A RequestSpec. Keywords are the flavor's ``hw:`` extra specs."""
    flavor = objects.Flavor(
        vcpus=vcpus,
        memory_mb=memory_mb,
        root_gb=1,
        ephemeral_gb=0,
        extra_specs={f'hw:{k}': str(v) for k, v in hw.items()},
    )
    image = objects.ImageMeta.from_dict({'properties': image or {}})
    spec = objects.RequestSpec(
        instance_uuid=str(uuid.UUID(int=2)),
        flavor=flavor,
        image=image,
        numa_topology=hardware.numa_get_constraints(flavor, image),
        pci_requests=pci,
        scheduler_hints={},
    )
    if network is not None:
        spec.network_metadata = network
    return spec


def random_network(rng):
    return objects.NetworkMetadata(
        physnets={name for name in PHYSNETS if rng.random() < 0.35},
        tunneled=rng.random() < 0.3,
    )


def _random_pages(rng, sizes):
    return [
        pages(
            size,
            total := rng.choice([0, 1024, 2048, 4096, 4096, 8192]),
            rng.choice([0, 0, total // 4, total // 2]),
            rng.choice([0, 0, 0, 1]),
        )
        for size in rng.sample(sizes, len(sizes))
    ]


def _random_cell(rng, number, style, threads, sizes, affinity):
    cores = rng.choice([1, 2, 3, 4, 4, 6, 8])
    first = number * 100
    cpus = list(range(first, first + cores * threads))
    siblings = [set(cpus[core::cores]) for core in range(cores)]
    # Operators leave single threads out of the sets, which leaves odd cores.
    usable = {cpu for cpu in cpus if rng.random() < 0.92}
    if style == 'legacy':
        shared = dedicated = usable
    else:
        share = {'dedicated': 0, 'both': 0.3, 'shared': 1}[style]
        shared = {cpu for cpu in sorted(usable) if rng.random() < share}
        dedicated = usable - shared
    full = rng.choice([0, 0, 0.2, 0.5, 0.9])
    if rng.random() < 0.1:
        sizes = sizes[1:]
    result = cell(
        number,
        cpuset=shared,
        pcpuset=dedicated,
        pinned_cpus={c for c in sorted(dedicated) if rng.random() < full},
        siblings=[core & usable for core in siblings if core & usable],
        memory=rng.choice([2048, 4096, 8192]),
        memory_usage=rng.choice([0, 0, 1024, 2048, 3584]),
        cpu_usage=rng.choice([0, 0, 1, 3, 8]),
        mempages=_random_pages(rng, sizes),
    )
    if affinity:
        result.network_metadata = random_network(rng)
    return result


def random_host(rng, name):
    style = rng.choice(['legacy', 'legacy', 'dedicated', 'both', 'shared'])
    threads = rng.choice([1, 2, 2, 4])
    sizes = rng.choice([[], [4], [4, 2048], [4, 2048, 1048576]])
    affinity = rng.random() < 0.5
    numbers = rng.sample(range(6), rng.choice([0, 1, 2, 2, 2, 3, 4, 4, 5]))
    cells = [
        _random_cell(rng, number, style, threads, sizes, affinity)
        for number in sorted(numbers)
    ]
    providers = [f'device-{n}' for n in range(rng.choice([0, 1, 2, 3]))]
    pools = [
        pool(rng.choice([*numbers, None]), rng.randint(1, 3), provider)
        for provider in providers
    ]
    candidates = [pci_candidate(provider) for provider in providers]
    if not candidates or rng.random() < 0.4:
        candidates = [candidate() for _ in range(rng.choice([0, *[1, 2] * 9]))]
    ratios = rng.choice([1.0, 1.5, 4.0]), rng.choice([0.9, 1.0, 1.5])
    if not cells and rng.random() < 0.7:
        cells = None
    return host(cells, name, pools, candidates, ratios)


def random_request(rng):
    nodes = rng.choice([1, 1, 1, 2, 2, 3])
    unequal = nodes > 1 and rng.random() < 0.3
    cpus = [rng.choice([1, 1, 2, 2, 3, 4, 5]) for _ in range(nodes)]
    memory = [rng.choice([256, 512, 1024, 1024, 1001]) for _ in range(nodes)]
    if not unequal:
        cpus, memory = cpus[:1] * nodes, memory[:1] * nodes
    hw, image = {}, {}
    if nodes > 1 or rng.random() < 0.6:
        hw['numa_nodes'] = nodes
    for n in range(nodes * unequal):
        hw[f'numa_cpus.{n}'] = f'{sum(cpus[:n])}-{sum(cpus[: n + 1]) - 1}'
        hw[f'numa_mem.{n}'] = memory[n]

    policy = rng.choice([None, 'shared', 'mixed', *['dedicated'] * 3])
    if policy == 'mixed' and sum(cpus) == 1:
        policy = 'dedicated'
    if policy == 'dedicated' and rng.random() < 0.2:
        image['hw_cpu_policy'] = policy
    elif policy:
        hw['cpu_policy'] = policy
    if policy == 'mixed':
        mask = rng.sample(range(sum(cpus)), rng.randrange(1, sum(cpus)))
        hw['cpu_dedicated_mask'] = ','.join(map(str, mask))
    if policy in ('dedicated', 'mixed'):
        threads = rng.choice([None, 'prefer', 'isolate', 'require'])
        if threads and rng.random() < 0.2:
            image['hw_cpu_thread_policy'] = threads
        elif threads:
            hw['cpu_thread_policy'] = threads
        if rng.random() < 0.4:
            hw['emulator_threads_policy'] = rng.choice(['isolate', 'share'])
    if rng.random() < 0.4:
        hw['mem_page_size'] = rng.choice(
            ['small', 'large', 'any', '4', '2MB', '1GB']
        )

    pci = rng.choice([None, objects.InstancePCIRequests(requests=[])])
    if rng.random() < 0.15:
        pci = pci_requests(
            rng.choice([None, 'required', 'legacy', 'preferred', 'socket']),
            rng.choice([1, 1, 2]),
        )
    network = random_network(rng) if rng.random() < 0.35 else None
    return request(sum(cpus), sum(memory), image, pci, network, **hw)
