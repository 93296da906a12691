"""ProviderOwnerFilter and its prefilter."""

from nova import objects
import pytest

from tests import wiring
from tests.scheduler import base

pytestmark = pytest.mark.core

VGPU = {'resources:VGPU': '1'}


def request_group(name, **resources):
    return objects.RequestGroup(requester_id=name, resources=resources)


class Devices(base.Scheduler):
    def devices(self, *args, **kwargs):
        """The device providers that a new guest is given."""
        guest = self.boot(*args, **kwargs)
        held = set(self.held(guest)) - {guest.host}
        self.release(guest)
        return held


class Owners(Devices):
    def test_each_request_gets_its_own_service(self):
        self.host('h')
        for owner in ('CYBORG', 'NOVA'):
            self.provider(
                owner, {'VGPU': 1, 'CUSTOM_FPGA': 1}, [f'OWNER_{owner}'], 'h'
            )
        self.provider('both', {'VGPU': 9}, ['OWNER_NOVA', 'OWNER_CYBORG'], 'h')
        profile = [request_group('device_profile_0', VGPU=1)]
        for specs in (
            VGPU,
            {'resources_gpu:CUSTOM_FPGA': '1'},
            {'resourcesdevice_profile_0:VGPU': '1'},
        ):
            self.assertEqual({'NOVA'}, self.devices(specs))
        self.assertEqual({'CYBORG'}, self.devices(groups=profile))
        # Without a policy Placement loses one of the two pairings.
        both = {**VGPU, 'group_policy': 'none'}
        self.assertEqual(
            {'NOVA', 'CYBORG'}, self.devices(both, groups=profile)
        )
        self.refused(VGPU, count=2)
        self.refused(groups=profile, count=2)

    def test_untagged_providers_follow_the_option(self):
        self.host('h')
        self.provider('untagged', {'VGPU': 1}, parent='h')
        self.provider(
            'pci', {'CUSTOM_PCI': 1}, ['COMPUTE_MANAGED_PCI_DEVICE'], 'h'
        )
        profile = [request_group('device_profile_0', VGPU=1)]
        self.assertEqual({'untagged'}, self.devices(VGPU))
        self.assertEqual({'untagged'}, self.devices(groups=profile))
        self.restart(unowned_providers='refuse')
        self.refused(VGPU)
        self.refused(groups=profile)
        self.assertEqual({'pci'}, self.devices({'resources:CUSTOM_PCI': '1'}))

    def test_one_request_fills_every_gpu(self):
        self.host('h')
        for gpu in ('gpu0', 'gpu1'):
            self.provider(gpu, {'VGPU': 2}, ['OWNER_NOVA'], 'h')
        self.refused(VGPU, count=5)
        self.assertEqual(4, len(self.boot_many(4, VGPU)))

    def test_leaves_the_rest_of_the_cloud_alone(self):
        self.restart(unowned_providers='refuse')
        self.host('vm', inventories={'DISK_GB': 0})
        self.shared_disk(['vm'], total=3)
        self.provider('nic', {'NET_BW_EGR_KILOBIT_PER_SEC': 3000}, parent='vm')
        for name in ('metal0', 'metal1'):
            self.host(
                name,
                0,
                numa=False,
                inventories={'CUSTOM_GOLD': 1, 'MEMORY_MB': 0, 'DISK_GB': 0},
            )
        self.aggregate(
            'tight',
            ['vm', 'metal0', 'metal1'],
            cpu_allocation_ratio='1',
            disk_allocation_ratio='0.001',
        )
        port = request_group(base.new_uuid(), NET_BW_EGR_KILOBIT_PER_SEC=1000)
        for guest in self.boot_many(3, groups=[port]):
            self.assertEqual(3, len(self.held(guest)))
        ironic = {
            f'resources:{name}': '0'
            for name in ('VCPU', 'MEMORY_MB', 'DISK_GB')
        }
        guests = self.boot_many(2, {**ironic, 'resources:CUSTOM_GOLD': '1'})
        self.assertEqual({'metal0', 'metal1'}, {g.host for g in guests})


class OwnersHookOff(wiring.HookOff, Owners):
    pass


class ResultLimit(Devices):
    def test_other_devices_do_not_hide_the_right_one(self):
        self.flags(group='scheduler', max_placement_results=1)
        self.restart(unowned_providers='refuse')
        owners = [[], ['OWNER_CYBORG'], ['OWNER_NOVA'], ['OWNER_CYBORG'], []]
        for number, traits in enumerate(owners):
            host = self.host(f'h{number}')
            self.provider(f'gpu{number}', {'VGPU': 1}, traits, host)
        self.assertEqual({'gpu2'}, self.devices(VGPU))
        self.assertEqual({'gpu2'}, self.devices({'resources1:VGPU': '1'}))
        profile = [request_group('device_profile_0', VGPU=1)]
        self.assertIn(self.devices(groups=profile), ({'gpu1'}, {'gpu3'}))
