"""Refusals that more capacity would not cure have codes of their own."""

from tests.scheduler import base
from tests.scheduler.base import PINNED

NEVER, FULL = '[flavor-fits-no-host]', '[no-capacity]'


class Diagnosis(base.Scheduler):
    FILTERS = [*base.Scheduler.FILTERS, 'FastNUMATopologyFilter']

    def test_affinity_group_whose_host_is_full(self):
        self.host('first', 1)
        group = self.group('affinity')
        self.hold(self.host('second', 1), VCPU=4)
        self.assertIn(FULL, self.refused(count=3, group=group))
        self.host('third', 1)
        fault = self.refused(count=3, group=group)
        self.assertIn('[affinity-host-unavailable]', fault)
        self.assertNotIn('first', fault)
        self.assertNotIn('third', fault)

    def test_flavor_too_large_or_cloud_full(self):
        memory = {'total': 65536, 'reserved': 512}
        self.host('big', 8, 4, inventories={'MEMORY_MB': memory})
        self.host('small', 2, memory_mb=4096, inventories={'MEMORY_MB': 4096})
        self.assertIn(NEVER, self.refused(vcpus=33))
        self.assertIn(NEVER, self.refused(ram=65536))
        self.assertIn(NEVER, self.refused({'resources:DISK_GB': '101'}))
        self.assertIn(NEVER, self.refused(PINNED, vcpus=6))
        self.assertIn(NEVER, self.refused({'hw:numa_nodes': '2'}))
        self.assertIn(NEVER, self.refused({'hw:mem_page_size': '1GB'}))
        self.assertIn(NEVER, self.refused({'trait:HW_NIC_SRIOV': 'required'}))
        self.hold('big', MEMORY_MB=65024)
        self.assertIn(FULL, self.refused(ram=65024))
        self.assertIn(FULL, self.refused(PINNED, vcpus=4))
        self.shared_disk(['big'])
        self.assertIn(FULL, self.refused({'resources:DISK_GB': '101'}))

    def test_hosts_that_differ_only_in_their_reserve(self):
        for name, reserved in ('a', 8192), ('b', 8192), ('c', 512):
            memory = {'total': 65536, 'reserved': reserved}
            self.host(name, inventories={'MEMORY_MB': memory})
        self.hold('c', MEMORY_MB=8192)
        self.assertIn(FULL, self.refused(ram=60000))
        self.assertIn(NEVER, self.refused(ram=65536))

    def test_one_large_host_among_many_is_found(self):
        for number in range(11):
            self.host(f'small{number}', 1)
        self.hold(self.host('large', 8), VCPU=32)
        self.assertIn(FULL, self.refused(vcpus=8))
