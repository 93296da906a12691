"""``apply`` harms no further guest when the cloud fails around it."""

from unittest import mock

from keystoneauth1 import exceptions as ksa
from nova import context
from nova import exception
from nova import objects
from nova.tests.fixtures import libvirt as fakelibvirt
from placement.objects import allocation
import pytest
import webob

from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import run
from nova_sched_ext.scheduler import releases
from tests.operations.apply import base

AUTO = 'AUTO: Connection to libvirt lost'


class Faults(base.Cloud):
    def setUp(self):
        super().setUp()
        for host in 'ab':
            self.modern_host(host)

    def save_drain(self, count):
        guests = [self.guest('a', vcpus=1) for _ in range(count)]
        self.save(*((g, 'a', 'b', 'live', 1) for g in guests), disable=['a'])
        return guests

    def test_no_move_begins_during_an_outage(self):
        self.patch(nova_api, PATIENCE=0)
        guests = self.save_drain(2)

        def refused(cause):
            statuses, said = self.apply('--keep-going', status=3)
            self.assertEqual(['left'] * 2, statuses)
            self.assertIn(cause, said)
            self.assertNotIn('os-migrateLive', self.writes)

        with mock.patch.object(
            allocation, 'get_all_by_consumer_id', side_effect=OSError
        ):
            refused('Placement does not answer')
        with mock.patch(
            'nova.network.neutron.API.list_ports',
            side_effect=ksa.ConnectFailure('neutron is restarting'),
        ):
            refused('check Neutron')
        self.set_service('b', forced_down=True)
        refused('nova-compute on b is down')
        self.set_service('b', forced_down=False)
        self.set_service('a', status='disabled', disabled_reason=AUTO)
        refused('Start its libvirtd')
        self.assertIn('host-auto-disabled', self.findings())
        plan = self.plan('drain', 'a', status=3)
        self.assertEqual([], plan['moves'])
        self.assertEqual([('a', 'ACTIVE')] * 2, self.states(*guests))

    def test_a_service_that_only_nova_cannot_reach(self):
        guests = self.save_drain(2)
        with mock.patch(
            'nova.virt.libvirt.LibvirtDriver.'
            'check_can_live_migrate_destination',
            side_effect=exception.HypervisorUnavailable,
        ):
            statuses, said = self.apply('--keep-going', status=3)
        self.assertEqual(['failed', 'left'], statuses)
        self.assertIn('Nova could not reach a service', said)
        self.assertEqual([('a', 'ACTIVE')] * 2, self.states(*guests))

    def test_a_refused_move_that_leaks_its_allocation(self):
        self.patch(migration, RELEASE_SECONDS=0)
        self.save_drain(2)
        tasks = 'nova.conductor.tasks'
        with (
            mock.patch(f'{tasks}.migrate.revert_allocation_for_migration'),
            mock.patch(
                f'{tasks}.live_migrate.LiveMigrationTask._find_destination',
                side_effect=exception.NoValidHost(reason=''),
            ),
        ):
            statuses, said = self.apply('--keep-going', status=3)
        self.assertEqual(['failed', 'left'], statuses)
        self.assertIn('is error, but keeps its allocation on a', said)

    def test_the_first_error_stops_the_run_and_the_advice_cures_it(self):
        guests = self.save_drain(3)
        aborted = []

        def abort(domain, *args, **kwargs):
            aborted.append(domain)
            domain.fail_job()
            raise fakelibvirt.libvirtError('the destination has died')

        with mock.patch.object(fakelibvirt.Domain, 'migrateToURI3', abort):
            statuses, said = self.apply('--keep-going', status=3)
        if releases.installed().startswith('31.'):
            # This release rolls the move back and leaves the guest ACTIVE,
            # so there is no error to stop at.
            self.assertEqual(['failed'] * 3, statuses)
            self.assertEqual([('a', 'ACTIVE')] * 3, self.states(*guests))
            return
        self.assertEqual(['failed', 'left', 'left'], statuses)
        self.assertIn('it is in ERROR on a', said)
        self.assertCountEqual(guests, self.domains('a'))

        # Until the guest is mended, every run says what it needs.
        statuses, said = self.apply(status=3)
        self.assertEqual(['failed', 'left', 'left'], statuses)
        self.assertIn('it needs no reboot', said)
        (command,) = self.findings()['guest-runs-in-error']['facts'][
            'commands'
        ]
        self.assertIn(command, said)
        self.follow(command)
        # Unlike libvirt, nova's fake never forgets a job.
        aborted[0]._job_type = fakelibvirt.VIR_DOMAIN_JOB_NONE
        self.assertEqual((['done'] * 3, ''), self.apply())
        self.assertEqual([('b', 'ACTIVE')] * 3, self.states(*guests))

    def test_a_guest_fails_on_its_destination(self):
        first, _ = self.save_drain(2)

        def fail_once_it_has_arrived(request):
            admin = context.get_admin_context()
            guest = objects.Instance.get_by_uuid(admin, first)
            if (guest.host, guest.task_state) == ('b', None):
                self.listeners.remove(fail_once_it_has_arrived)
                guest.vm_state, guest.power_state = 'error', 0
                guest.save()

        self.listeners.append(fail_once_it_has_arrived)
        for options in (['--keep-going'], []):
            statuses, said = self.apply(*options, status=3)
            self.assertEqual(['failed', 'left'], statuses)
            self.assertIn('it is in ERROR on b', said)
        self.follow(said)
        self.assertEqual((['done'] * 2, ''), self.apply())

    def test_a_request_that_nova_never_got_is_not_repeated(self):
        self.patch(migration, LOST_SECONDS=0)
        self.save_drain(2)
        self.listeners.append(
            lambda request: (
                webob.Response(status=503)
                if request.method == 'POST'
                else None
            )
        )
        statuses, said = self.apply('--keep-going', '--parallel=2', status=3)
        self.assertEqual(['failed', 'left'], statuses)
        self.assertIn('the request was not repeated', said)
        self.assertEqual(['status', 'os-migrateLive'], self.writes)

    def test_somebody_changes_the_host(self):
        self.save_drain(2)
        held = disabling.held(disabling.MAINTAINED, 'elsewhere/1')
        self.set_service('a', status='disabled', disabled_reason=held)
        _, said = self.apply(status=3)
        self.assertIn('held by the "maintain" run elsewhere/1', said)
        self.assertEqual([], self.writes)
        self.follow(said)

        def enable(request):
            if request.method == 'POST':
                self.set_service('a', status='enabled')

        # The second run finds the host enabled only after its last move.
        self.listeners.append(enable)
        for expected in (['done', 'left'], ['done', 'done']):
            statuses, said = self.apply(status=3)
            self.assertEqual(expected, statuses)
            self.assertIn('Somebody enabled a', said)

    def test_a_dry_run_changes_nothing(self):
        first, _ = self.save_drain(2)

        def dry_run(status):
            outcome = self.command('apply', self.path, '--dry-run')
            self.assertEqual((status, []), (outcome.status, self.writes))
            return outcome.out

        self.assertIn('It would first disable a', dry_run(0))
        self.act({'id': first}, 'os-stop')
        self.assertIn('a guest that is stopped', dry_run(3))
        self.set_service('b', status='disabled')
        self.assertIn('b is disabled', dry_run(3))

    def test_a_slow_move_shows_its_progress(self):
        self.patch(migration, NOTICE_SECONDS=0)
        (guest,) = self.save_drain(1)
        gate = self.gate('_post_live_migration')

        def copy_a_quarter(request):
            if not request.path.endswith(f'/servers/{guest}/migrations'):
                return None
            admin = context.get_admin_context()
            (record,) = objects.MigrationList.get_by_filters(admin, {})
            if record.status != 'running':
                return None
            record.memory_total, record.memory_remaining = 400, 300
            record.save()
            reply = request.get_response(self.api_fixture.app())
            gate.set()
            return reply

        self.listeners.append(copy_a_quarter)
        outcome = self.command('apply', self.path, '--yes')
        self.assertEqual(0, outcome.status, outcome.out)
        self.assertIn('live: moving: 25% copied, after', outcome.err)


