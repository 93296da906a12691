"""SpreadConstraintFilter and GroupSpreadWeigher."""

import collections
import itertools

import fixtures
import hypothesis
from hypothesis import strategies as st
from nova import objects
from oslo_db import exception as db_exception
import pytest

from tests import wiring
from tests.scheduler import base

pytestmark = pytest.mark.core

ONE = {'different_failure_domain': 'True'}


def cap(limit):
    return {'max_per_failure_domain': str(limit)}


class Racks(base.Scheduler):
    """A host's name starts with its rack."""

    NUMBER_OF_CELLS = 2

    def racks(self, *names, **kwargs):
        for rack, hosts in itertools.groupby(names, lambda name: name[0]):
            hosts = [self.host(name, **kwargs) for name in hosts]
            self.aggregate(base.new_uuid(), hosts, failure_domain=rack)

    def member(self, on, hints=None, **fields):
        guest = self.boot(group=self.servers, only=on)
        guest.spec.requested_destination = None
        guest.spec.scheduler_hints.update(
            {key: [value] for key, value in (hints or {}).items()}
        )
        return self.arrive(guest, **fields)

    def open_racks(self):
        """The racks that still take a member, at one for each."""
        return sorted(h[0] for h in self.fill(group=self.servers, hints=ONE))

    def setUp(self):
        super().setUp()
        self.servers = self.group()


class Counting(Racks):
    def test_building_full_disabled_and_other_cell(self):
        self.racks('a1', 'a2', 'b1', 'b2', 'c1', 'c2', 'd1', 'e1', 'f1', 'f2')
        self.racks('d2', cell='cell2')
        self.boot(group=self.servers, only='a1')
        self.member('b1')
        self.member('c1')
        self.member('d2')
        self.boot(group=self.servers, only='f1')
        self.hold('b1', VCPU=30)
        self.hold('f1', VCPU=30)
        service = objects.Service.get_by_compute_host(self.context, 'c1')
        service.disabled = True
        service.save()
        self.assertEqual(['e'], self.open_racks())

    def test_deleted_and_offloaded_are_left_out(self):
        self.racks('a1', 'b1', 'c1')
        self.member('a1').instance.destroy()
        self.release(
            self.member('b1', host=None, vm_state='shelved_offloaded')
        )
        self.member('c1', vm_state='soft-delete')
        self.assertEqual(['a', 'b'], self.open_racks())

    def test_moving_member_counts_at_both_ends(self):
        self.racks('a1', 'b1', 'c1', 'd1', 'e1')
        leaving = self.member('a1')
        self.start_move(leaving, 'live-migration', 'migrating')
        self.select([leaving], ignore_hosts=['a1', 'c1', 'd1', 'e1'])
        unconfirmed = self.member('d1', vm_state='resized')
        objects.Migration(
            unconfirmed.instance.obj_context,
            instance_uuid=unconfirmed.uuid,
            source_compute='c1',
            migration_type='migration',
            status='finished',
        ).create()
        self.assertEqual(['e'], self.open_racks())

    def test_evacuating_member_counts_before_its_host_is_recorded(self):
        self.racks('a1', 'b1', 'c1')
        guest = self.member('a1')
        self.select([guest], ignore_hosts=['a1', 'c1'])
        guest.instance.migration_context = objects.MigrationContext(
            instance_uuid=guest.uuid, migration_id=1
        )
        guest.instance.save()
        self.assertEqual(['c'], self.open_racks())

    def test_domains(self):
        for name in ('both', 'x', 'y', 'x-elsewhere', 'nowhere'):
            self.host(name)
        self.aggregate('x', ['both', 'x', 'x-elsewhere'], failure_domain='x')
        self.aggregate('y', ['both', 'y'], failure_domain=' y ')
        self.aggregate('zone', ['x-elsewhere'], availability_zone='far')
        self.aggregate('default', ['x'], availability_zone='nova')
        self.member('both')
        self.assertEqual(
            ['x-elsewhere'], self.fill(group=self.servers, hints=ONE)
        )
        for hints in ({}, {'different_failure_domain': 'false'}):
            self.boot(group=self.servers, hints=hints, only='nowhere')
        self.boot(hints=ONE, only='nowhere')

    def test_lower_of_hint_and_flavor_wins(self):
        self.racks('a1')
        for in_flavor, in_hint in ((2, 3), (3, 2)):
            hosts = self.fill(
                {'spread:max_per_failure_domain': str(in_flavor)},
                group=self.group(),
                hints=cap(in_hint),
            )
            self.assertEqual(2, len(hosts))

    def test_down_cell_refuses_only_a_cap_with_members_there(self):
        self.racks('a1', 'b1')
        self.racks('c1', cell='cell2')
        self.member('c1')
        real = objects.InstanceList.get_by_filters

        def read(context, *args, **kwargs):
            if context.cell_uuid == self.cell_mappings['cell2'].uuid:
                raise db_exception.DBConnectionError()
            return real(context, *args, **kwargs)

        self.useFixture(
            fixtures.MockPatchObject(
                objects.InstanceList, 'get_by_filters', read
            )
        )
        fault = self.refused(group=self.servers, hints=ONE)
        self.assertEqual(1, len(self.logged('cell cell2 cannot be read')))
        if self.OPTIONS.get('placement_hook', True):
            self.assertIn('group-unreadable', fault)
        self.boot(group=self.servers)
        self.boot(group=self.group(), hints=ONE)

    def test_settled_members_cost_no_placement_call(self):
        self.racks('a1', 'a2', 'b1', 'b2')
        members = [self.member(host) for host in ('a1', 'a2', 'b1', 'b2')]
        self.calls.clear()
        self.boot(group=self.servers, hints=cap(3))
        for call, member in itertools.product(self.calls, members):
            self.assertNotIn(member.uuid, call)

    def test_alternates_keep_the_cap_whichever_builds_fail(self):
        self.racks('a1', 'b1', 'c1', 'c2', 'd1', 'd2')
        guests = self.boot_many(3, group=self.servers, hints=ONE)
        options = [[guest.host, *guest.alternates] for guest in guests]
        for outcome in itertools.product(*options):
            self.assertEqual(3, len({host[0] for host in outcome}), outcome)
        alone = self.boot(group=self.group(), hints=ONE)
        self.assertEqual(2, len(alone.alternates))


