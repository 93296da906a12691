"""Loading, the hook's guards, and failures of our own."""

import functools
from importlib import metadata
import inspect

import fixtures
from keystoneauth1 import exceptions as keystone_exceptions
from nova import weights as nova_weights
import nova.conf
from nova.scheduler import filters as nova_filters
from nova.scheduler import host_manager as nova_hosts
from nova.scheduler import manager
from nova.scheduler import utils as scheduler_utils
from nova.scheduler import weights as host_weights
from nova.scheduler.client import report
from nova.scheduler.filters import image_props_filter
from oslo_config import cfg
import pytest
from stevedore import extension

from nova_sched_ext import filters
from nova_sched_ext import model
from nova_sched_ext import plugins
from nova_sched_ext import weights
from nova_sched_ext.filters import base as rule_filters
from nova_sched_ext.scheduler import log_lines
from nova_sched_ext.scheduler.hook import wrappers
from nova_sched_ext.scheduler.rules import base as rules
from tests import wiring
from tests.scheduler import base

pytestmark = pytest.mark.core


class ComputeFilter(nova_filters.BaseHostFilter):
    """Another package's filter, named like one of nova's."""


class ExtraFilter(nova_filters.BaseHostFilter):
    def host_passes(self, host_state, spec_obj):
        return host_state.host != 'unwanted'


class ExtraWeigher(host_weights.BaseHostWeigher):
    def _weigh_object(self, host_state, spec_obj):
        return 0


class NoOddHosts(rules.Rule):
    def judge(self, host):
        return model.Refusal('odd') if host.name == 'odd' else None


class TheirRuleFilter(rule_filters.RuleFilter):
    rule = NoOddHosts


class Loading(base.Scheduler):
    def offer(self, name, value, group=filters.NAMESPACE):
        """Make it seem that another package has this entry point."""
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

    def test_warns_that_another_packages_weigher_is_outvoted(self):
        path = f'{__name__}:ExtraWeigher'
        self.offer('ExtraWeigher', path, weights.NAMESPACE)
        folder = self.useFixture(fixtures.TempDir()).path
        self.useFixture(fixtures.PythonPathEntry(folder))
        wiring.install_entry_point(
            folder, weights.NAMESPACE, 'ExtraWeigher', path
        )
        self.restart()
        (line,) = self.logged('LoadSpreadWeigher outvotes')
        self.assertIn(f'{__name__}.ExtraWeigher', line)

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


