"""Report mode changes nothing, and says what ``enforce`` would change."""

import nova.conf
from nova.scheduler import manager

from nova_sched_ext.cmd.logs import reading
from nova_sched_ext.scheduler import log_lines
from tests.scheduler import base
from tests.scheduler.base import ISOLATE
from tests.scheduler.base import PINNED

CONFLICT = 'pinned-floating-conflict'


class ReportMode(base.Scheduler):
    OPTIONS = {'mode': 'report'}

    def observe(self):
        """Queries, host order, claims and faults of a range of requests."""
        seen = []
        for ask in (
            {},
            {'specs': ISOLATE},
            {'specs': {'resources:VGPU': '1'}},
            {'group': self.group(), 'hints': {'max_per_failure_domain': 'x'}},
        ):
            self.calls.clear()
            guests = self.boot_many(2, **ask)
            seen.append([c for c in self.calls if 'candidates' in c])
            for guest in guests:
                seen += [guest.host, guest.alternates, self.held(guest)]
                self.release(guest)
        return [*seen, self.refused(vcpus=999)]

    def test_same_queries_order_and_faults_as_stock_nova(self):
        self.flags(group='scheduler', max_attempts=9)
        self.host('old', 8, legacy=True, threads=2, hypervisor_version=9900000)
        self.host('new', 16, 8)
        self.host('big', 64, 8, free_ram_mb=99999)
        self.provider('gpu', {'VGPU': 2}, ['OWNER_CYBORG'], 'new')
        self.aggregate('tight', ['big'], cpu_allocation_ratio='0.01')
        with_plugin = self.observe()
        lines = self.logged('Report mode')

        for name in ('available_filters', 'enabled_filters', 'weight_classes'):
            nova.conf.CONF.clear_override(name, 'filter_scheduler')
        self.manager = manager.SchedulerManager()
        self.assertEqual(self.observe(), with_plugin)
        self.assertEqual(lines, self.logged('Report mode'))

    def differences(self):
        lines = map(reading.read, self.logged('Report mode:'))
        found = [line.differences[0] for line in lines]
        return [(d.outcome, d.chosen, d.code, d.instead) for d in found]

    def enforced(self, *args):
        """Where the same boot goes once the operator enforces."""
        self.restart(mode='enforce')
        guest = self.boot(*args)
        self.release(guest)
        self.restart()
        return guest.host

    def test_logs_only_what_would_have_differed(self):
        self.host('old', legacy=True)
        self.boot(PINNED)
        self.refused(vcpus=999)
        self.assertEqual([], self.differences())
        self.release(self.boot())
        self.host('small', free_ram_mb=9999)
        self.release(self.boot())
        self.assertEqual('small', self.enforced())
        # A refused host is no difference if nova does not choose it either.
        self.host('big', 64, free_ram_mb=99999)
        self.boot()
        self.assertEqual(
            [
                ('would-fail', 'old', CONFLICT, None),
                ('would-move', 'old', CONFLICT, 'small'),
            ],
            self.differences(),
        )

    def test_says_where_our_weighers_would_go_but_not_for_a_tie(self):
        self.host('newest', hypervisor_version=9900000)
        for name in 'abc':
            self.host(name)
        for _ in range(3):
            self.release(self.boot())
        self.assertEqual([], self.differences())
        for name in 'newest', 'a', 'b':
            self.hold(name, VCPU=16)
        self.release(self.boot())
        self.assertEqual(
            [('would-prefer', 'newest', 'ranking', 'c')], self.differences()
        )
        self.assertEqual('c', self.enforced())

    def test_multi_create_that_enforce_may_not_hold(self):
        self.host('newest', hypervisor_version=9900000)
        self.aggregate(
            'one each', ['newest', self.host('b')], cpu_allocation_ratio='0.25'
        )
        self.flags(
            group='filter_scheduler', hypervisor_version_weight_multiplier=9
        )
        for count in 2, 3:
            for guest in self.boot_many(count):
                self.assertEqual('newest', guest.host)
                self.release(guest)
        self.assertEqual(
            [
                ('would-move', 'newest', 'overcommit-limit', 'b'),
                ('may-fail', 'newest', 'overcommit-limit', 'b'),
            ],
            self.differences(),
        )
        self.restart(mode='enforce')
        self.refused(count=3)
        self.boot_many(2)

    def test_each_judged_request_leaves_one_line(self):
        self.host('a')
        for hook in True, False:
            self.restart(placement_hook=hook)
            before = len(self.logged(log_lines.JUDGED))
            guests = self.boot_many(2)
            (line,) = self.logged(log_lines.JUDGED)[before:]
            ((request, guest),) = reading.read(line).judged
            self.assertEqual(self.context.request_id, request)
            self.assertIn(guest, [each.uuid for each in guests])

    def test_search_for_alternates_is_not_reported(self):
        for name in 'ab':
            self.aggregate(
                name, [self.host(name)], cpu_allocation_ratio='0.25'
            )
        self.boot_many(2)
        self.assertEqual([], self.differences())

    def test_without_the_hook_each_filter_reports(self):
        self.restart(placement_hook=False)
        self.host('old', legacy=True)
        self.boot(PINNED)
        self.assertEqual('old', self.boot().host)
        self.host('new')
        self.boot()
        self.assertEqual(
            [
                ('would-fail', None, CONFLICT, None),
                ('may-move', None, CONFLICT, None),
            ],
            self.differences(),
        )