class CountingHookOff(wiring.HookOff, Counting):
    pass


class ManyInFlight(Racks):
    def test_calls_grow_with_the_guests_plus_those_in_flight(self):
        self.racks('a1', 'b1', shared=16)
        ask = {'group': self.servers, 'hints': cap(20)}
        self.boot_many(12, vcpus=1, **ask)
        self.accept(self.spec(**ask), 12)
        self.calls.clear()
        self.boot_many(12, vcpus=1, **ask)
        self.assertLessEqual(len(self.calls), 2 + 24 + 3 * 12)

    def test_a_waiting_members_claim_is_still_seen(self):
        self.racks('a1', shared=64)
        self.racks('b1', 'c1')
        ask = {'group': self.servers, 'hints': ONE}
        waiting = self.accept(self.spec(**ask), 6)
        self.race(lambda: self.select(waiting[:1], ignore_hosts=['b1', 'c1']))
        guests = self.boot_many(2, **ask)
        self.assertEqual({'b1', 'c1'}, {guest.host for guest in guests})


class Moves(Racks):
    def test_member_over_the_cap_moves_if_no_count_rises(self):
        self.racks('a1', 'a2', 'b1')
        self.member('a1')
        self.member('b1')
        guest = self.member('a1', ONE)
        self.start_move(guest)
        self.select([guest], ignore_hosts=['a1'])
        self.assertEqual(('a2', []), (guest.host, guest.alternates))

    def test_bad_hint_fails_a_boot_but_not_a_move(self):
        self.racks('a1', 'b1')
        for hints in (
            cap(0),
            cap('two'),
            cap('1.5'),
            cap('9' * 5000),
            {'max_per_failure_domain': []},
            {'max_per_failure_domain': ['1', '2']},
            {'different_failure_domain': 'maybe'},
        ):
            fault = self.refused(group=self.servers, hints=hints)
            self.assertIn('[invalid-hint]', fault)
        guest = self.member('a1', cap('two'))
        self.start_move(guest)
        self.select([guest], ignore_hosts=['a1'])
        self.assertEqual('b1', guest.host)
        self.assertEqual(1, len(self.logged('Ignoring the invalid max_per')))


class Weighing(Racks):
    def test_host_then_rack_then_load(self):
        self.racks('a1', 'a2', 'a3', shared=64)
        self.racks('b1', 'c1', shared=4)
        self.hold('a1', VCPU=8)
        self.hold('a3', VCPU=4)
        self.hold('c1', VCPU=2)
        hosts = [self.boot(group=self.servers).host for _ in range(3)]
        hosts += [g.host for g in self.boot_many(4, group=self.servers)]
        self.assertEqual(['a2', 'b1', 'c1', 'a3', 'a1', 'b1', 'c1'], hosts)

    def test_affinity_gathers_a_burst(self):
        self.racks('a1', 'b1', 'c1')
        for policy in ('soft-affinity', 'affinity'):
            group = self.group(policy)
            hosts = {self.boot(group=group).host for _ in range(3)}
            self.assertEqual(1, len(hosts))


class WeighingHookOff(wiring.HookOff, Weighing):
    pass


class RandomRacks(base.Scheduler):
    def test_cap_is_never_exceeded_and_never_refuses_what_fits(self):
        hosts = [self.host(f'h{number}', 1) for number in range(6)]
        room = 4  # Guests of one vCPU on each host.

        @hypothesis.settings(max_examples=15)
        @hypothesis.given(
            racks=st.lists(st.sampled_from('abcd'), min_size=6, max_size=6),
            limit=st.integers(1, 5),
            counts=st.lists(st.integers(1, 6), min_size=1, max_size=3),
            hook=st.booleans(),
        )
        def check(racks, limit, counts, hook):
            key, rack_of = (
                base.new_uuid(),
                dict(zip(hosts, racks, strict=True)),
            )
            self.restart(failure_domain_key=key, placement_hook=hook)
            for rack in set(racks):
                inside = [host for host in hosts if rack_of[host] == rack]
                self.aggregate(key + rack, inside, **{key: rack})
            fits = sum(min(limit, racks.count(r) * room) for r in set(racks))
            ask = {'vcpus': 1, 'group': self.group(), 'hints': cap(limit)}
            placed = []
            try:
                for count in counts:
                    if len(placed) + count <= fits:
                        placed += self.boot_many(count, **ask)
                    else:
                        self.refused(count=count, **ask)
            finally:
                for guest in placed:
                    self.release(guest)
            per_rack = collections.Counter(rack_of[g.host] for g in placed)
            self.assertLessEqual(max(per_rack.values(), default=0), limit)

        check()
