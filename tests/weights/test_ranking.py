"""What LoadSpreadWeigher ranks by, and what it keeps for other guests."""

import collections
import uuid

from nova import objects

from tests import wiring
from tests.scheduler import base
from tests.scheduler.base import PINNED

VGPU = {'resources:VGPU': '1'}
GB = 1024


def layout(guests):
    return dict(collections.Counter(guest.host for guest in guests))


def pci_pools(free):
    pool = objects.PciDevicePool(
        vendor_id='8086', product_id='1', numa_node=0, tags={}, count=free
    )
    return {'pci_device_pools': objects.PciDevicePoolList(objects=[pool])}


def device_profile():
    return objects.RequestGroup(
        requester_id='device_profile_0', resources={'VGPU': 1}
    )


class Resources(base.Scheduler):
    def test_fullest_resource_decides_and_the_next_breaks_a_tie(self):
        for name, held in {
            'memory': {'MEMORY_MB': 40 * GB},
            'disk': {'DISK_GB': 60},
            'cpus-and-disk': {'VCPU': 16, 'DISK_GB': 30},
            'cpus': {'VCPU': 16},
        }.items():
            self.hold(self.host(name), **held)
        self.flags(group='scheduler', max_attempts=4)
        guest = self.boot()
        self.assertEqual(
            ['cpus', 'cpus-and-disk', 'disk', 'memory'],
            [guest.host, *guest.alternates],
        )

    def test_disk_counts_only_if_the_guest_takes_the_hosts_own(self):
        self.hold(self.host('full-disk'), DISK_GB=90)
        self.hold(self.host('busy', inventories={'DISK_GB': 0}), VCPU=8)
        self.shared_disk(['busy'], total=1)
        (volume_backed,) = self.select(self.accept(self.spec()), is_bfv=True)
        self.assertEqual('full-disk', volume_backed.host)
        self.assertEqual('busy', self.boot().host)

    def test_memory_in_flight_counts(self):
        self.host('emptiest', 64)
        self.hold(self.host('next', 64), MEMORY_MB=8 * GB)
        rivals = []
        self.race(lambda: rivals.append(self.boot()))
        self.assertEqual('emptiest', self.boot(ram=16 * GB).host)
        self.assertEqual('next', rivals[0].host)


class Devices(base.Scheduler):
    def test_plain_guests_come_only_once_the_others_are_nearly_full(self):
        self.host('plain')
        self.host('pci', **pci_pools(2))
        self.provider('gpu', {'VGPU': 1}, parent=self.host('vgpu'))
        guests = self.boot_many(8, ram=8 * GB)
        self.assertEqual(['plain'] * 6, [guest.host for guest in guests[:6]])
        self.assertEqual({'plain': 6, 'pci': 1, 'vgpu': 1}, layout(guests))

    def test_only_free_devices_are_protected(self):
        self.host('pci', **pci_pools(0))
        self.provider('gpu', {'VGPU': 1}, parent=self.host('vgpu'))
        self.provider('port', {'NET_BW_EGR_KILOBIT_PER_SEC': 9}, parent='pci')
        self.provider('sev', {'MEM_ENCRYPTION_CONTEXT': 9}, parent='vgpu')
        self.hold(self.host('plain'), VCPU=16)
        self.boot(VGPU)
        self.assertEqual({'pci': 2, 'vgpu': 1}, layout(self.boot_many(3)))

    def test_option_and_aggregate_override(self):
        self.hold(self.host('plain'), VCPU=16)
        self.host('pci', **pci_pools(2))
        self.aggregate('junk', ['pci'], protect_device_hosts='perhaps')
        self.assertEqual('plain', self.boot().host)
        self.assertEqual(1, len(self.logged('aggregate junk')))
        self.restart(protect_device_hosts=False)
        self.assertEqual('pci', self.boot().host)
        self.aggregate('on', ['pci'], protect_device_hosts='True')
        self.assertEqual('plain', self.boot().host)
        self.aggregate('off', ['pci'], protect_device_hosts='false')
        self.assertEqual('pci', self.boot().host)

    def test_host_whose_mdev_class_is_shared_comes_last(self):
        self.hold(self.host('safe'), VCPU=28)
        self.provider('a', {'VGPU': 2}, ['OWNER_CYBORG'], 'safe')
        self.provider('b', {'VGPU': 4}, ['OWNER_NOVA'], self.host('shared'))
        untagged = str(uuid.uuid3(uuid.NAMESPACE_DNS, 'c'))
        self.provider('c', {'VGPU': 4}, parent='shared', rp=untagged)
        ask = {'groups': [device_profile()], 'group': self.group()}
        guests = self.boot_many(3, vcpus=1, **ask)
        self.assertEqual(['safe', 'safe', 'shared'], [g.host for g in guests])
        self.release(guests[0])
        guest = self.boot(vcpus=1, groups=[device_profile()])
        self.assertEqual('safe', guest.host)


