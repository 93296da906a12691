"""``busy_host_percent``. By allocations, the host ``emptier`` is the best."""

import datetime

from nova import objects
from oslo_serialization import jsonutils
from oslo_utils import timeutils
import pytest

from tests import wiring
from tests.scheduler import base
from tests.scheduler.base import PINNED

pytestmark = pytest.mark.core


class BusyHosts(base.Scheduler):
    def setUp(self):
        super().setUp()
        self.host('emptier', 4, 12)
        self.hold(self.host('fuller', 4, 12), MEMORY_MB=32768)

    def report(self, host, percent, minutes_ago=0):
        """As the compute's resource tracker does."""
        when = timeutils.utcnow() - datetime.timedelta(minutes=minutes_ago)
        values = {'cpu.idle.percent': 100 - percent, 'cpu.percent': percent}
        metrics = objects.MonitorMetricList(
            objects=[
                objects.MonitorMetric(
                    name=name, value=value, timestamp=when, source='libvirt'
                )
                for name, value in values.items()
            ]
        )
        self.nodes[host].metrics = jsonutils.dumps(metrics.to_list())
        self.nodes[host].save()

    def next_host(self, *args):
        guest = self.boot(*args)
        self.release(guest)
        return guest.host

    def test_only_a_fresh_metric_above_the_limit_counts(self):
        self.assertEqual('emptier', self.next_host())
        for percent, minutes_ago, expected in (
            (2, 0, 'emptier'),
            (90, 0, 'emptier'),
            (91, 2, 'fuller'),
            (100, 10, 'emptier'),
        ):
            self.report('emptier', percent, minutes_ago)
            self.assertEqual(expected, self.next_host(), percent)

    def test_it_refuses_nothing_and_leaves_pinned_guests_alone(self):
        self.report('emptier', 100)
        self.assertEqual('emptier', self.next_host(PINNED))
        self.report('fuller', 100)
        self.assertEqual('emptier', self.next_host())

    def test_pinned_guests_make_no_host_busy(self):
        self.arrive(self.boot(PINNED, vcpus=12, only='emptier'))
        # Its 12 pinned CPUs may account for 75 of these 95.
        self.report('emptier', 95)
        self.assertEqual('emptier', self.next_host())
        self.report('emptier', 99)
        self.assertEqual('fuller', self.next_host())


class BusyHostsHookOff(wiring.HookOff, BusyHosts):
    pass


class Options(BusyHosts):
    OPTIONS = {'cache_hosts': True, 'keep_room': False}

    def test_zero_turns_it_off_and_packing_heeds_it(self):
        self.report('emptier', 100)
        self.restart(busy_host_percent=0)
        self.assertEqual('emptier', self.next_host())
        self.report('emptier', 0)
        self.report('fuller', 60)
        self.restart(busy_host_percent=50, load_spread_weight_multiplier=-1e3)
        self.assertEqual('emptier', self.next_host())
