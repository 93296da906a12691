"""Pinned against floating guests, and the thread policy."""

from tempest.lib import decorators

from nova_sched_ext_tempest.tests import base

PINNED = {'hw:cpu_policy': 'dedicated'}
SMT = 'HW_CPU_HYPERTHREADING'


@decorators.serial
class LegacyHostTest(base.RuleTest):
    """A host without PCPU is taken to have no CPU set, as on DevStack."""

    needs = 'CPUAccountingFilter'

    def setUp(self):
        super().setUp()
        legacy = [h for h in self.hosts if 'PCPU' not in h.inventories]
        if not legacy:
            self.skipTest('Every host has dedicated CPUs.')
        self.host = legacy[0]

    def _takes_one_kind_at_a_time(self, first, second):
        server = self.boot(first, self.host)
        self.refusal(second, self.host)
        self.delete(server['id'])
        self.boot(second, self.host)

    @decorators.idempotent_id('95916ac4-6a38-4024-87ef-f440918012a8')
    def test_no_floating_guest_beside_a_pinned_one(self):
        self._takes_one_kind_at_a_time(self.flavor(PINNED), self.flavor())

    @decorators.idempotent_id('0b95cd2f-702f-4be1-9b54-8d0c3cde3f6d')
    def test_no_pinned_guest_beside_a_floating_one(self):
        self._takes_one_kind_at_a_time(self.flavor(), self.flavor(PINNED))

    @decorators.idempotent_id('23f1edf2-ed41-4e39-aaf4-45567a96519b')
    def test_an_emulator_thread_is_charged(self):
        specs = {**PINNED, 'hw:emulator_threads_policy': 'isolate'}
        server = self.boot(self.flavor(specs), self.host)
        self.assertEqual(2, self.held(server)[self.host.provider]['VCPU'])


@decorators.serial
class ThreadPolicyTest(base.RuleTest):
    needs = 'SMTPolicyFilter'

    def _boots_only_where(self, specs, smt):
        flavor = self.flavor(specs, vcpus=2)
        for host in self.hosts:
            if (SMT in host.traits) == smt:
                self.delete(self.boot(flavor, host)['id'])
            else:
                self.refusal(flavor, host)

    @decorators.idempotent_id('64e08f2c-856d-4d33-879d-10fc89a5f4db')
    def test_isolate_needs_a_host_without_smt(self):
        specs = {**PINNED, 'hw:cpu_thread_policy': 'isolate'}
        self._boots_only_where(specs, smt=False)

    @decorators.idempotent_id('bef983f8-2f15-4075-8815-9f4d33fee8c0')
    def test_require_needs_a_host_with_smt(self):
        specs = {**PINNED, 'hw:cpu_thread_policy': 'require'}
        self._boots_only_where(specs, smt=True)

    @decorators.idempotent_id('093da70e-e1b3-4f54-bfca-a44ca8420fdc')
    def test_the_trait_compute_smt(self):
        self._boots_only_where({'trait:COMPUTE_SMT': 'forbidden'}, smt=False)
