"""Random clouds in nova's own harness: nova carries out what is planned.

Each cloud is drained as one reader shows it, and then loses a host as the
other shows it. NSE_NOVA_CLOUDS=100 makes it the long run. With -s it prints
what became of each cloud's guests. Nova's harness keeps about 50 MB for each
cloud, so NSE_FIRST_SEED lets a long run be made in parts.
"""

import collections
import contextlib
from dataclasses import replace
import json
import logging
import os
import random
import uuid

from nova import context
from nova import objects
import nova.conf
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.virt.libvirt import driver as libvirt_driver

from nova_sched_ext.cloud import file
from nova_sched_ext.evaluator import snapshot_merge
from tests import clouds
from tests import workstation
from tests.functional import base
from tests.functional.base import HOST

CONF = nova.conf.CONF
CLOUDS = int(os.environ.get('NSE_NOVA_CLOUDS', 2))
FIRST = int(os.environ.get('NSE_FIRST_SEED', 0))
HOSTS = SOURCE, *OTHERS = 'h0', 'h1', 'h2', 'h3'
BANDWIDTH = 'NET_BW_EGR_KILOBIT_PER_SEC'
PACKETS = 'NET_PACKET_RATE_KILOPACKET_PER_SEC'
# The options that the features set.
OPTIONS = {
    'cross_az_attach': 'cinder',
    'enable_isolated_aggregate_filtering': 'scheduler',
    'image_metadata_prefilter': 'scheduler',
    'isolated_hosts': 'filter_scheduler',
    'isolated_images': 'filter_scheduler',
    'limit_tenants_to_placement_aggregate': 'scheduler',
    'query_placement_for_image_type_support': 'scheduler',
    'query_placement_for_routed_network_aggregates': 'scheduler',
}
# Nova's scheduler would pass these, and the compute would then fail.
STRICTER = {'host-not-mapped', 'image-deleted', 'volume-zone'}


