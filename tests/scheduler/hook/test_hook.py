"""Loading, the hook's guards, and failures of our own."""

from importlib import metadata

import fixtures
from keystoneauth1 import exceptions as keystone_exceptions
from nova.scheduler import filters as nova_filters
from nova.scheduler.client import report
from oslo_config import cfg
import pytest
from stevedore import extension

from nova_sched_ext import filters
from nova_sched_ext import plugins
from nova_sched_ext.scheduler.hook import wrappers
from tests import wiring
from tests.scheduler import base

pytestmark = pytest.mark.core


class ComputeFilter(nova_filters.BaseHostFilter):
    """Another package's filter, named like one of nova's."""


class ExtraFilter(nova_filters.BaseHostFilter):
    def host_passes(self, host_state, spec_obj):
        return host_state.host != 'unwanted'


class Loading(base.Scheduler):
    def offer(self, name, value):
        """Make it seem that another package has this entry point."""
        group = filters.NAMESPACE
        found = [
            *metadata.entry_points(group=group),
            metadata.EntryPoint(name, value, group),
        ]
        self.useFixture(
            fixtures.MockPatchObject(
                extension.ExtensionManager,
                'ENTRY_POINT_CACHE',
                {group: found},
            )
        )

    def test_other_packages_add_filters(self):
        self.offer('ExtraFilter', f'{__name__}:ExtraFilter')
        self.restart(['ExtraFilter'])
        self.host('unwanted')
        self.refused()

    def test_bad_entry_point_stops_start_up(self):
        for name, value, complaint in (
            ('Gone', 'no_such_module:Gone', 'ModuleNotFoundError'),
            ('Odd', 'builtins:dict', 'not a subclass'),
            ('OvercommitFilter', f'{__name__}:ExtraFilter', 'Duplicate'),
            ('Mine', f'{__name__}:ComputeFilter', 'Duplicate'),
        ):
            self.offer(name, value)
            error = self.assertRaises(plugins.PluginError, self.restart)
            self.assertIn(complaint, str(error))
            self.assertIn(value, str(error))

    def test_bad_option_stops_start_up(self):
        error = self.assertRaises(
            cfg.ConfigFileValueError,
            self.restart,
            load_spread_weight_multiplier=float('nan'),
        )
        self.assertIn('load_spread_weight_multiplier', str(error))


class Hook(base.Scheduler):
    def replace(self, name, method):
        self.useFixture(
            fixtures.MockPatchObject(
                report.SchedulerReportClient, name, method
            )
        )

    def test_fits_this_nova_and_installs_once(self):
        self.assertEqual([], wrappers.mismatches())
        claim = report.SchedulerReportClient.claim_resources
        self.restart()
        self.assertIs(claim, report.SchedulerReportClient.claim_resources)

    def test_second_layer_around_another_wrapper_acts_once(self):
        inner = report.SchedulerReportClient.claim_resources
        self.replace(
            'claim_resources',
            lambda *args, **kwargs: inner(*args, **kwargs),
        )
        self.restart()
        self.aggregate('tight', [self.host('a')], cpu_allocation_ratio='0.5')
        self.assertEqual(2, len(self.boot_many(2)))

    def test_stays_off_on_another_signature(self):
        real = report.SchedulerReportClient.get_allocation_candidates
        self.replace(
            'get_allocation_candidates',
            lambda client, context, query: real(client, context, query),
        )
        self.restart()
        self.assertEqual(1, len(self.logged('hook stays off')))
        self.host('old', legacy=True)
        self.boot(base.PINNED)
        self.assertNotIn('no-capacity', self.refused())

    def test_filters_and_weighers_keep_no_state(self):
        host_manager = self.manager.host_manager
        ours = [
            each
            for each in host_manager.enabled_filters + host_manager.weighers
            if type(each).__module__.startswith('nova_sched_ext')
        ]
        self.host('a', 8, 8)
        self.host('b', 8, legacy=True)
        self.boot_many(2, base.ISOLATE, group=self.group())
        self.assertEqual([{}] * 7, [vars(each) for each in ours])

    def test_bug_of_ours_in_a_multi_create_leaks_nothing(self):
        self.host('a')
        self.stub_out(
            'nova_sched_ext.policy.overcommit.judge_capacity', lambda: None
        )
        self.refused(count=2)
        self.assertEqual(1, len(self.logged('1 internal-error')))

    def test_forced_host_skips_the_filters(self):
        self.host('old', legacy=True)
        self.boot(base.PINNED)
        (guest,) = self.select(self.accept(self.spec()), force_hosts=['old'])
        self.assertEqual('old', guest.host)

    def test_each_filter_works_alone(self):
        self.host('a', 8, 8)
        self.host('b', 8, legacy=True)
        for name in wiring.RULE_FILTERS:
            self.restart([name])
            for guest in self.boot_many(2, base.ISOLATE, group=self.group()):
                self.assertEqual([guest.host], list(self.held(guest)))
                self.release(guest)


class OwnReads(wiring.HookOff, base.Scheduler):
    def test_one_read_whatever_the_number_of_hosts_and_guests(self):
        hosts = [self.host(f'h{number}', 8, 8) for number in range(5)]
        self.aggregate('all', hosts, ram_allocation_ratio='0.5')
        self.boot_many(4, base.ISOLATE)
        reads = [c for c in self.calls if not c.startswith('/allocations/')]
        # Two of the three are nova's own.
        self.assertEqual(3, len(reads), reads)

    def test_unreadable_placement_refuses_only_the_unproven(self):
        self.host('new', 8, 8)
        self.host('old', 64, legacy=True)
        self.aggregate(
            'limited', [self.host('limited', 64)], cpu_allocation_ratio='2'
        )
        self.provider('gpu', {'VGPU': 1}, ['OWNER_NOVA'], 'new')

        def fail_our_reads(url):
            if 'limit=' not in url and not url.startswith('/allocations/'):
                raise keystone_exceptions.ConnectFailure()

        self.intercept('get', fail_our_reads)
        for number, specs in enumerate(({}, base.ISOLATE), 1):
            guest = self.boot(specs)
            self.assertEqual(('new', []), (guest.host, guest.alternates))
            self.assertEqual(number, len(self.logged('cannot be read')))
        self.refused({'resources:VGPU': '1'})
