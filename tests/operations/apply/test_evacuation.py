"""``apply`` of a plan that evacuates a host."""

from tests.functional.base import HOST
from tests.functional.base import PINNED
from tests.operations.apply import base

CONSENT = '--fenced', '--lose-disks'


class Evacuating(base.Cloud):
    def save_evacuation(self, *guests, to):
        moves = ((guest, 'a', to, 'evacuate', 1) for guest in guests)
        self.save(*moves, goal='evacuate', disable=['a'])

    def states(self, *guests):
        return [(s[HOST], s['status']) for s in map(self.settle, guests)]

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
