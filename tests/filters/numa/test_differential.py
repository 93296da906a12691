"""FastNUMATopologyFilter against nova's filter, on seeded random clouds.

NSE_NUMA_VERDICTS sets how many verdicts to compare, and NSE_NUMA_SEED the
first seed. Run with ``-s`` to see the share that counting decided.
"""

import collections
import itertools
import os
import random
from unittest import mock

import nova.conf
from nova.scheduler.filters import numa_topology_filter
import pytest

from nova_sched_ext.filters import fast_numa
from nova_sched_ext.scheduler import numa
from tests.filters.numa import build

VERDICTS = int(os.environ.get('NSE_NUMA_VERDICTS', 3000))
FIRST_SEED = int(os.environ.get('NSE_NUMA_SEED', 0))
PACKING = 'packing_host_numa_cells_allocation_strategy'


@pytest.fixture
def config():
    yield nova.conf.CONF
    nova.conf.CONF.clear_override(PACKING, 'compute')


def draw(seed):
    rng = random.Random(seed)
    spec = build.random_request(rng)
    return spec, [build.random_host(rng, f'host{n}') for n in range(8)]


def outcome(hosts, passed):
    def limits(host):
        found = host.limits.get('numa_topology')
        return found and (
            found.cpu_allocation_ratio,
            found.ram_allocation_ratio,
            'network_metadata' in found
            and (
                found.network_metadata.physnets,
                found.network_metadata.tunneled,
            ),
        )

    return [
        (host.host, host in passed, host.allocation_candidates, limits(host))
        for host in hosts
    ]


def features(spec, host):
    """The kinds of case that a verdict is an example of."""
    guest, first = spec.numa_topology, spec.numa_topology.cells[0]
    yield f'cpu_policy={first.cpu_policy}'
    yield f'thread_policy={first.cpu_thread_policy}'
    yield f'page_size={first.pagesize}'
    yield f'cells={len(guest)}'
    if guest.emulator_threads_isolated:
        yield 'emulator'
    if len({(len(c), c.memory) for c in guest.cells}) > 1:
        yield 'unequal'
    if spec.pci_requests and spec.pci_requests.requests:
        yield 'pci'
    if 'network_metadata' in spec:
        yield 'network'
    if any(c.cpuset & c.pcpuset for c in host.numa_topology.cells):
        yield 'legacy'


def meddle(rng, twins):
    """Do what another filter may do to a host's candidates between passes."""
    count = len(twins[0].allocation_candidates)
    order = rng.sample(range(count), rng.randint(0, count))
    added = [f'device-{rng.randrange(3)}'] * rng.randint(0, 1)
    for host in twins:
        host.allocation_candidates = [
            *(host.allocation_candidates[n] for n in order),
            *map(build.pci_candidate, added),
        ]


def compare(seed, config, fast, seen):
    """Schedule a multi-create twice over, and compare after every pass."""
    rng = random.Random(f'moves {seed}')
    config.set_override(PACKING, rng.random() < 0.5, 'compute')
    stock = numa_topology_filter.NUMATopologyFilter()
    (nova_spec, nova_hosts), (spec, hosts) = draw(seed), draw(seed)
    one_by_one = rng.random() < 0.15

    for index in range(rng.choice([1, 2, 6])):
        before = spec.obj_to_primitive()
        expected = list(stock.filter_all(nova_hosts, nova_spec))
        if one_by_one:
            passed = [h for h in hosts if fast.host_passes(h, spec)]
        else:
            passed = list(fast.filter_all(hosts, spec))
        where = f'seed {seed}, pass {index}'
        assert outcome(hosts, passed) == outcome(nova_hosts, expected), where
        assert spec.obj_to_primitive() == before, where

        for host in hosts:
            if spec.numa_topology and host.numa_topology:
                seen['verdicts'] += 1
                seen['passed'] += host in passed
                kinds = [*features(spec, host), *['later pass'] * bool(index)]
                seen.update((kind, host in passed) for kind in kinds)
        if not passed:
            return
        nova_hosts, hosts = expected, passed
        chosen = rng.randrange(len(hosts))
        nova_hosts[chosen].consume_from_request(nova_spec)
        hosts[chosen].consume_from_request(spec)
        for twins in zip(nova_hosts, hosts, strict=True):
            if rng.random() < 0.15:
                meddle(rng, twins)


def test_same_hosts_candidates_and_limits_as_nova(config):
    fast = fast_numa.FastNUMATopologyFilter()
    seen = collections.Counter()
    ask_nova = numa.Request._ask_nova

    def counting(*args):
        seen['left to nova'] += 1
        return ask_nova(*args)

    with mock.patch.object(numa.Request, '_ask_nova', counting):
        for seed in itertools.count(FIRST_SEED):
            compare(seed, config, fast, seen)
            if seen['verdicts'] >= VERDICTS:
                break

    counted = 1 - seen['left to nova'] / seen['verdicts']
    print(
        f'\n{seen["verdicts"]} verdicts, {seen["passed"]} of them yes, '
        f'no difference; counting decided {counted:.1%}'
    )
    # Guard the generator: agreement on cases that never arise is worthless.
    assert 0.5 < counted < 1
    kinds = [
        *(f'cpu_policy={p}' for p in (None, 'shared', 'dedicated', 'mixed')),
        *(f'thread_policy={p}' for p in ('prefer', 'isolate', 'require')),
        *(f'page_size={s}' for s in (None, -1, -2, -3, 4, 2048, 1048576)),
        *(f'cells={n}' for n in (1, 2, 3)),
        *('emulator', 'unequal', 'pci', 'network', 'legacy', 'later pass'),
    ]
    cases = itertools.product(kinds, (True, False))
    assert [case for case in cases if not seen[case]] == []