class Features(workstation.Cloud):
    """Each ``with_`` method sets a feature up.

    It returns a function that gives the fields of a boot using the feature.
    """

    def some(self, least=0):
        return self.rng.sample(OTHERS, self.rng.randint(least, 2))

    def turn(self, name, value=True):
        self.flags(group=OPTIONS[name], **{name: value})

    def start_hosts(self, features):
        spec = {
            'vendor_id': fakelibvirt.PCI_VEND_ID,
            'product_id': fakelibvirt.VF_PROD_ID,
            'physical_network': 'physnet2',
        }
        self.flags(group='pci', device_spec=[json.dumps(spec)])
        needs_vfs = {'pci_alias', 'sriov'}.intersection(features)
        with_vfs = [SOURCE, *self.some()] if needs_vfs else []
        for name in HOSTS:
            devices = None
            if name in with_vfs:
                count = 4 if name == SOURCE else self.rng.randint(1, 2)
                devices = fakelibvirt.HostPCIDevicesInfo(0, 1, count)
                self.libvirt.update_sriov_mac_address_mapping(
                    devices.get_pci_address_mac_mapping()
                )
            self.modern_host(name, pci_info=devices)

    def port(self, network=None, subnet=None, **fields):
        neutron = self.neutron
        network, subnet = (
            network or neutron.network_2,
            subnet or neutron.subnet_2,
        )
        neutron._networks[network['id']] = network
        neutron._subnets[subnet['id']] = subnet
        address = subnet['cidr'].replace(
            '.1/24', f'.{len(neutron._ports) + 9}'
        )
        port = {
            **neutron.port_2,
            'id': str(uuid.uuid4()),
            'network_id': network['id'],
            'fixed_ips': [{'ip_address': address, 'subnet_id': subnet['id']}],
            'binding:profile': {},
            **fields,
        }
        neutron._ports[port['id']] = port
        return {'port': port['id']}

    def provider(self, name, parent=None, traits=(), **totals):
        body = {'name': name, 'parent_provider_uuid': parent}
        made = self.placement.post('/resource_providers', body, version='1.20')
        url = f'/resource_providers/{made.body["uuid"]}'
        for trait in traits:
            self.placement.put(f'/traits/{trait}', {}, version='1.6')
        inventories = {name: {'total': n} for name, n in totals.items()}
        self.amend(url, inventories=inventories, traits=list(traits))
        return made.body['uuid']

    def amend(self, url, **parts):
        for part, value in parts.items():
            body = self.placement.get(f'{url}/{part}', version='1.20').body
            reply = self.placement.put(
                f'{url}/{part}', {**body, part: value}, version='1.20'
            )
            self.assertEqual(200, reply.status, reply.body)

    def give_trait(self, trait):
        self.placement.put(f'/traits/{trait}', {}, version='1.6')
        for name in (SOURCE, *self.some()):
            root = self.compute_rp_uuids[name]
            traits = [*self._get_provider_traits(root), trait]
            self.amend(f'/resource_providers/{root}', traits=traits)

    def with_anti_affinity(self):
        body = {'name': 'apart', 'policy': 'anti-affinity'}
        hints = {'group': self.api.post_server_groups(body)['id']}
        flavor = self.flavor()
        self.later.append(lambda: self.boot(flavor, hints=hints))
        unused = [{'hints': hints}]
        return lambda: unused.pop() if unused else {}

    def with_bandwidth(self):
        self.extensions.append('Port Resource Request Groups')
        traits = ['CUSTOM_PHYSNET_PHYSNET2', 'CUSTOM_VNIC_TYPE_NORMAL']
        for name in (SOURCE, *self.some(1)):
            root = self.compute_rp_uuids[name]
            agent = self.provider(
                f'{name}:ovs', root, traits[1:], **{PACKETS: 50}
            )
            total, above = 9000, agent
            if name != SOURCE:
                total = self.rng.choice([500, 1000, 2000])
                # A bridge of another agent is of no use to the port.
                above = self.rng.choice([agent, agent, root])
            self.provider(
                f'{name}:ovs:br', above, traits, **{BANDWIDTH: total}
            )

        def boot():
            groups = [
                {'resources': {BANDWIDTH: 1000}, 'required': traits},
                {'resources': {PACKETS: 10}, 'required': traits[1:]},
            ]
            ids = [g.setdefault('id', str(uuid.uuid4())) for g in groups]
            asked = {'request_groups': groups, 'same_subtree': ids}
            return {'networks': [self.port(resource_request=asked)]}

        return boot

    def with_boot_volume(self):
        self.give_trait('CUSTOM_FOR_VOLUME')
        image = {'trait:CUSTOM_FOR_VOLUME': 'required'}
        # Beside a volume, nova would look for the file of an ephemeral disk.
        flavor = self._create_flavor(memory_mb=4096, ephemeral=0)
        cinder_shows, roots = self.rng.random() < 0.7, set()

        def get(api, context, volume, microversion=None):
            found = self.cinder.fake_get(context, volume)
            if volume in roots:
                found.update(bootable=True, volume_image_metadata=image)
            return found

        def boot():
            roots.add(volume := str(uuid.uuid4()))
            if cinder_shows:
                self.bootable[volume] = image
            root = {
                'uuid': volume,
                'source_type': 'volume',
                'destination_type': 'volume',
                'boot_index': 0,
            }
            disks = {'imageRef': '', 'block_device_mapping_v2': [root]}
            return {**disks, 'flavorRef': flavor}

        self.stub('nova.volume.cinder.API.get', get)
        return boot

    def with_deleted_image(self):
        image = self.image()
        self.delete_later(image)
        return lambda: {'imageRef': image}

    def delete_later(self, image):
        self.later.append(lambda: self.glance.delete(None, image))

        def create_disks(driver, context, instance, *args, **kwargs):
            # Nova's fixture makes no disk, so it never misses the image.
            if (
                instance.task_state == 'rebuild_spawning'
                and instance.image_ref
            ):
                self.glance.show(context, instance.image_ref)
            return False, False

        self.stub(
            f'{libvirt_driver.__name__}.LibvirtDriver._create_image',
            create_disks,
        )

    def with_host_address(self):
        near = SOURCE, *self.some()
        for number, name in enumerate(HOSTS, 1):
            address = f'192.168.{int(name in near)}.{number}'
            self.computes[name].manager.rt._verify_resources = (
                lambda resources, ip=address: resources.update(host_ip=ip)
            )
            self.refresh(name)
        return lambda: {'hints': {'build_near_host_ip': '192.168.1.1'}}

    def with_image_formats(self):
        self.turn('query_placement_for_image_type_support')
        for name in self.some(1):
            driver = self.computes[name].driver
            driver.capabilities = {
                **driver.capabilities,
                'supports_image_type_qcow2': False,
            }
            self.refresh(name)
        image = self.image()
        self.glance.images[image]['disk_format'] = 'qcow2'
        return lambda: {'imageRef': image}

    def with_image_properties(self):
        # The driver records hw_disk_bus=virtio for the images that name none.
        self.aggregate('scsi', self.some(1), hw_disk_bus='scsi')
        image = self.image(hw_disk_bus='virtio')
        return lambda: {'imageRef': image}

    def with_image_traits(self):
        self.give_trait('CUSTOM_FOR_IMAGE')
        image = self.image(**{'trait:CUSTOM_FOR_IMAGE': 'required'})
        if self.rng.random() < 0.3:
            self.delete_later(image)
        return lambda: {'imageRef': image}

    def with_isolated_aggregate(self):
        self.turn('enable_isolated_aggregate_filtering')
        self.aggregate('apart', self.some(1), **{'trait:CUSTOM_X': 'required'})
        return dict

    def with_isolated_hosts(self):
        self.turn('isolated_images', [self.default_image])
        self.turn('isolated_hosts', [SOURCE, *self.some()])
        self.flags(
            group='filter_scheduler',
            restrict_isolated_hosts_to_isolated_images=False,
        )
        return dict

    def with_lost_allocation(self):
        def lose(server):
            self.placement.delete(f'/allocations/{server["id"]}')

        return lambda: {'then': lose}

    def with_other_zone(self):
        self.zones()

        def bind(server):
            spec = objects.RequestSpec.get_by_instance_uuid(
                context.get_admin_context(), server['id']
            )
            spec.availability_zone = 'far'
            spec.save()

        return lambda: {'then': bind}

    def with_pci_alias(self):
        alias = {
            'name': 'vf',
            'vendor_id': fakelibvirt.PCI_VEND_ID,
            'product_id': fakelibvirt.VF_PROD_ID,
            'device_type': 'type-VF',
        }
        self.flags(group='pci', alias=[json.dumps(alias)])
        flavor = self.flavor({'pci_passthrough:alias': 'vf:1'})
        return lambda: {'flavorRef': flavor}

    def with_pinning(self):
        flavor = self.flavor(base.PINNED, vcpus=1)
        for name in self.some():
            self.hold(name, 'PCPU', self.rng.randint(3, 4))
        return lambda: {'flavorRef': flavor}

    def with_routed(self):
        self.turn('query_placement_for_routed_network_aggregates')
        self.extensions.append('Segment')
        network = {**self.neutron.network_2, 'id': str(uuid.uuid4())}
        near, subnets = [SOURCE, *self.some()], []
        for hosts in (near, sorted(set(HOSTS) - set(near))):
            segment = self.provider(str(uuid.uuid4()), IPV4_ADDRESS=250)
            self.aggregate(f'Neutron segment id {segment}', hosts)
            mirrored = [
                each['uuid']
                for each in self.api.api_get('/os-aggregates').body[
                    'aggregates'
                ]
                if segment in each['name']
            ]
            self.amend(f'/resource_providers/{segment}', aggregates=mirrored)
            subnets.append(
                {
                    **self.neutron.subnet_2,
                    'id': str(uuid.uuid4()),
                    'network_id': network['id'],
                    'cidr': f'10.0.{len(subnets)}.1/24',
                    'segment_id': segment,
                }
            )
        self.neutron._subnets.update({each['id']: each for each in subnets})
        return lambda: {'networks': [self.port(network, subnets[0])]}

    def with_sriov(self):
        binding = {
            key: value
            for key, value in self.neutron.sriov_port.items()
            if key.startswith('binding:v')
        }
        return lambda: {'networks': [self.port(**binding)]}

    def with_tenant_aggregate(self):
        self.turn('limit_tenants_to_placement_aggregate')
        hosts = [SOURCE, *self.some(1)]
        self.aggregate('own', hosts, filter_tenant_id=self.api.project_id)
        return dict

    def with_unmapped_host(self):
        def unmap():
            admin, name = context.get_admin_context(), self.rng.choice(OTHERS)
            if not self.api.get_servers(search_opts={'host': name}):
                objects.HostMapping.get_by_host(admin, name).destroy()

        self.later.append(unmap)
        return dict

    def with_virtual_hardware(self):
        self.turn('image_metadata_prefilter')
        for name in self.some(1):
            driver = self.computes[name].driver
            driver.static_traits['COMPUTE_NET_VIF_MODEL_E1000'] = False
            self.refresh(name)
        image = self.image(hw_vif_model='e1000')
        return lambda: {'imageRef': image}

    def with_volumes(self):
        self.turn('cross_az_attach', False)
        self.zones()
        self.cinder.az = 'near'

        def attach(server):
            # A boot with a volume would bind the guest to the volume's zone.
            volume = {'volumeAttachment': {'volumeId': str(uuid.uuid4())}}
            self.api.post_server_volume(server['id'], volume)

        return lambda: {'then': attach}

    def with_zones(self):
        self.zones()
        return lambda: {'availability_zone': 'near'}

    def zones(self):
        if not self.has_zones:
            self.has_zones, near = True, [SOURCE, *self.some(1)]
            self.aggregate('near', near, zone='near')
            self.aggregate('far', set(HOSTS) - set(near), zone='far')


