"""LoadSpreadWeigher."""

import collections

import pytest

from nova_sched_ext.scheduler.weighing import inflight
from tests import wiring
from tests.scheduler import base

pytestmark = pytest.mark.core


def layout(guests):
    return dict(collections.Counter(guest.host for guest in guests))


class Load(base.Scheduler):
    def test_outvotes_a_newer_hypervisor_with_more_memory(self):
        self.host('new', hypervisor_version=9000000, free_ram_mb=999999)
        self.host('b')
        self.host('c')
        guests = [self.boot() for _ in range(6)] + self.boot_many(3)
        self.assertEqual({'new': 3, 'b': 3, 'c': 3}, layout(guests))

    def test_one_vcpu_in_thousands_decides(self):
        self.host('nearly-full', 2)
        self.hold('nearly-full', VCPU=6)
        self.host('emptiest', 1024, hypervisor_version=1)
        self.host('next', 1024)
        self.hold('next', VCPU=1)
        self.assertEqual('emptiest', self.boot().host)

    def test_pinned_guests_go_by_pinnable_cpus(self):
        self.host('new', 64, 8)
        self.host('old', 8, legacy=True)
        guests = self.boot_many(4, base.PINNED)
        self.assertEqual({'new': 2, 'old': 2}, layout(guests))

    def test_negative_multiplier_packs_and_junk_is_ignored(self):
        hosts = [self.host(name) for name in 'abc']
        self.aggregate('pack', hosts, load_spread_weight_multiplier='-1000')
        self.aggregate('junk', hosts, load_spread_weight_multiplier='nan')
        self.assertEqual(1, len(layout(self.boot() for _ in range(4))))
        self.assertEqual(1, len(self.logged('aggregate junk')))

    def test_yields_to_build_failures(self):
        # Nova's default, which its test case turns off.
        self.flags(
            group='filter_scheduler', build_failure_weight_multiplier=1e6
        )
        self.host('failing', stats={'failed_builds': '1'})
        self.host('busy')
        self.hold('busy', VCPU=20)
        self.assertEqual('busy', self.boot().host)
        self.assertEqual('busy', self.boot(group=self.group()).host)

    def test_leaves_soft_affinity_to_nova(self):
        self.restart(group_spread_weight_multiplier=0)
        for name in 'abc':
            self.host(name)
        group = self.group('soft-affinity')
        guests = [self.arrive(self.boot(group=group)) for _ in range(3)]
        self.assertEqual(1, len(layout(guests)))

    def test_pick_in_flight_counts(self):
        """The rival is answered before the first claim reaches Placement."""
        self.host('emptiest')
        self.host('next')
        self.hold('next', VCPU=1)
        rivals = []
        self.race(lambda: rivals.append(self.boot()))
        self.assertEqual('emptiest', self.boot().host)
        self.assertEqual('next', rivals[0].host)


class LoadHookOff(wiring.HookOff, Load):
    def test_new_scheduler_has_no_picks_in_flight(self):
        # However slow the machine, the first pick is still remembered.
        self.stub_out(f'{inflight.__name__}._UNWATCHED_SECONDS', 3600)
        self.addCleanup(inflight.forget)
        self.host('emptiest')
        self.host('next')
        self.hold('next', VCPU=1)
        self.release(self.boot())
        self.restart()
        self.assertEqual('emptiest', self.boot().host)


class Ties(base.Scheduler):
    def test_go_one_way_for_an_affinity_group(self):
        """As for two workers, neither of which sees the other's claim."""
        for name in 'abcd':
            self.host(name)
        group, chosen = self.group('affinity'), set()
        for _ in range(4):
            guest = self.boot(group=group)
            self.release(guest)
            chosen.add(guest.host)
        self.assertEqual(1, len(chosen))

    def test_are_broken_at_random_and_not_by_nova(self):
        self.host('new', hypervisor_version=9000000)
        self.host('old')
        chosen = set()
        for _ in range(40):
            guest = self.boot()
            self.release(guest)
            chosen.add(guest.host)
            if len(chosen) == 2:
                break
        self.assertEqual({'new', 'old'}, chosen)
