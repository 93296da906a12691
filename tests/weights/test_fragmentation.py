"""Which of a host's room a guest would take from larger guests."""

import hypothesis
from hypothesis import strategies as st

from nova_sched_ext.scheduler.sizes import Size
from nova_sched_ext.scheduler.weighing import fragmentation
from nova_sched_ext.scheduler.weighing.fragmentation import Amounts
from nova_sched_ext.scheduler.weighing.fragmentation import NodeRoom

CAPACITY = Amounts(64, 32, 256, 1000)
FLOATING = st.builds(
    lambda v, m: Size(v, 0, m), st.integers(1, 32), st.integers(1, 128)
)
RUNNING = st.dictionaries(FLOATING, st.integers(1, 50), max_size=40)


def room(vcpus=64, memory=256, nodes=(), **more):
    free = Amounts(vcpus, sum(c.pcpus for c in nodes), memory, 1000)
    return fragmentation.Room(
        free, CAPACITY, **{'widest': 32, **more}, nodes=nodes
    )


def lost(guest, running, rooms, packs_nodes=False):
    larger = fragmentation.LargerGuests(guest, running, packs_nodes)
    of_hosts = list(map(larger.effects, rooms))
    return list(map(larger.lost(of_hosts).get, of_hosts))


def pinned(cpus, memory=1, nodes=1, **more):
    return Size(0, cpus, memory, numa_nodes=nodes, **more)


@hypothesis.given(FLOATING, FLOATING, st.integers(0, 64), st.integers(0, 256))
def test_a_size_is_lost_if_it_fits_before_and_not_after(
    guest, size, vcpus, memory
):
    hypothesis.assume(size.vcpus > guest.vcpus)
    before = size.vcpus <= vcpus and size.memory_mb <= memory
    after = (
        size.vcpus + guest.vcpus <= vcpus
        and size.memory_mb + guest.memory_mb <= memory
    )
    (found,) = lost(guest, {size: 1}, [room(vcpus, memory)])
    assert found == [size] * (before and not after)


@hypothesis.given(FLOATING, RUNNING)
def test_a_request_looks_at_few_sizes_and_only_at_larger_ones(guest, running):
    sizes = fragmentation.LargerGuests(guest, running, False).sizes
    assert len(sizes) <= fragmentation.MOST_SIZES
    assert all(
        s.vcpus > guest.vcpus or s.memory_mb > guest.memory_mb for s in sizes
    )


@hypothesis.given(FLOATING, RUNNING)
def test_a_host_with_plenty_keeps_every_size(guest, running):
    larger = fragmentation.LargerGuests(guest, running, False)
    plenty = fragmentation.Room(larger.plenty, larger.plenty, widest=32)
    assert larger.effects(plenty) == larger.all_kept


@hypothesis.given(st.integers(1, 5), st.integers(1, 15))
def test_room_is_kept_on_two_hosts_for_each_running_guest(guests, hosts):
    found = lost(Size(1, 0, 1), {Size(8, 0, 1): guests}, [room(8)] * hosts)
    assert any(found) == (hosts <= 2 * guests)


def test_one_guest_of_over_half_a_host_keeps_no_room():
    small, huge = Size(1, 0, 1), Size(2, 0, 200)
    assert lost(small, {huge: 1}, [room(memory=200)]) == [[]]
    assert lost(small, {huge: 2}, [room(memory=200)]) == [[huge]]


def test_a_ratio_does_not_make_a_host_wider():
    wide = Size(8, 0, 1)
    rooms = [room(8, widest=4), room(8, widest=8)]
    assert lost(Size(1, 0, 1), {wide: 5}, rooms) == [[], [wide]]


def test_hosts_keep_room_for_two_of_a_size_that_others_cannot_hold():
    wide, rooms = Size(8, 0, 1), [room(16), room(17), room(widest=4)]
    assert lost(Size(1, 0, 1), {wide: 5}, rooms) == [[wide], [], []]
    assert lost(Size(1, 0, 1), {wide: 5}, rooms[:2]) == [[], []]


def test_a_pinned_guest_needs_its_room_in_one_numa_node():
    large = pinned(8)
    rooms = [
        room(nodes=[NodeRoom(a, 99), NodeRoom(b, 99)])
        for a, b in [(8, 7), (8, 8), (7, 7), (10, 0)]
    ]
    assert lost(pinned(2), {large: 5}, rooms) == [[large], [], [], []]
    # Such a compute puts the small guest in the node with 7.
    assert not any(lost(pinned(2), {large: 5}, rooms, packs_nodes=True))


def test_huge_pages_and_several_numa_nodes():
    huge, wide = pinned(2, 8, huge_pages=True), pinned(8, 2, nodes=2)
    guest = pinned(1, 4, huge_pages=True)
    rooms = [
        room(nodes=[NodeRoom(9, 99, 10), NodeRoom(9, 99, 0)]),
        room(nodes=[NodeRoom(4, 99, 99), NodeRoom(4, 99, 99)]),
    ]
    assert lost(guest, {huge: 5, wide: 5}, rooms) == [[huge], [wide]]


def test_a_size_with_a_device_has_room_only_beside_a_free_one():
    size = Size(8, 0, 1, devices=True)
    rooms = [room(8), room(8, has_free_device=True)]
    assert lost(Size(1, 0, 1), {size: 5}, rooms) == [[], [size]]
