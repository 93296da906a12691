"""Nova's and Cyborg's vGPUs under one compute node."""

import collections
import uuid

from nova.tests import fixtures as nova_fixtures
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.virt.libvirt import utils as libvirt_utils

from tests import wiring
from tests.functional import base

MDEV_TYPE = fakelibvirt.NVIDIA_11_VGPU_TYPE
MODEL = 'CUSTOM_NVIDIA_1EB8_T4_2B'
CYBORG_GPU = '0000:84:00.0'
UNSUFFIXED = {'resources:VGPU': '1'}
SUFFIXED = {'resources1:VGPU': '1'}
PROFILE = {'accel:device_profile': 'vgpu'}


class GPUCloud(base.Cloud):
    def setUp(self):
        super().setUp()
        self.flags(group='devices', enabled_mdev_types=[MDEV_TYPE])
        self.stub(
            'nova.virt.libvirt.driver.LibvirtDriver._create_mdev',
            self.create_mdev,
        )
        # The fake GPU never lowers availableInstances, so counting the mdevs
        # on top of it would grow the inventory with every boot.
        self.stub(
            'nova.virt.libvirt.driver.LibvirtDriver._count_mediated_devices',
            lambda *a, **k: collections.defaultdict(int),
        )

    @staticmethod
    def create_mdev(driver, parent, mdev_type, **kwargs):
        mdev = kwargs.get('uuid') or str(uuid.uuid4())
        name = libvirt_utils.mdev_uuid2name(mdev)
        driver._host.get_connection().mdev_info.devices[name] = (
            fakelibvirt.FakeMdevDevice(name, mdev_type, parent)
        )
        return mdev

    def gpu_host(self, name, gpus=1, vgpus=2, **kwargs):
        """A compute whose libvirt driver reports `gpus` VGPU providers."""
        self.host(
            name,
            **kwargs,
            pci_info=fakelibvirt.HostPCIDevicesInfo(
                num_pci=0, num_pfs=0, num_vfs=0, num_mdevcap=gpus
            ),
        )
        for rp in self._get_all_rps_in_a_tree(self.compute_rp_uuids[name]):
            inventory = self._get_provider_inventory(rp['uuid']).get('VGPU')
            if inventory:
                self.hold(rp['name'], 'VGPU', inventory['total'] - vgpus)

    def cyborg_gpu(self, host, vgpus=2, traits=('OWNER_CYBORG', MODEL)):
        """Name, uuid, inventory and traits as cyborg's conductor reports."""
        name = f'{host}_{CYBORG_GPU}'
        rp = str(uuid.uuid3(uuid.NAMESPACE_DNS, name))
        url = '/resource_providers/' + rp
        self._create_trait(MODEL)
        for response in (
            self.placement.post(
                '/resource_providers',
                {
                    'name': name,
                    'uuid': rp,
                    'parent_provider_uuid': self.compute_rp_uuids[host],
                },
                version='1.20',
            ),
            self.placement.put(
                url + '/inventories',
                {
                    'resource_provider_generation': 0,
                    'inventories': {
                        'VGPU': {'total': vgpus, 'max_unit': vgpus}
                    },
                },
            ),
            self.placement.put(
                url + '/traits',
                {'resource_provider_generation': 1, 'traits': list(traits)},
                version='1.6',
            ),
        ):
            self.assertEqual(200, response.status, response.body)
        # As after a SIGHUP: the compute now knows the provider exists.
        self.computes[host].manager.reset()
        self.refresh(host)

    def tag_nova_gpus(self):
        """Nova before 34 does not, and an untagged GPU serves either."""
        listing = self.placement.get('/resource_providers').body
        for provider in listing['resource_providers']:
            if '_pci_' in provider['name']:
                url = f'/resource_providers/{provider["uuid"]}/traits'
                body = self.placement.get(url, version='1.6').body
                body['traits'] = list({*body['traits'], 'OWNER_NOVA'})
                response = self.placement.put(url, body, version='1.6')
                self.assertEqual(200, response.status, response.body)

    def device_profile(self, **group):
        cyborg = self.useFixture(nova_fixtures.CyborgFixture())
        cyborg.mock_get_dp.side_effect = lambda name: [
            {'name': name, 'groups': [{'resources:VGPU': '1', **group}]}
        ]

    def owner(self, server):
        """Whose VGPU the server holds in Placement, if any."""
        for name, held in self.allocations(server).items():
            if 'VGPU' in held:
                return 'cyborg' if name.endswith(CYBORG_GPU) else 'nova'


class Ownership(GPUCloud):
    def test_each_request_gets_its_own_service_or_nothing(self):
        self.gpu_host('gpu')
        self.tag_nova_gpus()
        self.cyborg_gpu('gpu')
        self.device_profile()
        servers = [
            self.boot(self.flavor(specs))
            for specs in (UNSUFFIXED, SUFFIXED, UNSUFFIXED)
        ]
        self.assertEqual(
            [('nova', 'ACTIVE'), ('nova', 'ACTIVE'), (None, 'ERROR')],
            [(self.owner(server), server['status']) for server in servers],
        )
        self._delete_server(servers[0])
        # Only the claim is judged: on a mixed host libvirt fails the spawn.
        flavor = self.flavor(PROFILE)
        with self.burst():
            ids = [self.submit(flavor)[0] for _ in range(3)]
            owners = [self.owner({'id': server}) for server in ids]
        for server in ids:
            self.settle(server)
        self.assertEqual(['cyborg', 'cyborg', None], owners)

    def test_four_guests_in_one_request_fit_two_gpus_of_two(self):
        self.gpu_host('gpu', gpus=2)
        servers = self.boot_many(self.flavor(UNSUFFIXED), 4)
        self.assertEqual([4], self.per_host(servers, ['gpu']))


class OwnershipHookOff(wiring.HookOff, Ownership):
    pass
