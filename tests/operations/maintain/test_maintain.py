"""``maintain`` against nova's real API, conductor, scheduler and computes."""

import contextlib
from unittest import mock

from nova import exception

from nova_sched_ext.cloud import disabling
from nova_sched_ext.operations.maintain import waiting
from tests.operations.maintain import base


class Maintaining(base.Cloud):
    def test_stops_and_goes_on(self):
        for host in 'abc':
            self.modern_host(host)
        guests = [self.guest('a'), self.guest('b'), self.guest('b')]
        self.act({'id': guests[0]}, 'os-stop')
        self.set_service('c', status='disabled', disabled_reason='bad fan')

        # The run ends before it has confirmed the stopped guest's cold move.
        self.interrupt_after('migrate')
        self.assertEqual(['c'], self.maintain('--all', status=130)['done'])

        (self.folder / 'fail-a').touch()
        result = self.maintain('--all', '--batch=2', status=3)
        self.assertIn('exited with status 1', result['problems'][0])
        self.assertEqual((['a'], 'ca'), (result['held'], self.ran))
        reason, owner = disabling.split(self.reasons()[0])
        self.assertEqual((disabling.MAINTAINED, True), (reason, bool(owner)))
        self.assertEqual([None, 'bad fan'], self.reasons()[1:])

        (self.folder / 'fail-a').unlink()
        self.set_service('a', forced_down=True)
        result = self.maintain('--all', '--timeout=1', status=3)
        self.assertIn('did not come back within 1 s', result['problems'][0])
        self.assertEqual((['a'], 'caa'), (result['held'], self.ran))

        self.set_service('a', forced_down=False)
        for _ in range(2):
            self.assertTrue(self.maintain('--all')['complete'])
            self.assertEqual('caab', self.ran)
        self.assertEqual([None, None, 'bad fan'], self.reasons())
        self.assertEqual(
            ['SHUTOFF', 'ACTIVE', 'ACTIVE'],
            [self.settle(guest)['status'] for guest in guests],
        )
        self.assert_no_leak(*guests)

    def test_a_late_guest_and_a_refused_move(self):
        for host in 'abc':
            self.modern_host(host)
        guests = [self.guest('b')]

        def boot_before_a_is_disabled(request):
            if request.method == 'PUT':
                self.listeners.remove(boot_before_a_is_disabled)
                guests.append(self.guest('a'))

        self.listeners.append(boot_before_a_is_disabled)
        (batch,) = self.maintain('a')['batches']
        self.assertEqual(['a'], batch['hosts'])
        self.assertEqual([guests[1]], [m['server'] for m in batch['moves']])

        with mock.patch(
            'nova.virt.libvirt.LibvirtDriver.'
            'check_can_live_migrate_destination',
            side_effect=exception.InvalidCPUInfo(reason='it lacks avx512f'),
        ):
            (skip,) = self.maintain('b', status=3)['skipped']
        self.assertIn(guests[0], [left['server'] for left in skip['unplaced']])
        self.assertIn('it lacks avx512f', skip['advice'][0])
        self.assertEqual(('a', [None] * 3), (self.ran, self.reasons()))
        self.assert_no_leak(*guests)


def test_a_service_that_is_up_must_report_again():
    def returns(*looks):
        """Each look is a state, and the time of the last report."""
        nova = mock.Mock()
        nova.uptime.return_value = None
        nova.services.side_effect = [
            {'a': {'state': state, 'updated_at': at}} for state, at in looks
        ] + [TimeoutError]
        with (
            mock.patch.object(waiting, 'POLL_SECONDS', 0),
            contextlib.suppress(TimeoutError),
        ):
            return dict(waiting.for_return(nova, {'a': ''}, 60)) == {'a': None}
        return False

    assert not returns(('up', 1), ('up', 1), ('down', 1))
    assert returns(('up', 1), ('up', 2))
    assert returns(('down', 1), ('up', 2))
