"""The rules with a cell down, and for moves on shared storage."""

import contextlib

import fixtures
from nova import context
from oslo_db import exception as db_exception

from tests import wiring
from tests.scheduler.base import PINNED
from tests.scheduler.rules.test_groups import ONE
from tests.scheduler.rules.test_groups import Racks
from tests.scheduler.rules.test_groups import cap


class Unreachable:
    """In place of a cell's transaction manager."""

    def __init__(self, tries):
        self._tries = tries

    def __getattr__(self, name):
        self._tries.add(self)
        raise db_exception.DBConnectionError()


class TwoCells(Racks):
    def take_down(self, name):
        """Every access to the cell's database fails from now on."""
        #: Each would take a time-out.
        self.tries = set()
        real, down = context.target_cell, self.cell_mappings[name].uuid

        @contextlib.contextmanager
        def target_cell(ctx, cell):
            with real(ctx, cell) as target:
                if cell is not None and cell.uuid == down:
                    target.db_connection = Unreachable(self.tries)
                yield target

        self.useFixture(
            fixtures.MockPatchObject(context, 'target_cell', target_cell)
        )


class CellDown(TwoCells):
    def test_the_other_cell_keeps_booting_and_keeps_the_rules(self):
        self.racks('a1', 'b1', legacy=True)
        self.racks('c1', cell='cell2', legacy=True)
        self.arrive(self.boot(PINNED, only='a1'))
        self.member('b1')
        self.take_down('cell2')
        self.assertEqual('b1', self.boot().host)
        self.assertEqual('a1', self.boot(PINNED).host)
        self.assertEqual(['b1'], self.fill(group=self.servers, hints=cap(2)))

    def test_a_cap_refuses_while_members_cannot_be_counted(self):
        self.racks('a1', 'b1')
        self.racks('b2', cell='cell2')
        self.member('b2')
        self.member('a1')
        claiming = self.group()
        self.boot(group=claiming, only='b2')
        self.take_down('cell2')
        self.refused(group=self.servers, hints=cap(5))
        self.refused(group=claiming, hints=cap(5))
        self.boot_many(2, group=self.servers)


class CellDownHookOff(wiring.HookOff, CellDown):
    pass


class FaultWithACellDown(TwoCells):
    def test_the_flavor_is_not_blamed_if_the_cell_could_hold_it(self):
        self.host('small', 1)
        self.host('large', 64, cell='cell2')
        self.take_down('cell2')
        self.assertIn('[no-suitable-host]', self.refused(vcpus=32))
        # Placement still knows how large the hosts of that cell are.
        self.assertIn('[flavor-fits-no-host]', self.refused(vcpus=999))


class CostOfACellDown(TwoCells):
    def novas_tries(self):
        self.release(self.boot())
        tries = len(self.tries)
        self.tries.clear()
        return tries

    def test_a_refusal_does_not_wait_for_a_disabled_cell(self):
        self.host('a')
        self.cell_mappings['cell2'].disabled = True
        self.cell_mappings['cell2'].save()
        self.manager.reset()
        self.take_down('cell2')
        novas = self.novas_tries()
        self.assertIn('[flavor-fits-no-host]', self.refused(vcpus=999))
        self.assertEqual(novas, len(self.tries))

    def test_a_request_does_not_wait_once_for_each_guest(self):
        self.racks('a1', 'b1')
        self.boot(group=self.servers, only='a1')
        self.hold('a1', VCPU=30)
        self.take_down('cell2')
        novas = self.novas_tries()
        self.boot_many(4, group=self.servers, hints=cap(4))
        self.assertEqual(novas + 1, len(self.tries))

    def test_a_resize_stuck_between_cells_closes_only_its_own_host(self):
        self.host('source', 8, 8, cell='cell2')
        guest = self.arrive(self.boot(PINNED))
        self.start_move(guest, 'resize')
        for name in 'ab':
            self.host(name, legacy=True)
            self.boot(PINNED, only=name)
        self.take_down('cell2')
        for stuck, other in 'ab', 'ba':
            self.release(guest)
            self.select([guest], force_hosts=[stuck])
            self.assertEqual(other, self.boot(PINNED).host)


class SharedStorage(Racks):
    HOSTS = ('a1', 'a2', 'b1', 'b2', 'c1')

    def setUp(self):
        super().setUp()
        self.racks(*self.HOSTS, inventories={'DISK_GB': 0})
        self.shared_disk(self.HOSTS)

    def member(self, on):
        # Naming a host would hide the shared disk from Placement's answer.
        guests = self.accept(self.spec(group=self.servers, hints=ONE))
        others = [host for host in self.HOSTS if host != on]
        return self.arrive(*self.select(guests, ignore_hosts=others))

    def test_migration_keeps_the_cap_and_counts_at_both_ends(self):
        guest = self.member('a1')
        self.member('b1')
        self.start_move(guest)
        self.select([guest], ignore_hosts=['a1', 'a2'])
        self.assertEqual(('c1', []), (guest.host, guest.alternates))
        self.assertIn({'DISK_GB': 1}, self.held(guest).values())
        self.assertEqual([], self.open_racks())

    def test_evacuation_stays_in_its_rack_if_the_others_are_taken(self):
        guest = self.member('a1')
        self.member('b1')
        self.member('c1')
        self.select([guest], ignore_hosts=['a1'])
        self.assertEqual('a2', guest.host)
        self.assertEqual(3, len(self.held(guest)))

    def test_a_ratio_limits_the_host_and_not_the_pool(self):
        guest = self.member('a1')
        self.aggregate('disk', self.HOSTS, disk_allocation_ratio='0.0001')
        self.aggregate('cpu', self.HOSTS[1:-1], cpu_allocation_ratio='0.125')
        self.start_move(guest, 'live-migration', 'migrating')
        self.select([guest], ignore_hosts=['a1'])
        self.assertEqual(('c1', []), (guest.host, guest.alternates))
