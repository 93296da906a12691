"""What ``apply`` does, and says, when a plan does not simply go through."""

import fixtures
from nova import context
from nova import exception

from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.operations.apply import migration
from tests.functional.base import PINNED
from tests.operations.apply import base


class Obstacles(base.Cloud):
    def test_an_incomplete_drain_is_judged_by_its_host(self):
        self.flags(reclaim_instance_interval=3600)
        for host in 'ab':
            self.modern_host(host)
        guest = self.guest('a')
        self.save(
            complete=False,
            unplaced=[plans.Unplaced(guest, 'vm', 'no-capacity', 'a')],
        )

        def is_named(server):
            _, said = self.apply(status=3)
            self.assertIn('a is not empty: the plan does not move vm', said)
            self.assertIn(server, said)

        is_named(guest)
        self.act({'id': guest}, 'migrate')
        self.assertEqual('b', self.host_of(guest))
        is_named(guest)
        self._confirm_resize({'id': guest})
        self.assertEqual(([], ''), self.apply())

        with self.burst():
            (coming,) = self.submit(self.flavor(), host='a')
            self._wait_for_assert(lambda: self.assertTrue(self._building))
            is_named(coming)
        self.settle(coming)
        self.api.delete_server(coming)
        self._wait_for_state_change({'id': coming}, 'SOFT_DELETED')
        is_named(coming)

    def test_an_incomplete_rebalance_is_done_but_not_complete(self):
        for host in 'ab':
            self.modern_host(host)
        move = self.guest('a'), 'a', 'b', 'live', 1
        self.save(move, goal='rebalance', complete=False)
        outcome = self.command('apply', self.path, '--yes')
        self.assertEqual(0, outcome.status)
        self.assertIn('not reach its goal', outcome.out.splitlines()[-1])
        result = self.command('apply', self.path, '--format=json').json
        self.assertEqual((True, False), (result['done'], result['complete']))

    def test_keep_going(self):
        self.modern_host('a')
        for host in 'bc':
            self.host(host, cpu_shared_set='0-7')
        pinned, stopped = self.guest('a', PINNED), self.guest('a')
        follower, last = self.guest('b'), self.guest('c')
        self.act({'id': stopped}, 'os-stop')
        self.save(
            (pinned, 'a', 'c', 'live', 1),
            (follower, 'b', 'a', 'live', 2),
            (stopped, 'a', 'c', 'cold', 3),
            (last, 'c', 'b', 'live', 3),
        )
        statuses, said = self.apply('--keep-going', status=3, cold=False)
        self.assertEqual(['failed', 'left', 'done', 'left'], statuses)
        self.assertIn('to leave a first', said)
        self.assertIn('to leave b first', said)
        self.assertEqual('SHUTOFF', self.settle(stopped)['status'])
        self.assert_no_leak(pinned, stopped, follower, last)

        # Its owner starts a guest that was stopped when the run began.
        def start(request):
            if request.method == 'PUT':
                self.act({'id': stopped}, 'os-start')

        self.listeners.append(start)
        self.save((stopped, 'c', 'a', 'cold', 1), disable=['c'])
        _, said = self.apply(status=3, cold=False)
        self.assertIn('a cold move would stop it', said)

    def test_a_stale_list_is_waited_out(self):
        self.useFixture(
            fixtures.MockPatchObject(migration, 'RETRY_SECONDS', 0)
        )
        for host in 'abc':
            self.modern_host(host)
        hints = self.group('anti-affinity')
        first, second = (self.guest(host, hints=hints) for host in 'ab')

        # A member that really is there is no reason to wait.
        self.save((first, 'a', 'b', 'live', 1))
        _, said = self.apply(status=3)
        self.assertIn('anti-affinity-full', said)
        self.writes.clear()

        def report_guests():
            self.computes['b'].manager._sync_scheduler_instance_info(
                context.get_admin_context()
            )

        def report_after_a_refusal(request):
            if request.method == 'POST' and len(self.writes) == 3:
                report_guests()

        report_guests()
        self.listeners.append(report_after_a_refusal)
        self.save((second, 'b', 'c', 'live', 1), (first, 'a', 'b', 'live', 2))
        outcome = self.command('apply', self.path, '--yes')
        self.assertEqual(0, outcome.status, outcome.out)
        self.assertIn(f'still counts server {second}', outcome.err)
        self.assert_no_leak(first, second)

    def test_the_destination_says_why_it_refuses(self):
        for host in 'ab':
            self.modern_host(host)
        guest = self.guest('a')

        def refuse(*args, **kwargs):
            raise exception.InvalidCPUInfo(reason='it lacks avx512f')

        self.stub(
            'nova.virt.libvirt.LibvirtDriver.'
            'check_can_live_migrate_destination',
            refuse,
        )
        self.save((guest, 'a', 'b', 'live', 1))
        _, said = self.apply(status=3)
        self.assertIn('it lacks avx512f', said)
