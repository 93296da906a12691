"""OvercommitFilter."""

import pytest

from tests import wiring
from tests.scheduler import base

pytestmark = pytest.mark.core


class Ratios(base.Scheduler):
    def test_strictest_wins_and_none_loosens(self):
        self.host('tight', 4)
        self.host('loose', 2)
        self.aggregate('a', ['tight', 'loose'], cpu_allocation_ratio='1e308')
        self.aggregate('b', ['tight'], cpu_allocation_ratio=' 1.5 ')
        self.aggregate('c', ['tight'], cpu_allocation_ratio='2')
        self.refused(count=8)
        self.assertEqual(['loose'] * 4 + ['tight'] * 3, sorted(self.fill()))

    def test_memory_and_disk_but_not_pinned_cpus(self):
        self.host('ram', 0, 16)
        self.host('disk', 0, 16)
        self.aggregate('cpu', ['ram', 'disk'], cpu_allocation_ratio='0.01')
        self.aggregate('ram', ['ram'], ram_allocation_ratio='0.03125')
        self.aggregate('disk', ['disk'], disk_allocation_ratio='0.03')
        hosts = sorted(self.fill(base.PINNED))
        self.assertEqual(['disk'] * 3 + ['ram'] * 2, hosts)

    def test_reserve_is_told_from_a_ratio_set_in_placement(self):
        """Both hosts have a capacity of 16 and a compute node ratio of 4."""
        for name, inventory in (
            ('reserve', {'reserved': 4, 'allocation_ratio': 4.0}),
            ('ratio', {'allocation_ratio': 2.0}),
        ):
            self.host(name, 8, inventories={'VCPU': {'total': 8, **inventory}})
        self.aggregate('a', ['reserve', 'ratio'], cpu_allocation_ratio='1')
        self.assertEqual(['ratio'] * 4 + ['reserve'] * 2, sorted(self.fill()))

    def test_resize_in_place_counts_the_guest_once(self):
        self.host('a', 8)
        guest, _ = (self.arrive(self.boot(vcpus=3)) for _ in range(2))
        self.start_move(guest, 'resize')

        def resize(vcpus):
            self.select([guest], flavor=self.spec(vcpus=vcpus).flavor)
            self.release(guest)

        self.aggregate('cap', ['a'], cpu_allocation_ratio='1')
        resize(5)
        self.assertRaises(base.Refused, resize, 6)
        self.aggregate('passed', ['a'], cpu_allocation_ratio='0.25')
        resize(3)
        self.assertRaises(base.Refused, resize, 4)

    def test_junk_is_ignored_with_one_warning(self):
        hosts = [self.host('a'), self.host('b')]
        junk = ['lots', 'nan', 'inf', '-1', '0', '1,5', '']
        for number, value in enumerate(junk):
            self.aggregate(f'junk{number}', hosts, cpu_allocation_ratio=value)
        self.boot_many(2)
        self.boot()
        for number in range(len(junk)):
            self.assertEqual(1, len(self.logged(f'aggregate junk{number}')))


class RatiosHookOff(wiring.HookOff, Ratios):
    pass


class WithTheHook(base.Scheduler):
    def test_raised_ratio_does_not_hide_a_reserve(self):
        memory = {'total': 65536, 'reserved': 16384, 'allocation_ratio': 1.25}
        self.host('a', inventories={'MEMORY_MB': memory})
        self.aggregate('a', ['a'], ram_allocation_ratio='1.0')
        self.assertEqual(4, len(self.fill(ram=12288)))

    def test_shared_alternate_cannot_be_overfilled(self):
        hosts = [self.host(name, 2) for name in 'abc']
        self.aggregate('one-each', hosts, cpu_allocation_ratio='1')
        first, second = self.boot_many(2)
        self.assertEqual(1, len(first.alternates + second.alternates))
