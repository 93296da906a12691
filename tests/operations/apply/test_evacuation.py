"""``apply`` of a plan that evacuates a host."""

from unittest import mock

from keystoneauth1 import exceptions as ksa
from nova import context
import requests
import yaml

from tests.functional.base import PINNED
from tests.operations.apply import base

CONSENT = '--fenced', '--lose-disks'


class Evacuating(base.Cloud):
    def save_evacuation(self, *guests, to):
        moves = ((guest, 'a', to, 'evacuate', 1) for guest in guests)
        self.save(*moves, goal='evacuate', disable=['a'])

    def test_guests_keep_their_state(self):
        for host in 'ab':
            self.modern_host(host)
        self.host('c', cpu_shared_set='0-7')
        paused, busy = self.guest('a'), self.guest('a')
        self.act({'id': paused}, 'pause')
        stopped, refused = self.guest('a'), self.guest('a', PINNED)
        for guest in (stopped, refused):
            self.act({'id': guest}, 'os-stop')
        self.save_evacuation(paused, busy, stopped, refused, to='c')

        def changes_nothing(cause, *options):
            outcome = self.command('apply', self.path, '--yes', *options)
            self.assertEqual(1, outcome.status)
            self.assertIn(cause, outcome.err)
            self.assertEqual([], self.writes)

        changes_nothing('nova reports a as up', *CONSENT)
        self.kill('a')
        changes_nothing('power a off, and add --fenced')
        changes_nothing('local disks of 4 server(s)', '--fenced')

        # The dead host never ends this task.
        self.api.post_server_action(busy, {'pause': None})
        statuses, said = self.apply(*CONSENT, status=3, cold=False)
        self.assertEqual(['done', 'done', 'done', 'failed'], statuses)
        self.assertIn('left it in ERROR on a: No valid host', said)

        self.save_evacuation(refused, to='b')
        self.assertEqual((['done'], ''), self.apply(*CONSENT))
        self.assertEqual(
            [('c', 'ACTIVE')] * 2 + [('c', 'SHUTOFF'), ('b', 'SHUTOFF')],
            self.states(paused, busy, stopped, refused),
        )
        self.assertEqual(
            'Evacuated by nova-sched-ext apply',
            self.service('a')['disabled_reason'],
        )

    def test_resumed_and_source_back(self):
        for host in 'ab':
            self.modern_host(host)
        first, second = self.guest('a'), self.guest('a')
        self.kill('a')
        self.save_evacuation(first, second, to='b')

        # Nova has ended the guest's task, but has not recorded its new host.
        gate = self.gate('_update_scheduler_instance_info')
        self.interrupt_after('evacuate')
        self.apply(*CONSENT, status=130)
        self.assertEqual([('a', 'ACTIVE')], self.states(first))
        _, said = self.apply(*CONSENT, '--timeout=1', status=3)
        self.assertIn('its evacuation is pre-migrating', said)

        looks = []

        def come_back(request):
            # The first look is the survey, and the second follows the move.
            looks.append(request.path.endswith(f'/servers/{first}'))
            if sum(looks) == 2:
                self.listeners.remove(come_back)
                self.set_service('a', forced_down=False)
                gate.set()

        self.listeners.append(come_back)
        statuses, said = self.apply(*CONSENT, status=3)
        self.assertEqual(['done', 'left'], statuses)
        self.assertIn('nova reports a as up', said)
        self.assertEqual(['status', 'evacuate'], self.writes)

    def test_a_forced_down_host_that_still_reports(self):
        for host in 'ab':
            self.modern_host(host)
        guest = self.guest('a')
        self.set_service('a', forced_down=True)
        self.save_evacuation(guest, to='b')
        outcome = self.command('apply', self.path, '--yes', *CONSENT)
        self.assertEqual((1, []), (outcome.status, self.writes))
        self.assertIn('its nova-compute still reports', outcome.err)

    def test_an_action_whose_reply_is_lost_is_not_sent_again(self):
        entry = {
            **self.entry('admin'),
            'connect_retries': 3,
            'status_code_retries': 3,
        }
        self.clouds_yaml.write_text(
            yaml.safe_dump({'clouds': {'admin': entry}})
        )
        for host in 'ab':
            self.modern_host(host)
        guest = self.guest('a')
        self.act({'id': guest}, 'suspend')
        self.kill('a')
        self.save_evacuation(guest, to='b')
        real = requests.Session.request

        def lose_the_reply(session, method, url, **how):
            reply = real(session, method, url, **how)
            if 'evacuate' in str(how.get('data')):
                raise requests.ConnectionError('reset by peer')
            return reply

        def interrupt(request):
            if request.method == 'POST' and 'os-stop' in request.json:
                self.listeners.remove(interrupt)
                raise KeyboardInterrupt

        self.listeners.insert(0, interrupt)
        with mock.patch.object(requests.Session, 'request', lose_the_reply):
            self.apply(*CONSENT, status=130)
        # Nova has started the guest, and only its history shows the next run
        # that it was suspended.
        self.assertEqual([('b', 'ACTIVE')], self.states(guest))
        self.assertEqual((['done'], ''), self.apply(*CONSENT))
        self.assertEqual([('b', 'SHUTOFF')], self.states(guest))
        self.assertEqual(
            ['status', 'os-resetState', 'evacuate', 'os-stop'], self.writes
        )
        self.assertIn('b', self.allocations({'id': guest}))

    def test_neutron_fails_as_an_evacuation_starts(self):
        for host in 'ab':
            self.modern_host(host)
        guest, other = self.guest('a'), self.guest('a')
        self.kill('a')
        self.save_evacuation(guest, other, to='b')
        with mock.patch(
            'nova.network.neutron.API.get_requested_resource_for_instance',
            side_effect=ksa.ConnectFailure('neutron is restarting'),
        ):
            outcome = self.command(
                'apply', self.path, '--yes', '--keep-going', *CONSENT
            )
        self.assertEqual(3, outcome.status)
        self.assertIn('and then dropped it', outcome.out)
        self.assertIn('DO NOT START a', outcome.out)
        self.assertEqual(['status', 'evacuate'], self.writes)
        finding = self.findings()['evacuation-unfinished']
        self.assertEqual(guest, finding['subject'])

        self.plan('evacuate', 'a')
        self.assertEqual((['done'] * 2, ''), self.apply(*CONSENT))
        self.assertEqual([('b', 'ACTIVE')] * 2, self.states(guest, other))
        self.assertNotIn('evacuation-unfinished', self.findings())

        # This is the first thing that nova-compute does when it starts.
        source, admin = self.computes['a'].manager, context.get_admin_context()
        with mock.patch.object(source, '_is_instance_storage_shared'):
            source._destroy_evacuated_instances(
                admin, source._get_nodes(admin)
            )
        self.assertEqual([], self.domains('a'))
        self.assertCountEqual([guest, other], self.domains('b'))

    def test_a_guest_whose_image_is_deleted(self):
        for host in 'ab':
            self.modern_host(host)
        guest = self.guest('a')
        survive = 'capacity', '--survive=host'
        self.assertEqual(0, self.command(*survive).status)
        self.glance.delete(None, self.default_image)
        self.assertEqual(3, self.command(*survive).status)
        self.kill('a')
        (left,) = self.plan('evacuate', 'a', status=3)['unplaced']
        self.assertIn('image-deleted', [left['code'], *left['refusals']])

        # The plan may have been made before the image was deleted.
        self.save_evacuation(guest, to='b')
        _, said = self.apply(*CONSENT, status=3)
        self.assertIn('is deleted, so nova cannot rebuild it', said)
        self.assertEqual(['status'], self.writes)
