"""``apply`` against nova's real API, conductor, scheduler and computes."""

import io
from unittest import mock

import webob

from nova_sched_ext.operations.apply import migration
from tests import clouds
from tests.functional.base import HOST
from tests.functional.base import PINNED
from tests.operations.apply import base


class Applying(base.Cloud):
    def test_drain(self):
        for host in 'ab':
            self.modern_host(host)
        pinned, plain = self.guest('a', PINNED), self.guest('a')
        moves = (pinned, 'a', 'b', 'live', 1), (plain, 'a', 'b', 'cold', 1)

        def attempt(answer, *options, **how):
            with mock.patch('sys.stdin', io.StringIO(answer)):
                return self.command('apply', self.path, *options, **how)

        def refused(cause, *arguments, status=1, **how):
            outcome = attempt(*arguments, **how)
            self.assertEqual(status, outcome.status)
            self.assertIn(cause, outcome.out + outcome.err)
            self.assertEqual([], self.writes)

        self.save(*moves, disable=['a'], nodes={'a': pinned})
        refused('another cloud', '', '--yes')
        self.save(*moves, disable=['z'])
        refused("no host 'z'", '', '--yes')
        self.save(*moves, disable=['a'])
        refused('administrator', '', '--yes', cloud='demo')
        refused('add --allow-cold', '', '--yes')
        refused('--yes does not ask', '', '--allow-cold')
        refused('Declined', 'n\n', '--allow-cold', status=3)

        outcome = attempt('y\n', '--allow-cold')
        self.assertEqual(0, outcome.status, outcome.out + outcome.err)
        self.assertIn('Done. Moves: 2 done.', outcome.out)
        self.assertIn('a "b" \\ | [red]\\x1b[2J', outcome.out)
        self.assertNotIn('\x1b', outcome.out + outcome.err)
        writes = ['status', 'os-migrateLive', 'migrate', 'confirmResize']
        self.assertEqual(writes, self.writes)
        (service,) = self.api.get_services(binary='nova-compute', host='a')
        self.assertIn('nova-sched-ext', service['disabled_reason'])
        self.assertEqual(['b', 'b'], [*map(self.host_of, (pinned, plain))])
        self.assert_no_leak(pinned, plain)
        # There is nothing to ask about, or to do.
        entry = self.entry('admin')
        self.set_variable('OS_AUTH_TYPE', entry['auth_type'])
        for name, value in entry['auth'].items():
            self.set_variable(f'OS_{name.upper()}', value)
        self.assertEqual(0, clouds.command('apply', self.path).status)
        self.assertEqual(writes, self.writes)

        self.save(disable=['b'])
        _, said = self.apply(status=3)
        self.assertIn('b is not empty', said)

    def test_surprises(self):
        self.modern_host('a')
        self.host('b', cpu_shared_set='0-7')
        pinned, plain = self.guest('a', PINNED), self.guest('a')

        def stops(cause, *move, writes):
            self.writes.clear()
            self.save((*move, 1), (plain, 'a', 'b', 'live', 2))
            statuses, said = self.apply('--parallel=2', status=3)
            self.assertEqual(['failed', 'left'], statuses)
            self.assertIn(cause, said)
            self.assertEqual(writes, self.writes)

        # Nova answers 202, and then its scheduler refuses.
        stayed = 'nova left it on a: No valid host'
        stops(stayed, pinned, 'a', 'b', 'live', writes=['os-migrateLive'])
        stops(stayed, pinned, 'a', 'b', 'cold', writes=['migrate'])
        self.assert_no_leak(pinned, plain)
        self.act({'id': pinned}, 'os-stop')
        stops('409', pinned, 'a', 'b', 'live', writes=['os-migrateLive'])
        self._delete_server({'id': pinned})
        stops('deleted', pinned, 'a', 'b', 'live', writes=[])

        # Its owner's resize is not for us to confirm.
        other = self.guest('a')
        self.resize({'id': other}, self.flavor(vcpus=1))
        self.assertEqual('b', self.host_of(other))
        stops('somebody else', other, 'a', 'b', 'cold', writes=[])
        self._confirm_resize({'id': other})
        self.modern_host('c')
        stops('it is on b, which', other, 'a', 'c', 'live', writes=[])

    def test_parallel_and_time_limit(self):
        for host in 'ab':
            self.modern_host(host)
        guests = [self.guest('a', vcpus=1) for _ in range(4)]
        self.save(
            *(
                (guest, 'a', 'b', 'live', step)
                for guest, step in zip(guests, (1, 1, 1, 2), strict=True)
            )
        )
        gate = self.gate('_do_live_migration')
        statuses, said = self.apply('--parallel=2', '--timeout=1', status=3)
        self.assertEqual(['failed', 'failed', 'left', 'left'], statuses)
        self.assertIn('not done after 1 s: its task state is migrating', said)

        # There is room for all four, but the last is of the next step.
        self.apply('--parallel=4', '--timeout=1', status=3)
        self.assertEqual(3, len(self.writes))

        outage = iter(range(3))

        def restart_the_api(request):
            gate.set()
            asked = len(self.writes) == 4 and request.method == 'GET'
            if asked and next(outage, None) is not None:
                return webob.Response(status=503)

        self.listeners.append(restart_the_api)
        self.assertEqual((['done'] * 4, ''), self.apply())
        self.assertEqual(4, len(self.writes))
        self.assertEqual(['b'] * 4, [*map(self.host_of, guests)])
        self.assert_no_leak(*guests)

    def test_resumes_from_every_state(self):
        """A guest makes way, and comes back to where it began."""
        for host in 'ab':
            self.modern_host(host)
        guest = self.guest('a')
        moves = (guest, 'a', 'b', 'cold', 1), (guest, 'b', 'a', 'live', 2)
        self.save(*moves)

        def held_up(text, *statuses):
            found, said = self.apply('--timeout=1', status=3)
            self.assertEqual(list(statuses), found)
            self.assertIn(text, said)

        finishing = self.gate('_finish_resize_helper')
        self.interrupt_after('migrate')
        self.assertEqual(['moving', 'left'], self.apply(status=130)[0])
        self._wait_for_server_parameter({'id': guest}, {HOST: 'b'})
        held_up('post-migrating', 'failed', 'left')
        finishing.set()
        self.assertEqual('VERIFY_RESIZE', self.settle(guest)['status'])

        confirming = self.gate('_confirm_resize')
        releasing = self.gate('_delete_allocation_after_move')
        self.interrupt_after('confirmResize')
        self.apply(status=130)
        held_up('confirming', 'failed', 'left')
        confirming.set()
        self._wait_for_state_change({'id': guest}, 'ACTIVE')
        with mock.patch.object(migration, 'RELEASE_SECONDS', 0):
            held_up('keeps its allocation on a', 'failed', 'left')
        releasing.set()

        cleaning = self.gate('_clean_instance_console_tokens')
        self.interrupt_after('os-migrateLive')
        self.assertEqual(['done', 'moving'], self.apply(status=130)[0])
        self.assertEqual('a', self.host_of(guest))
        held_up('running', 'done', 'failed')
        cleaning.set()
        for _ in range(2):
            self.assertEqual((['done', 'done'], ''), self.apply())
        self.assertEqual(
            ['migrate', 'confirmResize', 'os-migrateLive'], self.writes
        )
        self.assert_no_leak(guest)

        # A new plan with the same moves has not been carried out.
        self.save(*moves)
        self.interrupt_after('migrate')
        self.assertEqual(['moving', 'left'], self.apply(status=130)[0])
        self.settle(guest)
