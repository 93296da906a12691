"""What FastNUMATopologyFilter skips, remembers and leaves to nova."""

from unittest import mock

from nova import objects
from nova import version
from nova.scheduler.filters import numa_topology_filter
from nova.virt import hardware
import pytest

from nova_sched_ext.filters import fast_numa
from nova_sched_ext.policy import numa_fit
from tests.filters.numa import build

PINNED = {'cpu_policy': 'dedicated'}


@pytest.fixture
def fast():
    return fast_numa.FastNUMATopologyFilter()


def spy(module, name):
    return mock.patch.object(module, name, wraps=getattr(module, name))


@pytest.fixture
def nova_fit():
    with spy(hardware, 'numa_fit_instance_to_host') as fit:
        yield fit


def two_cells(name='host', **options):
    return build.host([build.cell(0), build.cell(1)], name, **options)


def test_page_size_codes_are_novas():
    assert numa_fit.SMALL_PAGES == hardware.MEMPAGES_SMALL
    assert numa_fit.LARGE_PAGES == hardware.MEMPAGES_LARGE
    assert numa_fit.ANY_PAGES == hardware.MEMPAGES_ANY


def test_rebuild_passes_a_full_host_without_candidates(fast):
    host = build.host([build.cell(0, pinned=4)], candidates=[])
    spec = build.request(**PINNED)
    spec.scheduler_hints = {'_nova_check_type': ['rebuild']}
    assert list(fast.filter_all([host], spec)) == [host]
    assert host.limits == {}


def test_guest_without_topology_leaves_hosts_alone(fast):
    hosts = [two_cells(), build.host(None, candidates=[])]
    assert list(fast.filter_all(iter(hosts), build.request())) == hosts
    assert [host.limits for host in hosts] == [{}, {}]


@pytest.mark.parametrize(
    ('roomy', 'extra'),
    [
        (5, {}),
        (5, {'pci': build.pci_requests()}),
        (5, {'mem_page_size': 'any'}),
        (16, {'emulator_threads_policy': 'isolate'}),
    ],
)
def test_wide_guest_is_refused_without_a_walk(fast, nova_fit, roomy, extra):
    cells = [build.cell(n, pinned=2 if n < roomy else 3) for n in range(16)]
    spec = build.request(12, 6144, numa_nodes=6, **PINNED, **extra)
    assert not fast.host_passes(build.host(cells), spec)
    nova_fit.assert_not_called()


def test_network_affinity_needs_no_walk(fast, nova_fit):
    def network(*physnets):
        return objects.NetworkMetadata(physnets=set(physnets), tunneled=False)

    def host(pinned):
        near = build.cell(0, pinned=pinned, network_metadata=network('red'))
        return build.host([near, build.cell(1, network_metadata=network())])

    spec = build.request(network=network('red'), **PINNED)
    assert fast.host_passes(host(pinned=2), spec)
    assert not fast.host_passes(host(pinned=3), spec)
    nova_fit.assert_not_called()


def test_multi_create_recounts_only_the_host_that_changed(fast):
    hosts = [two_cells(f'host{n}') for n in range(3)]
    spec = build.request(4, **PINNED)
    with spy(numa_fit, 'count') as count:
        for _ in range(2):
            assert fast.filter_all(hosts, spec) == hosts
            hosts[0].consume_from_request(spec)
        assert fast.filter_all(hosts, spec) == hosts[1:]
    assert count.call_count == 3 + 1 + 1


def test_multi_create_refits_only_new_pci_candidates(fast, nova_fit):
    near, far, late = map(build.pci_candidate, ['near', 'far', 'late'])
    host = build.host(
        [build.cell(0), build.cell(1, pinned=4)],
        pools=[
            build.pool(0, provider='near'),
            build.pool(1, provider='far'),
            build.pool(0, provider='late'),
        ],
        candidates=[far, near],
    )
    spec = build.request(pci=build.pci_requests(), **PINNED)
    for _ in range(3):
        assert fast.filter_all([host], spec) == [host]
        assert host.allocation_candidates == [near]
    assert nova_fit.call_count == 2

    host.allocation_candidates = [far, late]
    assert fast.filter_all([host], spec) == [host]
    assert host.allocation_candidates == [late]
    assert nova_fit.call_count == 3


def test_another_request_is_not_answered_from_memory(fast):
    host = two_cells()
    assert fast.filter_all([host], build.request(4, **PINNED)) == [host]
    assert fast.filter_all([host], build.request(5, **PINNED)) == []


def test_filter_keeps_no_request_state(fast):
    before = dict(vars(fast))
    fast.filter_all([two_cells()], build.request(**PINNED))
    assert vars(fast) == before


def test_page_size_that_nova_fixes_early_is_left_to_nova(fast, nova_fit):
    # Each host cell has large pages of another size. Nova settles on the
    # size of the cell that it tries first, and keeps it for later tries.
    def host():
        small = build.pages(4, 1024)
        return build.host(
            [
                build.cell(0, mempages=[small, build.pages(1048576, 4096)]),
                build.cell(
                    1, cores=8, mempages=[small, build.pages(2048, 4096)]
                ),
            ]
        )

    spec = build.request(4, 2048, numa_nodes=2, mem_page_size='any', **PINNED)
    expected = numa_topology_filter.NUMATopologyFilter().host_passes(
        host(), spec
    )
    nova_fit.reset_mock()
    assert fast.host_passes(host(), spec) == expected
    nova_fit.assert_called_once()


def test_cell_without_siblings_fails_as_in_nova(fast):
    spec = build.request(**PINNED)
    for numa_filter in numa_topology_filter.NUMATopologyFilter(), fast:
        host = build.host([build.cell(0, siblings=[])])
        with pytest.raises(ValueError, match='empty'):
            numa_filter.host_passes(host, spec)


def test_unset_field_that_nova_never_reads_is_harmless(fast):
    cells = [build.cell(0), build.cell(1, pinned=3)]
    del cells[1].mempages
    assert fast.host_passes(build.host(cells), build.request(**PINNED))


@pytest.mark.parametrize('release', ['30.2.0', '35.0.0', '34.1.0.dev7', 'x'])
def test_untested_release_uses_novas_fit_and_warns_once(release, nova_fit):
    fast_numa._is_tested.cache_clear()
    spec = build.request(**PINNED)
    with (
        mock.patch.object(
            version.version_info, 'release_string', return_value=release
        ),
        mock.patch.object(fast_numa.LOG, 'warning') as warning,
    ):
        for _ in range(2):
            fast = fast_numa.FastNUMATopologyFilter()
            assert len(list(fast.filter_all([two_cells()], spec))) == 1
            assert fast.host_passes(two_cells(), spec)
    assert nova_fit.call_count == 4
    warning.assert_called_once()
    assert release in warning.call_args.args
