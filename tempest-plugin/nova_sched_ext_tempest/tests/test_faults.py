"""The reason that an ordinary user is given for a failed boot."""

from tempest.lib import decorators

from nova_sched_ext_tempest.tests import base


@decorators.serial
class ReasonTest(base.RuleTest):
    needs = 'CPUAccountingFilter'

    def _assert_says(self, code, fault):
        self.assertIn(f'[{code}] ', fault)
        for host in self.hosts:
            self.assertNotIn(host.name, fault)

    @decorators.idempotent_id('179a4260-c764-4f77-85e5-d1a4221af300')
    def test_a_flavor_that_no_host_could_hold(self):
        fault = self.refusal(self.flavor(disk=10**8))
        self._assert_says('flavor-fits-no-host', fault)

    @decorators.idempotent_id('cca897ed-5a69-4f81-b559-21cc28d9b764')
    def test_a_full_anti_affinity_group(self):
        flavor = self.flavor()
        group = self.create_test_server_group(policy='anti-affinity')
        hints = {'group': group['id']}
        for _ in self.hosts:
            self.boot(flavor, scheduler_hints=hints)
        fault = self.refusal(flavor, scheduler_hints=hints)
        self._assert_says('anti-affinity-full', fault)