class LegacyHosts(base.Scheduler):
    def test_one_kind_alone_is_spread(self):
        for name in 'abc':
            self.host(name, legacy=True)
        self.assertEqual(3, len(layout(self.boot_many(3, PINNED))))

    def test_each_kind_fills_its_own_hosts_first(self):
        for name in 'abcd':
            self.host(name, legacy=True)
        first = self.arrive(self.boot(PINNED)).host
        floating = layout(self.boot_many(7, vcpus=4))
        self.assertEqual([1, 6], sorted(floating.values()))
        self.assertEqual({first: 2}, layout(self.boot_many(2, PINNED)))

    def test_pinned_guests_leave_hosts_for_floating_ones_elsewhere(self):
        self.hold(self.host('new'), VCPU=2)
        for name in 'ab':
            self.host(name, legacy=True)
        self.assertEqual(1, len(layout(self.boot_many(3, PINNED))))


class Multipliers(base.Scheduler):
    def test_packs_if_nova_does_and_ours_is_unset(self):
        self.flags(group='filter_scheduler', ram_weight_multiplier=-1.0)
        self.hold(self.host('pci', **pci_pools(1)), VCPU=16)
        for name in 'ab':
            self.host(name)
        (host,) = layout(self.boot() for _ in range(3))
        self.assertNotEqual('pci', host)
        self.restart(load_spread_weight_multiplier=1000.0)
        self.assertNotIn(self.boot().host, (host, 'pci'))

    def test_aggregate_with_zero_ties_with_the_best(self):
        for name in ('out', 'b', 'c'):
            self.host(name)
        self.aggregate('out', ['out'], load_spread_weight_multiplier='0')
        # Nova's weighers settle the tie, by what its picks have consumed.
        self.assertEqual({'out': 2, 'b': 2, 'c': 2}, layout(self.boot_many(6)))


class MultipliersHookOff(wiring.HookOff, Multipliers):
    pass


class AggregateMultipliers(base.Scheduler):
    def test_an_aggregate_may_pack_while_the_cloud_spreads(self):
        hosts = [self.host(name) for name in 'ab']
        self.aggregate('pack', hosts, ram_weight_multiplier='-1')
        self.assertEqual(1, len(layout(self.boot() for _ in range(3))))

    def test_zero_does_not_starve_a_host_of_a_groups_members(self):
        self.host('out')
        self.hold(self.host('busy'), VCPU=16)
        self.boot(group=(group := self.group()), only=self.host('member'))
        self.aggregate('out', ['out'], group_spread_weight_multiplier='0')
        self.assertEqual('out', self.boot(group=group).host)


class AffinityRoom(base.Scheduler):
    def gather(self, count, *args, **kwargs):
        group = self.group('affinity')
        return layout(self.boot_many(count, *args, group=group, **kwargs))

    def test_capacity_and_aggregate_ratio(self):
        self.host('small', 2)
        self.aggregate(
            'a', [self.host('capped', 32)], cpu_allocation_ratio='.25'
        )
        self.hold(self.host('busy'), VCPU=20)
        self.assertEqual({'busy': 5}, self.gather(5))

    def test_devices(self):
        self.provider('a', {'VGPU': 2}, parent=self.host('one-gpu'))
        self.hold(self.host('two-gpus'), VCPU=20)
        for name in 'bc':
            self.provider(name, {'VGPU': 2}, parent='two-gpus')
        self.assertEqual({'two-gpus': 3}, self.gather(3, VGPU))

    def test_cpus_to_pin(self):
        self.host('legacy', 4, legacy=True)
        self.hold(self.host('new', 0, 8), MEMORY_MB=40 * GB)
        self.assertEqual({'new': 3}, self.gather(3, PINNED))
