"""The limits that aggregates set: racks and allocation ratios."""

from tempest.lib import decorators
from tempest.lib.common.utils import data_utils

from nova_sched_ext_tempest.tests import base


@decorators.serial
class RackTest(base.RuleTest):
    needs = 'SpreadConstraintFilter'

    def _rack(self, hosts):
        self.aggregate(hosts, failure_domain=data_utils.rand_uuid())

    def _hints(self, **cap):
        # This policy pulls the guests together, so only the cap parts them.
        group = self.create_test_server_group(policy='soft-affinity')
        return {'group': group['id'], **cap}

    @decorators.idempotent_id('d237ee03-29f3-4b9c-87b6-ff3b97270cc8')
    def test_a_cap_counts_a_racks_hosts_together(self):
        self._rack(self.hosts)
        flavor = self.flavor()
        hints = self._hints(max_per_failure_domain='2')
        for _ in range(2):
            self.boot(flavor, scheduler_hints=hints)
        fault = self.refusal(flavor, scheduler_hints=hints)
        self.assertIn('[failure-domain-full]', fault)

    @decorators.attr(type='multinode')
    @decorators.idempotent_id('33dbfa11-2095-431d-833c-f57adae0de09')
    def test_guests_go_to_different_racks(self):
        if len(self.hosts) < 2:
            self.skipTest('There is only one host.')
        for host in self.hosts:
            self._rack([host])
        flavor = self.flavor()
        hints = self._hints(different_failure_domain='true')
        first, second = (
            self.boot(flavor, scheduler_hints=hints)['OS-EXT-SRV-ATTR:host']
            for _ in range(2)
        )
        self.assertNotEqual(first, second)


@decorators.serial
class RatioTest(base.RuleTest):
    needs = 'OvercommitFilter'

    @decorators.idempotent_id('cb841980-a667-4373-84e3-18c4ee6603ba')
    def test_an_aggregates_ratio_is_a_hard_limit(self):
        host = self.hosts[0]
        vcpu = host.inventories['VCPU']
        room_for_one = 1.5 / (vcpu['total'] - vcpu['reserved'])
        self.aggregate([host], cpu_allocation_ratio=str(room_for_one))
        flavor = self.flavor()
        self.boot(flavor, host)
        self.refusal(flavor, host)
