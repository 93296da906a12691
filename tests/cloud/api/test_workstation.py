"""Regions, cells, shares and ``--hardware``, against one real nova."""

import functools

from nova.tests.fixtures import libvirt as fakelibvirt
import pytest
import yaml

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.api import session
from nova_sched_ext.evaluator import snapshot_merge
from tests import workstation
from tests.functional.base import EMULATOR
from tests.functional.base import ISOLATE
from tests.functional.base import PINNED


class Regions(workstation.Cloud):
    REGIONS = ('first', 'second')

    def test_precedence(self):
        entries = {
            'listed': {**self.entry('admin'), 'regions': list(self.REGIONS)},
            'named': {**self.entry('admin'), 'region_name': 'second'},
            'bare': self.entry('admin'),
        }
        self.clouds_yaml.write_text(yaml.safe_dump({'clouds': entries}))
        self.set_variable('OS_REGION_NAME', None)
        self.assertEqual(
            ['first', 'second', 'first'],
            [session.Session(name).region for name in entries],
        )
        tag = functools.partial(self.command, 'tag', '--apply', cloud='listed')
        # Only the second region has services.
        self.assertEqual(1, tag().status)
        self.set_variable('OS_REGION_NAME', 'second')
        self.assertEqual(0, tag().status)
        self.set_variable('OS_REGION_NAME', 'first')
        done = tag('--os-region-name', 'second')
        self.assertEqual(0, done.status)
        self.assertIn('Working on cloud listed, region second.', done.err)
        refused = tag('--os-region-name', 'third')
        self.assertEqual(1, refused.status)
        self.assertIn('first,second', refused.err)


class Cells(workstation.Cloud):
    NUMBER_OF_CELLS = 2

    def test_hosts_are_grouped_as_in_the_databases(self):
        for name, cell in ('a', 1), ('b', 2), ('c', 1), ('d', 2):
            self.host_conf[name] = {}
            self.start_compute(
                name,
                cell_name=f'cell{cell}',
                connection=fakelibvirt.Connection(
                    'qemu:///system',
                    host_info=fakelibvirt.HostInfo(),
                    hostname=name,
                ),
            )
        self.flags(group='api', max_limit=1)
        self.assertEqual(
            {'a': 'cell1', 'b': 'cell2', 'c': 'cell1', 'd': 'cell2'},
            {host.name: host.cell for host in self.from_apis().hosts},
        )


@pytest.mark.core
class Shares(workstation.Cloud):
    def test_a_refusal_to_list_them_leaves_only_that_guest_unknown(self):
        # This is the default of nova 31 and 32, which nova's fixture replaces.
        rule = 'role:reader and project_id:%(project_id)s'
        self.policy.set_rules(
            {'os_compute_api:os-server-shares:index': rule}, overwrite=False
        )
        self.modern_host('a')
        plain = self.must_boot(self.flavor())
        paged = self.must_boot(self.flavor({'hw:mem_page_size': 'small'}))
        self.assertEqual(
            {plain['id']: False, paged['id']: None},
            {
                guest.uuid: guest.has_shares
                for guest in self.from_apis().guests
            },
        )


class Attachments(workstation.Cloud):
    def test_neutron_and_cinder_are_read(self):
        self.modern_host('a')
        volume = self.cinder.IMAGE_BACKED_VOL
        self.bootable[volume] = {'hw_vif_model': 'virtio', 'image_name': 'x'}
        root = {
            'uuid': volume,
            'source_type': 'volume',
            'destination_type': 'volume',
            'boot_index': 0,
        }
        self.must_boot(
            self.flavor(),
            imageRef='',
            block_device_mapping_v2=[root],
            networks=[{'port': self.neutron.port_1['id']}],
        )
        shown = self.from_apis()
        self.assertEqual((), shown.gaps[2:])
        (guest,) = shown.guests
        self.assertEqual({'hw_vif_model': 'virtio'}, guest.image_properties)
        self.assertEqual((model.Port(),), guest.ports)


class Hardware(workstation.Cloud):
    # The plugin would keep an isolating guest off the host with SMT.
    FILTERS = ['NUMATopologyFilter']

    def test_cells_are_used_as_the_computes_say(self):
        self.host('legacy', cores=4, threads=2)
        self.host('modern', cpu_dedicated_set='0-7')
        self.aggregate('old', ['legacy'], zone='old')
        self.aggregate('new', ['modern'], zone='new')

        def boot(specs, zone, vcpus=1):
            flavor = self.flavor(specs, vcpus)
            return self.must_boot(flavor, availability_zone=zone)

        gone = boot(PINNED, 'new', 2)
        boot(EMULATOR, 'old')
        boot(EMULATOR, 'new')
        earlier = self.from_databases()
        path = self.folder / 'earlier.yaml'
        file.save(earlier, path)
        self._delete_server(gone)
        boot(ISOLATE, 'old')
        sharing = boot({**PINNED, 'hw:mem_page_size': 'small'}, 'new')
        workstation.attach_share(sharing['id'])
        boot(PINNED, 'new', 2)

        stored = self.from_databases()
        merged = snapshot_merge.merged(self.from_apis(), earlier)
        self.assertEqual(['hardware'], [gap.kind for gap in merged.gaps])
        self.assertEqual(
            [host.numa_cells for host in stored.hosts],
            [host.numa_cells for host in merged.hosts],
        )
        for cloud in stored, merged:
            self.assertEqual(
                [sharing['id']], [g.uuid for g in cloud.guests if g.has_shares]
            )

        self.host('added', cpu_dedicated_set='0-7')
        saved = self.folder / 'now.yaml'
        done = self.command('snapshot', saved, '--hardware', path)
        self.assertIn('not judged: added (new).', done.err)
        self.assertEqual(
            merged.hosts,
            file.load(saved).hosts[1:],
        )
        again = self.command('snapshot', saved, '--hardware', saved)
        self.assertEqual(1, again.status)
        self.assertIn('itself read through the APIs', again.err)
