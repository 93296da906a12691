"""``maintain`` leaves no host in the wrong state when others interfere."""

import io
import time
from unittest import mock

from keystoneauth1 import exceptions as ksa
import webob

from nova_sched_ext.cloud import disabling
from nova_sched_ext.operations.maintain import run
from nova_sched_ext.operations.maintain import window
from tests.operations.maintain import base

MASAKARI = 'Masakari detected host failed.'


class Faults(base.Cloud):
    def setUp(self):
        super().setUp()
        for host in 'ab':
            self.modern_host(host)

    def problem(self, *options, **how):
        return ' '.join(self.maintain(*options, status=3, **how)['problems'])

    def test_consent_and_a_finished_state_file(self):
        for answer, status in (('n\n', 3), ('', 1)):
            with mock.patch('sys.stdin', io.StringIO(answer)):
                outcome = self.command('maintain', 'a', '--run', self.program)
            self.assertEqual(status, outcome.status)
            self.assertEqual(('', []), (self.ran, self.writes))
        self.maintain('a')
        outcome = self.command(
            *('maintain', 'a', '--yes', '--run=true'),
            *('--state', self.folder / 'state.json'),
        )
        self.assertEqual(1, outcome.status)
        self.assertIn('would run for no host', outcome.err)

    def test_the_first_error_stops_every_run_until_it_is_mended(self):
        guests = [self.guest('a') for _ in range(3)]
        with mock.patch(
            'nova.network.neutron.API.get_requested_resource_for_instance',
            side_effect=ksa.ConnectFailure('neutron is restarting'),
        ):
            self.assertIn('it is in ERROR on a', self.problem('a'))
        advice = self.problem('a')
        self.assertEqual(1, self.writes.count('os-migrateLive'))
        self.assertEqual(1, self.states(*guests).count(('a', 'ERROR')))
        self.follow(advice)

        # A read that fails once ends nothing, whichever read it is.
        failed = set()

        def fail_once(request):
            kind = tuple(p for p in request.path.split('/') if len(p) < 36)
            if request.method == 'GET' and kind[3:] and kind not in failed:
                failed.add(kind)
                return webob.Response(status=503)

        self.listeners.append(fail_once)
        self.maintain('a')
        self.assertEqual([('b', 'ACTIVE')] * 3, self.states(*guests))

    def test_a_host_has_one_owner(self):
        held = disabling.held(disabling.MAINTAINED, 'elsewhere/1')
        self.set_service('a', status='disabled', disabled_reason=held)
        (skip,) = self.maintain('a', status=3)['skipped']
        self.assertEqual(('', []), (self.ran, self.writes))
        self.follow(*skip['advice'])
        self.maintain('a')
        self.assertEqual(('a', [None, None]), (self.ran, self.reasons()))

        # Another run found b free at the same moment, and wrote last.
        def overtake(request):
            if request.method == 'PUT':
                reply = request.get_response(self.api_fixture.app())
                self.set_service('b', status='disabled', disabled_reason=held)
                return reply

        self.listeners.append(overtake)
        self.assertIn('elsewhere/1 has taken b over', self.problem('b'))
        self.assertEqual(('a', [None, held]), (self.ran, self.reasons()))

    def fail_under_another_state_file(self):
        (self.folder / 'fail-a').touch()
        self.assertIn('status 1', self.problem('a', state='other.json'))

    def test_an_old_success_does_not_outweigh_a_later_failure(self):
        self.broken.add('a')
        self.assertIn('its libvirtd', self.problem('a', '--timeout=1'))
        self.broken.clear()
        self.fail_under_another_state_file()
        advice = self.problem('a')
        self.assertEqual('disabled', self.service('a')['status'])

        # Even once it is released, the host needs a program that succeeds.
        self.follow(advice)
        (self.folder / 'fail-a').unlink()
        self.maintain('a')
        self.assertEqual(('aaa', [None, None]), (self.ran, self.reasons()))

    def test_an_interrupted_run_does_not_return_a_host_that_failed_since(self):
        self.guest('a')
        self.interrupt_after('os-migrateLive')
        self.maintain('a', status=130)
        self.fail_under_another_state_file()
        # It has no time for the host, and would put it back in service.
        self.maintain('a', '--window-minutes=1', '--host-minutes=1', status=3)
        self.assertEqual('disabled', self.service('a')['status'])

    def test_somebody_changes_the_host_during_the_program(self):
        def change(**body):
            self.during_program = lambda hosts: self.set_service(
                *hosts, **body
            )

        change(status='enabled')
        self.assertIn('Somebody enabled a', self.problem('--all'))
        self.assertEqual([disabling.MAINTAINED, None], self.reasons())

        change(status='disabled', disabled_reason=MASAKARI)
        for _ in range(2):
            self.assertIn(MASAKARI, advice := self.problem('--all'))
            self.assertEqual([None, MASAKARI], self.reasons())
        self.follow(advice)
        self.maintain('--all')
        self.assertEqual(('ab', [None, None]), (self.ran, self.reasons()))

    def test_a_host_is_disabled_just_after_its_turn(self):
        def disable_it_again(request):
            if request.method == 'PUT' and request.json['status'] == 'enabled':
                reply = request.get_response(self.api_fixture.app())
                self.set_service(
                    'a', status='disabled', disabled_reason=MASAKARI
                )
                return reply

        self.listeners.append(disable_it_again)
        self.assertIn(MASAKARI, self.problem('a'))

    def test_a_dead_libvirtd(self):
        # Nova would enable this host in the middle of its program.
        self.set_service('a', status='disabled', disabled_reason='AUTO: lost')
        seen = []
        self.during_program = lambda hosts: seen.extend(self.reasons())
        self.broken.add('a')
        self.assertIn('its libvirtd', self.problem('a', 'b', '--timeout=1'))
        self.assertEqual(disabling.MAINTAINED, disabling.split(seen[0])[0])
        self.assertEqual([disabling.MAINTAINED, None], self.reasons())
        self.assertEqual('a', self.ran)

    def test_a_guest_that_was_deleted_while_its_host_was_down(self):
        self.flags(reclaim_instance_interval=3600)
        guest = self.guest('a')
        self.set_service('a', forced_down=True)
        self.api.delete_server(guest)
        self.set_service('a', forced_down=False)
        self.assertEqual(['a'], self.maintain('a')['done'])

    def test_a_run_learns_its_speed_and_ends_within_its_window(self):
        self.guest('b')
        # Each program takes 25 minutes, and not the one that was given.
        skipped = []
        clock = mock.Mock(monotonic=lambda: time.monotonic() + sum(skipped))
        for module in (run, window):
            self.patch(module, time=clock)
        self.during_program = lambda hosts: skipped.append(25 * 60)
        options = '--all', '--window-minutes=40', '--host-minutes=1'
        result = self.maintain(*options, status=3)
        self.assertTrue(result['out_of_time'])
        self.assertEqual((['a'], ['b']), (result['done'], result['left']))
        self.assertEqual([None, None], self.reasons())
        (batch,) = self.maintain(*options, '--dry-run')['batches']
        self.assertGreater(batch['seconds'], 25 * 60)
        skipped.clear()
        self.maintain(*options)
        self.assertEqual(('ab', [None, None]), (self.ran, self.reasons()))
