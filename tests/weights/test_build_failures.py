"""A host's failed builds are held against it for a while only."""

import types

import fixtures

from nova_sched_ext.scheduler.weighing import build_failures
from tests import wiring
from tests.scheduler import base


class Unlucky(base.Scheduler):
    def setUp(self):
        super().setUp()
        # Nova's default, which its test case turns off.
        self.flags(
            group='filter_scheduler', build_failure_weight_multiplier=1e6
        )
        self.now = 0
        clock = types.SimpleNamespace(monotonic=lambda: self.now)
        self.useFixture(
            fixtures.MockPatchObject(build_failures, 'time', clock)
        )
        self.host('unlucky', stats={'failed_builds': '1'})
        self.hold(self.host('busy', 16), VCPU=32)
        self.assertEqual('busy', self.boot_after(0))

    def boot_after(self, seconds):
        self.now += seconds
        return self.boot().host


class OneChance(Unlucky):
    def test_gets_one_build_after_each_quiet_period(self):
        self.assertEqual('busy', self.boot_after(899))
        self.assertEqual('unlucky', self.boot_after(1))
        self.assertEqual('busy', self.boot_after(1))
        self.now += 900
        hosts = [guest.host for guest in self.boot_many(3)]
        self.assertEqual(['unlucky', 'busy', 'busy'], hosts)


class OneChanceHookOff(wiring.HookOff, OneChance):
    pass


class NoChance(Unlucky):
    def test_a_new_failure_starts_the_wait_again(self):
        self.nodes['unlucky'].stats = {'failed_builds': '2'}
        self.nodes['unlucky'].save()
        self.assertEqual('busy', self.boot_after(900))
        self.assertEqual('unlucky', self.boot_after(900))

    def test_only_a_build_and_only_when_asked(self):
        guest = self.arrive(self.boot(only=self.host('source')))
        self.start_move(guest)
        self.now += 900
        self.select(
            [guest], requested_destination=None, ignore_hosts=['source']
        )
        self.assertEqual('busy', guest.host)
        self.hold('source', VCPU=30)
        self.restart(build_failure_memory=0)
        self.assertEqual('busy', self.boot_after(900))