FEATURES = [name[5:] for name in vars(Features) if name.startswith('with_')]


class Clouds(Features):
    FILTERS = [
        'AggregateImagePropertiesIsolation',
        'IsolatedHostsFilter',
        'PciPassthroughFilter',
        'SimpleCIDRAffinityFilter',
        *workstation.Cloud.FILTERS,
    ]

    def build(self):
        rng = self.rng
        logging.getLogger().setLevel(logging.WARNING)
        self.has_zones, self.later = False, []
        self.extensions = ['Port Bindings Extended']
        aliases = {
            'Port Bindings Extended': 'binding-extended',
            'Port Resource Request Groups': 'port-resource-request-groups',
            'Segment': 'segment',
        }
        self.neutron.list_extensions = lambda *args, **kwargs: {
            'extensions': [
                {'name': name, 'alias': aliases[name]}
                for name in self.extensions
            ]
        }
        features = sorted(rng.sample(FEATURES, 3))
        self.start_hosts(features)
        boots = [getattr(self, f'with_{name}')() for name in features]
        flavor = self.flavor(ram=4096)
        for boot in (*boots, *rng.choices(boots, k=rng.choice([0, 0, 1]))):
            body = boot()
            then = body.pop('then', lambda server: None)
            server = self.must_boot(flavor, host=SOURCE, **body)
            then(server)
            if rng.random() < 0.2:
                self.act(server, 'os-stop')
        for name in self.some():
            self.hold(name, 'MEMORY_MB', rng.choice([20480, 24576, 28672]))
        for change in self.later:
            change()
        return features

    @base.cases(**{str(s): (s,) for s in range(FIRST, FIRST + CLOUDS)})
    def cloud(self, seed):
        self.rng = random.Random(seed)
        features = self.build()
        # Nothing in the APIs hints at isolated_hosts.
        hardware = 'isolated_hosts' in features or self.rng.random() < 0.2
        readers = ['databases', 'hardware' if hardware else 'apis']
        first, second = readers[:: -1 if seed % 2 else 1]
        self.tally = collections.Counter()
        self.drain(first)
        self.lose_a_host(second)
        print('\nCLOUD', seed, json.dumps([features, self.tally]))

    def drain(self, reader):
        plan = self.answer(self.read(reader), 'plan', 'drain', SOURCE)
        self.set_service(SOURCE, status='disabled')
        self.carry_out(plan, reader)
        self.set_service(SOURCE, status='enabled')

    def lose_a_host(self, reader):
        hosts = collections.Counter(s[HOST] for s in self.api.get_servers())
        del hosts[None]
        ((lost, _),) = hosts.most_common(1)
        cloud = self.read(reader)
        answer = self.answer(cloud, 'capacity', '--survive', 'host')
        (loss,) = (each for each in answer['losses'] if each['lost'] == lost)
        self.set_service(lost, forced_down=True)
        # Nothing else has changed, and a read takes a while.
        now = [replace(host, up=host.name != lost) for host in cloud.hosts]
        cloud = replace(cloud, hosts=tuple(now))
        plan = self.answer(cloud, 'plan', 'evacuate', lost)
        self.carry_out(plan, reader)
        if loss['survives']:
            self.tally[f'{reader} survived'] += 1
            self.assertEqual([], plan['unplaced'])
        for guest in plan['unplaced'] if reader == 'databases' else ():
            if STRICTER.isdisjoint([guest['code'], *guest['refusals']]):
                server = self.attempt({'id': guest['server']}, 'evacuate', {})
                self.assertEqual(lost, server[HOST], ('nova placed', guest))

    def read(self, reader):
        cloud = self.from_apis() if reader == 'apis' else self.from_databases()
        self.assertNotIn('ports', [gap.kind for gap in cloud.gaps])
        if reader == 'hardware':
            cloud = snapshot_merge.merged(self.from_apis(), cloud)
        return cloud

    def answer(self, cloud, *words):
        file.save(cloud, path := self.folder / 'cloud.yaml')
        with self.options_hidden():
            done = clouds.command(*words, '--snapshot', path, '-f', 'json')
        self.assertIn(done.status, (0, 3), done.err)
        return done.json

    @contextlib.contextmanager
    def options_hidden(self):
        """The command shares nova's process, but must not see its options."""
        values = {name: CONF[group][name] for name, group in OPTIONS.items()}
        for name, group in OPTIONS.items():
            CONF.clear_override(name, group)
        yield
        for name, value in values.items():
            self.turn(name, value)

    def forget(self, server, source):
        # The fake libvirt keeps a domain on the host that it has left.
        name = server['OS-EXT-SRV-ATTR:instance_name']
        source.driver._host.get_connection()._vms.pop(name, None)
        # So does the scheduler until this periodic task, which apply awaits.
        source._sync_scheduler_instance_info(context.get_admin_context())

    def carry_out(self, plan, reader):
        for move in plan['moves']:
            server, to = {'id': move['server']}, {'host': move['destination']}
            if move['kind'] == 'live':
                body = {**to, 'block_migration': 'auto'}
                server = self.attempt(server, 'os-migrateLive', body)
                self.assertEqual(move['destination'], server[HOST], move)
                self._wait_for_migration_status(server, ['completed'])
            elif move['kind'] == 'cold':
                server = self.attempt(server, 'migrate', to)
                self.assertEqual('VERIFY_RESIZE', server['status'], move)
                server = self.act(server, 'confirmResize')
            else:
                server = self.attempt(server, 'evacuate', to)
            self.assertEqual(move['destination'], server[HOST], (reader, move))
            self.assertNotEqual('ERROR', server['status'], (reader, move))
            self.tally[f'{reader} moved'] += 1
            self.forget(server, self.computes[move['source']].manager)
        for guest in plan['unplaced']:
            judged = 'not-judged' not in (guest['code'], *guest['refusals'])
            self.tally[f'{reader} {"left" if judged else "not judged"}'] += 1
