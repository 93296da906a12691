"""The APIs and the databases of one real nova give the same cloud."""

import dataclasses

from nova import context
from nova import objects
import webob

from nova_sched_ext.cloud import anonymize
from nova_sched_ext.cloud import file
from tests import workstation
from tests.functional.base import HOST
from tests.functional.base import PINNED

replace = dataclasses.replace


def by_uuid(records):
    return {record.uuid: record for record in records}


def as_the_apis_show(guest):
    move = guest.migration
    return replace(
        guest,
        flavor=replace(guest.flavor, flavorid=None),
        cpu=None,
        migration=move
        and replace(
            move,
            source_cells=(),
            dest_cells=(),
            old_flavor=None,
            new_flavor=None,
        ),
    )


class Reading(workstation.Cloud):
    def group(self, name, **fields):
        return self.api.post_server_groups({'name': name, **fields})['id']

    def test_both_readers_agree(self):
        hosts = [self.modern_host(name) for name in 'abc']
        self.aggregate('zone', hosts, zone='z', failure_domain='rack')
        self.hold('c', 'VCPU', 1)
        apart = self.group(
            'apart', policy='anti-affinity', rules={'max_server_per_host': 2}
        )
        self.group('near', policy='soft-affinity')
        self.group('far', policy='soft-anti-affinity')
        small, pinned = self.flavor(), self.flavor(PINNED)
        image = self.image(
            **{'trait:COMPUTE_NODE': 'required', 'os_command_line': 'secret'},
            hw_cpu_policy='dedicated',
            source='secret',
        )
        self.must_boot(small, imageRef=image, hints={'group': apart})
        failed = self.boot(self.flavor(vcpus=500))
        gone = self.must_boot(small, availability_zone='z')
        self.flags(reclaim_instance_interval=3600)
        self.api.delete_server(gone['id'])
        before = self.must_boot(pinned)
        after = self.resize(before, self.flavor(PINNED, vcpus=3))
        self.assertEqual('VERIFY_RESIZE', after['status'])
        cell = self.cell_mappings['cell1']
        cell.disabled = True
        cell.save()

        stored = self.from_databases()
        self.assertEqual((), stored.gaps)
        self.assertEqual({'cell1'}, stored.disabled_cells)
        self.assertRegex(stored.read_at, r'^\d{4}-\d\d-\d\dT[\d:]{8}Z$')
        guests = by_uuid(stored.guests)
        self.assertEqual('soft-delete', guests[gone['id']].vm_state)
        self.assertIn('No valid host', guests[failed['id']].fault.message)
        move = guests[after['id']].migration
        self.assertEqual(
            (2, 3), (move.old_flavor.vcpus, move.new_flavor.vcpus)
        )
        for cells, host, count in (
            (move.source_cells, before[HOST], 2),
            (move.dest_cells, after[HOST], 3),
        ):
            pins = set(cells[0].pinning.values())
            self.assertEqual(count, len(pins))
            self.assertLessEqual(pins, self.pinned_cpus(host))
        self.assertEqual(1, len(stored.other_allocations))
        self.assert_anonymous(stored, before['tenant_id'], failed)

        self.flags(group='api', max_limit=2)
        shown = self.from_apis()
        self.assertEqual(
            ['host-topology', 'options'], [gap.kind for gap in shown.gaps]
        )
        for part in ('providers', 'aggregates', 'groups'):
            self.assertEqual(
                by_uuid(getattr(stored, part)), by_uuid(getattr(shown, part))
            )
        self.assertCountEqual(stored.flavors, shown.flavors)
        self.assertEqual(stored.other_allocations, shown.other_allocations)
        self.assertEqual(
            tuple(map(as_the_apis_show, stored.guests)), shown.guests
        )
        unshown = {
            'numa_cells': (),
            'service_version': None,
            'supported_instances': (),
            'io_workload': 0,
            'metrics': None,
        }
        self.assertEqual(
            [replace(host, **unshown) for host in stored.hosts],
            [replace(host, **unshown) for host in shown.hosts],
        )

        # Nova leaves this host out of its page, and then gives no next link.
        objects.HostMapping.get_by_host(
            context.get_admin_context(), 'a'
        ).destroy()
        self.glance.delete(None, image)
        shown = self.from_apis()
        self.assertEqual(['b', 'c'], [host.name for host in shown.hosts])
        self.assertIn('of 1 server(s)', shown.gaps[-1].cause)

    def assert_anonymous(self, cloud, project, failed):
        path = self.folder / 'anonymous.yaml'
        file.save(anonymize.anonymize(cloud), path)
        for private in (project, 'cell1', *(f.name for f in cloud.flavors)):
            self.assertNotIn(private, path.read_text())
        saved = file.load(path)
        self.assertEqual({h.cell for h in saved.hosts}, saved.disabled_cells)
        guest = by_uuid(saved.guests)[failed['id']]
        self.assertEqual('[flavor-fits-no-host]', guest.fault.message)
        self.assertEqual(guest.project_id, saved.groups[0].project_id)

    def test_commands(self):
        root = self.compute_rp_uuids[self.modern_host('a')]
        self.must_boot(self.flavor(PINNED))
        gpu = self.placement.post(
            '/resource_providers',
            {'name': 'a_pci_0000_84_00_0', 'parent_provider_uuid': root},
            version='1.20',
        ).body['uuid']
        self._set_inventory(gpu, {'resource_class': 'VGPU', 'total': 4})

        tagged = self.command('tag', '--apply')
        self.assertEqual(0, tagged.status, tagged.err)
        self.assertEqual(['OWNER_NOVA'], self._get_provider_traits(gpu))

        path = self.folder / 'cloud.yaml'
        saved = self.command('snapshot', path)
        self.assertIn('Saved 1 hosts, 2 providers, 1 guests', saved.out)
        self.assertIn('nova.conf', saved.err)
        (guest,) = file.load(path).guests
        self.assertEqual(
            self.pinned_cpus('a'), set(guest.numa_cells[0].pinning.values())
        )

        def refused(cause, *options, **how):
            outcome = self.command('snapshot', path, *options, **how)
            self.assertEqual((1, ''), (outcome.status, outcome.out))
            self.assertIn(cause, outcome.err)
            self.assertNotIn(workstation.PASSWORD, outcome.err)

        refused(
            'nova refuses a login that is scoped to the system', cloud='demo'
        )
        refused('nowhere was not found', cloud='nowhere')
        refused('no nova.conf is read', '--config-file', path)

        def cell_down(request):
            if request.path.endswith('/os-services'):
                lost = {'host': 'b', 'status': 'UNKNOWN'}
                return webob.Response(json={'services': [lost]})

        self.listeners.append(cell_down)
        refused('Cell of b cannot be read')

        def goes_down_later(request):
            if request.path.endswith('/servers/detail'):
                self.listeners[:] = [cell_down]

        self.listeners[:] = [goes_down_later]
        refused('Cell of b cannot be read')
        self.listeners[:] = [lambda request: webob.Response(status=503)]
        refused('The compute API')
        text = self.clouds_yaml.read_text()
        self.clouds_yaml.write_text(text.replace('hunter2', 'hunter2x'))
        refused('401')
        self.clouds_yaml.write_text(text.replace('hunter2', 'hunter2: x'))
        refused(f'{self.clouds_yaml}", line 5')