class StartUp(base.Scheduler):
    def test_one_line_for_each_start(self):
        self.restart(['SMTPolicyFilter'], mode='report', placement_hook=False)
        # The tools load the same classes.
        filters.all_filters()
        first, second = self.logged('nova_sched_ext is loaded')
        self.assertIn('mode enforce, hook on', first)
        self.assertIn(', '.join(wiring.RULE_FILTERS), first)
        self.assertIn('mode report, hook off', second)
        self.assertIn('filters: SMTPolicyFilter; weighers: ', second)
        self.assertIn('LoadSpreadWeigher', second)
        self.assertEqual([], self.logged('WARNING [nova_sched_ext'))

    def test_warns_of_an_outvoted_weigher_until_it_has_its_vote(self):
        self.flags(group='metrics', weight_setting=['cpu.percent=-1'])
        self.restart()
        self.flags(group='metrics', weight_multiplier=2000)
        self.restart()
        (line,) = self.logged('outvotes MetricsWeigher')
        self.assertIn('[metrics] weight_multiplier = 2000', line)

    def test_on_for_another_packages_rule_filter_alone(self):
        nova.conf.CONF.clear_override('weight_classes', 'filter_scheduler')
        self.flags(
            group='filter_scheduler',
            available_filters=[f'{__name__}.TheirRuleFilter'],
            enabled_filters=['TheirRuleFilter'],
        )
        self.manager = manager.SchedulerManager()
        self.host('odd')
        self.assertIn('[no-suitable-host]', self.refused())
        self.assertEqual(1, len(self.logged('filters: TheirRuleFilter;')))
        self.assertTrue(wrappers.serves([ExtraFilter, TheirRuleFilter]))
        self.assertFalse(wrappers.serves([ExtraFilter]))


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

    def test_another_packages_patches_are_not_bypassed(self):
        patched, called = set(), set()

        def patch(owner, name):
            patched.add(name)
            real = inspect.unwrap(getattr(owner, name))

            @functools.wraps(real)
            def theirs(*args, **kwargs):
                called.add(name)
                return real(*args, **kwargs)

            self.useFixture(fixtures.MockPatchObject(owner, name, theirs))

        patch(nova_weights.BaseWeightHandler, 'get_weighed_objects')
        patch(image_props_filter.ImagePropertiesFilter, '_instance_supported')
        patch(nova_hosts.HostState, '_update_from_compute_node')
        self.restart(cache_hosts=True)
        self.assertEqual(1, len(self.logged('has replaced HostState.')))
        patch(nova_hosts.HostManager, '_get_host_states')
        self.restart(cache_hosts=True)
        self.assertEqual(1, len(self.logged('has replaced HostManager.')))
        self.host('a')
        self.boot()
        self.assertEqual(patched, called)

    def test_replies_of_another_shape_reach_nova(self):
        real = report.SchedulerReportClient.get_allocation_candidates
        real = inspect.unwrap(real)
        self.host('a', 64)
        for reshape in (
            lambda offered, *rest: (tuple(offered), *rest),
            lambda offered, *rest: (iter(offered), *rest),
            lambda offered, *rest: [offered, *rest],
            lambda offered, *rest: iter([offered, *rest]),
            lambda offered, hosts, version: (
                offered,
                dict.fromkeys(hosts, {}),
                version,
            ),
        ):
            self.replace(
                'get_allocation_candidates',
                lambda self, context, resources, reshape=reshape: reshape(
                    *real(self, context, resources)
                ),
            )
            self.restart()
            self.assertEqual('a', self.boot().host)

    def test_a_fast_path_that_fails_gives_way_to_nova(self):
        self.restart(
            [*self.FILTERS, 'FastNUMATopologyFilter'], cache_hosts=True
        )
        self.host('a', 8, 8)
        self.host('b', 8, 8)
        self.host('small', 8, 1)
        for path in (
            'hook.cache.parsed.Node',
            'hook.cache.parsed.light_copy',
            'noop_filters.shorten',
            'numa.Request.fitting_candidates',
            'weighing_loop.weigh',
        ):
            before = len(self.logged(log_lines.CRASHED))
            with fixtures.MockPatch(
                f'nova_sched_ext.scheduler.{path}', side_effect=TypeError
            ):
                guest = self.boot(base.PINNED)
            self.assertIn(guest.host, 'ab')
            self.assertGreater(len(self.logged(log_lines.CRASHED)), before)
            self.release(guest)

    def test_stays_on_when_nova_adds_arguments(self):
        real = report.SchedulerReportClient.get_allocation_candidates
        self.replace(
            'get_allocation_candidates',
            lambda self, context, resources, new=1: real(
                self, context, resources
            ),
        )
        init = scheduler_utils.ResourceRequest.__init__
        with fixtures.MockPatchObject(
            scheduler_utils.ResourceRequest,
            '__init__',
            lambda self, required: init(self),
        ):
            self.restart()
        self.assertEqual([], self.logged('hook stays off'))
        self.host('old', legacy=True)
        self.boot(base.PINNED)
        self.assertIn('[no-capacity]', self.refused())

    def test_stays_off_without_resource_request(self):
        with fixtures.MockPatchObject(
            scheduler_utils, 'ResourceRequest', None
        ):
            self.restart()
        (line,) = self.logged('hook stays off')
        self.assertIn('ResourceRequest has no _limit', line)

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
