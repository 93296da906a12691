"""``keep_room`` in nova's scheduler. A host has 32 VCPU and 64 GiB."""

import collections
import threading

from nova import objects
import pytest

from nova_sched_ext.scheduler.facts import census
from tests import wiring
from tests.scheduler import base
from tests.scheduler.base import PINNED

pytestmark = pytest.mark.core

GB = 1024
LARGE = {'vcpus': 2, 'ram': 24 * GB}


class Cloud(base.Scheduler):
    def run_guest(self, *args, on, **size):
        """As a guest that another worker has placed."""
        guest = self.boot(*args, only=on, **size)
        flavor = guest.spec.flavor
        return self.arrive(
            guest, vcpus=flavor.vcpus, memory_mb=flavor.memory_mb
        )

    def two_hosts(self):
        """The emptier one has room for exactly one large guest."""
        self.hold(self.host('last-room'), MEMORY_MB=40 * GB)
        self.hold(self.host('fuller'), MEMORY_MB=22 * GB)


class KeepRoom(Cloud):
    def test_a_new_worker_knows_the_sizes_that_run(self):
        self.two_hosts()
        self.run_guest(on='fuller', **LARGE)
        self.restart()
        self.assertEqual('fuller', self.boot().host)
        self.assertEqual('last-room', self.boot(**LARGE).host)

    def test_off_it_ranks_by_load_alone(self):
        self.two_hosts()
        self.run_guest(on='fuller', **LARGE)
        self.restart(keep_room=False)
        self.assertEqual('last-room', self.boot().host)


class KeepRoomHookOff(wiring.HookOff, KeepRoom):
    pass


class Sizes(Cloud):
    def test_a_size_counts_from_its_first_boot_until_the_next_count(self):
        self.two_hosts()
        self.release(self.boot(**LARGE))
        self.hold('fuller', MEMORY_MB=24 * GB)
        hosts = []
        for _ in range(10):
            guest = self.boot()
            self.release(guest)
            hosts.append(guest.host)
        self.assertEqual(['fuller'] * 9 + ['last-room'], hosts)

    def test_refused_and_deleted_guests_and_unused_flavors_do_not_count(self):
        self.two_hosts()
        self.run_guest(on='fuller', **LARGE).instance.destroy()
        objects.Flavor(
            self.context, name='l', flavorid='l', vcpus=2, memory_mb=24 * GB
        ).create()
        self.restart()
        self.refused({'trait:HW_CPU_X86_AVX': 'required'}, **LARGE)
        self.assertEqual('last-room', self.boot().host)

    def test_guests_of_another_zone_do_not_count(self):
        self.two_hosts()
        large = self.run_guest(on='fuller', **LARGE).instance
        for zone, expected in ('west', 'last-room'), ('east', 'fuller'):
            large.availability_zone = zone
            large.save()
            self.restart()
            guests = self.accept(self.spec())
            (guest,) = self.select(guests, availability_zone='east')
            self.release(guest)
            self.assertEqual(expected, guest.host)

    def test_odd_sizes_do_not_pile_up_in_memory(self):
        self.two_hosts()
        for odd in range(25):
            self.release(self.boot(ram=GB + odd))
            self.assertLessEqual(len(census._census.total), 10)

    def test_a_failed_count_keeps_the_last_one(self):
        self.two_hosts()
        self.run_guest(on='fuller', **LARGE)
        self.restart()
        self.boot()
        self.stub_out(f'{census.__name__}._count_cell', lambda _: 1 / 0)
        census._census.requests_until_count = 0
        self.assertEqual('fuller', self.boot().host)

    def test_a_slow_count_is_used_when_it_ends_and_is_not_soon_repeated(self):
        self.two_hosts()
        self.run_guest(on='fuller', **LARGE)
        self.restart()
        may_end, counts, real = threading.Event(), [], census._count_cell
        self.addCleanup(may_end.set)

        def slow(context):
            counts.append(may_end.wait(60))
            return real(context)

        self.stub_out(f'{census.__name__}._count_cell', slow)
        self.stub_out(f'{census.__name__}._LONGEST_WAIT_SECONDS', 0)
        self.stub_out(f'{census.__name__}._REST_AFTER_A_SLOW_COUNT', 1e9)

        def next_host():
            census._census.requests_until_count = 0
            guest = self.boot()
            self.release(guest)
            return guest.host

        self.assertEqual(['last-room'] * 2, [next_host(), next_host()])
        may_end.set()
        with census._census.counting:
            pass
        self.assertEqual(['fuller'] * 2, [next_host(), next_host()])
        self.assertEqual([True], counts)


class Precedence(Cloud):
    def setUp(self):
        super().setUp()
        self.two_hosts()
        self.run_guest(on='fuller', **LARGE)
        self.restart()

    def test_a_group_comes_first(self):
        group = self.group()
        self.assertEqual('fuller', self.boot(group=group).host)
        self.assertEqual('last-room', self.boot(group=group).host)

    def test_a_failed_build_comes_first(self):
        self.flags(
            group='filter_scheduler', build_failure_weight_multiplier=1e6
        )
        self.nodes['fuller'].stats = {'failed_builds': '1'}
        self.nodes['fuller'].save()
        self.assertEqual('last-room', self.boot().host)

    def test_a_device_host_waits_until_the_others_are_nearly_full(self):
        self.provider('gpu', {'VGPU': 1}, parent=self.host('vgpu'))
        self.hold('fuller', MEMORY_MB=18 * GB)
        self.assertEqual('last-room', self.boot().host)

    def test_report_mode_names_the_reason(self):
        self.flags(group='filter_scheduler', cpu_weight_multiplier=9.0)
        self.restart(mode='report')
        self.assertEqual('last-room', self.boot().host)
        line = 'nova chose last-room (keep-room), enforce fuller'
        self.assertEqual(1, len(self.logged(line)))


class BestFit(Cloud):
    OPTIONS = {'load_spread_weight_multiplier': -1000.0}

    def test_all_resources_count_together(self):
        self.hold(self.host('cpus-only'), VCPU=28, MEMORY_MB=GB)
        self.hold(self.host('both'), VCPU=22, MEMORY_MB=44 * GB)
        self.assertEqual('both', self.boot().host)
        self.restart(keep_room=False)
        self.assertEqual('cpus-only', self.boot().host)

    def test_an_empty_host_stays_empty_whatever_room_is_lost(self):
        self.host('empty')
        self.hold(self.host('used'), MEMORY_MB=16 * GB)
        self.run_guest(on='used', **LARGE)
        self.restart()
        self.assertEqual('used', self.boot().host)

    def test_a_multi_create_of_pinned_guests_fills_one_host_first(self):
        for name in 'ab':
            self.host(name, 0, 8)
        guests = self.boot_many(5, PINNED)
        counts = collections.Counter(guest.host for guest in guests)
        self.assertEqual([1, 4], sorted(counts.values()))