class VTPM(base.Cloud):
    def setUp(self):
        self.flags(swtpm_enabled=True, group='libvirt')
        # In nova's own stand-in for Barbican, only its owner reads a secret.
        self.flags(
            backend='nova.tests.functional.libvirt.test_vtpm.FakeKeyManager',
            group='key_manager',
        )
        super().setUp()
        # Nova's fake libvirt is given a TPM in a different way from one
        # release to the next, so this sets what the driver reads from it.
        self.stub('nova.virt.libvirt.host.Host.tpm_models', ['tpm-tis'])
        self.stub('nova.virt.libvirt.host.Host.tpm_versions', ['2.0'])
        self.stub(
            'nova.virt.libvirt.driver.LibvirtDriver._check_vtpm_support',
            lambda driver: None,
        )

    def test_no_cold_move_is_planned_or_made(self):
        for host in 'ab':
            self.modern_host(host)
        guest = self.guest('a', {'hw:tpm_version': '2.0'})
        self.act({'id': guest}, 'os-stop')
        (left,) = self.plan('drain', 'a', '--allow-cold', status=3)['unplaced']
        self.assertEqual('vtpm', left['code'])

        # Earlier releases planned such moves.
        self.save((guest, 'a', 'b', 'cold', 1))
        _, said = self.apply(status=3)
        self.assertIn("only its owner can read its vTPM's secret", said)
        self.assertEqual([], self.writes)


@pytest.mark.parametrize('gib', [1, 4, 5, 512])
def test_by_default_a_move_has_longer_than_nova_gives_it(gib):
    move = plans.Move(
        '', '', 'a', 'b', 'live', memory_mb=1024 * gib, disk_gb=1
    )
    settings = run.Settings(1, None, allow_cold=False, keep_going=False)
    assert settings.timeout_of(move) > 800 * (gib + 1)
