"""Faults, log lines and report mode."""

import pytest

from nova_sched_ext import reasons
from tests.scheduler import base
from tests.scheduler.base import ISOLATE
from tests.scheduler.base import PINNED

pytestmark = pytest.mark.core

NOVA_SAYS = 'No valid host was found. There are not enough hosts available.'


class Faults(base.Scheduler):
    def test_full_group_or_full_cloud(self):
        self.host('a', 1)
        self.host('b', 1)
        group = self.group('anti-affinity')
        self.assertIn(
            '[anti-affinity-full]', self.refused(count=3, group=group)
        )
        # Here the third guest would not fit without the group either.
        self.assertIn(
            '[no-capacity]', self.refused(vcpus=4, count=3, group=group)
        )
        for guest in self.boot_many(2, group=group):
            self.arrive(guest)
        fault = self.refused(group=group)
        self.assertTrue(fault.startswith(f'{NOVA_SAYS} [anti-affinity-full]'))
        self.assertIn('[no-capacity]', self.refused(vcpus=4, group=group))
        # Placement offers both hosts, but another of nova's filters objects.
        picky = {'capabilities:hypervisor_type': 'other'}
        self.assertIn(
            '[flavor-fits-no-host]', self.refused(picky, group=group)
        )

    def test_full_racks_or_full_cloud(self):
        self.aggregate('rack', [self.host('a', 1)], failure_domain='rack')
        ask = {'group': self.group(), 'hints': {'max_per_failure_domain': '1'}}
        self.assertIn('[failure-domain-full]', self.refused(count=2, **ask))
        self.assertIn('[no-capacity]', self.refused(vcpus=4, count=2, **ask))
        ask['hints'] = {'max_per_failure_domain': 'x'}
        self.assertIn('[invalid-hint]', self.refused(vcpus=99, **ask))

    def test_thread_policy_or_full_cloud(self):
        self.host('smt', 8, 4, threads=2)
        for specs in (ISOLATE, {'trait:COMPUTE_SMT': 'forbidden'}):
            self.assertIn('[thread-policy-unavailable]', self.refused(specs))
        self.hold('smt', PCPU=4)
        # Its ratio leaves this one plenty of VCPU, but nothing to pin.
        self.host('old-smt', 4, legacy=True, threads=2)
        self.boot(PINNED, vcpus=4)
        self.assertIn('[no-capacity]', self.refused(ISOLATE))

    def test_option_keeps_the_fault_as_it_is(self):
        self.restart(reason_in_fault=False)
        self.host('a', 1)
        self.assertEqual(NOVA_SAYS, self.refused(count=3))
        self.assertEqual(1, len(self.logged('hosts fit')))

    def test_every_sentence_fits(self):
        for code, sentence in reasons.FAULT_SENTENCES.items():
            self.assertLessEqual(len(f'{NOVA_SAYS} [{code}] {sentence}'), 255)

    def test_one_line_for_a_failure_and_none_for_a_success(self):
        for name in ('smt0', 'smt1', 'smt2'):
            self.host(name, 8, 4, threads=2)
        for name in ('old0', 'old1'):
            self.host(name, legacy=True)
            self.arrive(self.boot(only=name))
        self.host('tight', 8, 4)
        self.aggregate('tight', ['tight'], ram_allocation_ratio='0.001')
        (start_up,) = self.logged('[nova_sched_ext')
        self.refused(ISOLATE)
        (line,) = set(self.logged('[nova_sched_ext')) - {start_up}
        self.assertIn(
            '0/6 hosts fit: 3 smt-forbidden, 2 pinned-floating-conflict, '
            '1 overcommit-limit',
            line,
        )
        self.assertIn(self.context.request_id, line)
