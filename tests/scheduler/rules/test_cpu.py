"""CPUAccountingFilter and SMTPolicyFilter while the computes lag."""

from urllib import parse

from nova import objects
import pytest

from tests import wiring
from tests.scheduler import base
from tests.scheduler.base import ISOLATE
from tests.scheduler.base import PINNED

pytestmark = pytest.mark.core

EMULATOR = {**PINNED, 'hw:emulator_threads_policy': 'isolate'}


class LegacyHosts(base.Scheduler):
    FILTERS = ['OvercommitFilter', 'CPUAccountingFilter']

    def test_burst_fills_with_one_kind_only(self):
        # reserved_host_cpus shows up as used, and could hide a guest.
        vcpu = {'total': 4, 'reserved': 2, 'allocation_ratio': 4.0}
        self.host(
            'a', 4, legacy=True, vcpus_used=2, inventories={'VCPU': vcpu}
        )
        self.boot(PINNED)
        self.refused()
        self.assertEqual(['a'], self.fill(PINNED))
        self.host('b', 4, legacy=True)
        self.assertEqual('b', self.boot().host)
        self.refused(PINNED)
        self.assertEqual(['b'] * 7, self.fill())

    def test_charges_every_cpu_taken(self):
        self.host('smt', 16, legacy=True, threads=2)
        for specs, charge in (
            (PINNED, 2),
            (EMULATOR, 3),
            (ISOLATE, 4),
            ({**ISOLATE, **EMULATOR}, 6),
        ):
            guest = self.boot(specs)
            self.assertEqual(charge, self.held(guest)['smt']['VCPU'])

    def test_multi_create_charges_once_and_stops_when_full(self):
        self.host('smt', 8, legacy=True, threads=2)
        self.refused(ISOLATE, count=3)
        guests = self.boot_many(2, ISOLATE)
        self.assertEqual([4, 4], [self.held(g)['smt']['VCPU'] for g in guests])

    def test_ratio_sees_the_charge_though_its_filter_is_first(self):
        self.host('smt', 8, legacy=True, threads=2)
        self.aggregate('tight', ['smt'], cpu_allocation_ratio='0.375')
        self.refused(ISOLATE)
        self.assertEqual('smt', self.boot(EMULATOR).host)

    def test_isolate_guest_does_not_hide_a_floating_one(self):
        self.restart([])
        self.host('smt', 16, legacy=True, threads=2)
        self.arrive(self.boot(ISOLATE))
        self.arrive(self.boot())
        self.restart()
        self.refused(PINNED)
        self.refused()

    def test_leaked_allocation_is_no_guest(self):
        self.host('a', 8, legacy=True)
        self.hold('a', VCPU=2, MEMORY_MB=512)
        self.assertEqual('a', self.boot(PINNED).host)

    def test_guest_that_is_leaving_still_counts(self):
        self.host('a', 8, legacy=True)
        self.start_move(self.arrive(self.boot(PINNED)))
        self.refused()
        self.assertEqual('a', self.boot(PINNED).host)

    def migrate_off(self, specs, status):
        """The migration keeps its allocation, and ``old`` a stale count."""
        self.host('old', 8, legacy=True)
        self.host('other', 8, legacy=True)
        empty = self.nodes['old'].numa_topology
        guest = self.arrive(self.boot(specs, only='old'))
        migration = self.start_move(guest)
        migration.status = status
        migration.save()
        guest.instance.task_state = None
        guest.instance.host = 'other'
        guest.instance.save()
        self.nodes['old'].vcpus_used = 0
        self.nodes['old'].numa_topology = empty
        self.nodes['old'].save()
        return guest, migration

    def test_leaked_migration_closes_no_host(self):
        guest, migration = self.migrate_off({}, 'finished')
        self.refused(PINNED, only='old')
        migration.status = 'confirmed'
        migration.save()
        self.release(self.boot(PINNED, only='old'))
        # After a failed move the guest may be left under that allocation.
        migration.status = 'error'
        migration.save()
        guest.instance.host = 'old'
        guest.instance.save()
        self.refused(PINNED, only='old')

    def test_leaks_take_no_cpus_to_pin(self):
        self.migrate_off({}, 'confirmed')
        self.hold('old', VCPU=2)
        # A build that failed, and could not give its claim back.
        failed = self.arrive(self.boot(only='old'), vm_state='error')
        failed.instance.host = None
        failed.instance.save()
        self.nodes['old'].vcpus_used = 0
        self.nodes['old'].save()
        self.assertEqual(['old'] * 4, self.fill(PINNED, only='old'))

    def test_host_just_emptied_takes_a_burst_of_pinned_guests(self):
        _, migration = self.migrate_off({}, 'confirmed')
        self.release(migration)
        self.assertEqual(['old'] * 4, self.fill(PINNED, only='old'))

    def test_old_counters_that_match_a_burst_close_no_host(self):
        _, migration = self.migrate_off({}, 'completed')
        self.release(migration)
        # After a live move the source still counts the guest's vCPUs.
        self.nodes['old'].vcpus_used = 2
        self.nodes['old'].save()
        self.arrive(self.boot(PINNED, only='old'))
        self.assertEqual(['old'] * 3, self.fill(PINNED, only='old'))

    def test_one_odd_guest_closes_only_its_own_host(self):
        guests = []
        for name in 'ab':
            self.host(name, 8, legacy=True)
            guests.append(self.arrive(self.boot(PINNED, only=name)))
            self.boot(PINNED, only=name)
        for guest, other in zip(guests, 'ba', strict=True):
            # Its new flavor has been deleted.
            migration = self.start_move(guest, 'resize')
            migration.new_instance_type_id = 999
            migration.save()
            self.select(
                [guest], requested_destination=None, ignore_hosts=[other]
            )
            self.assertEqual(other, self.boot(PINNED).host)
            migration.status = 'error'
            migration.save()

    def test_settled_hosts_cost_no_call_each(self):
        for number in range(6):
            self.host(f'h{number}', 8, legacy=True)
            self.arrive(
                self.boot(PINNED if number % 2 else {}, only=f'h{number}')
            )
        for specs in (PINNED, {}):
            self.calls.clear()
            self.arrive(self.boot(specs))
            per_host = [c for c in self.calls if 'resource_providers' in c]
            self.assertLessEqual(len(per_host), 1, per_host)


class LegacyHostsHookOff(wiring.HookOff, LegacyHosts):
    pass


class LaterFilter(base.Scheduler):
    """A filter after ours removes the hosts that ours has passed."""

    FILTERS = ['CPUAccountingFilter', 'OvercommitFilter']

    def setUp(self):
        super().setUp()
        self.host('old', 8, legacy=True)
        self.host('tight', 8, legacy=True)
        self.aggregate('tight', ['tight'], cpu_allocation_ratio='0.1')

    def replace_a_floating_guest(self):
        """The compute still counts it, and a pinned one has its vCPUs."""
        self.release(self.arrive(self.boot(only='old')))
        self.boot(PINNED, only='old')

    def test_old_counters_lose_no_boot(self):
        self.replace_a_floating_guest()
        self.assertEqual('old', self.boot(PINNED).host)

    def test_old_counters_lose_no_multi_create(self):
        more = [self.host(name, 8, legacy=True) for name in 'ab']
        self.aggregate('more', more, cpu_allocation_ratio='0.1')
        self.replace_a_floating_guest()
        guests = self.boot_many(3, PINNED)
        self.assertEqual(['old'] * 3, [guest.host for guest in guests])

    def test_only_hosts_that_pass_the_later_filter_cost_a_call(self):
        crowd = [self.host(f'h{n}', 8, legacy=True) for n in range(6)]
        for name in crowd:
            self.arrive(self.boot(vcpus=1, only=name))
        self.aggregate('crowd', crowd, cpu_allocation_ratio='0.1')
        self.replace_a_floating_guest()
        self.calls.clear()
        self.assertEqual('old', self.boot(PINNED).host)
        read = {c for c in self.calls if c.endswith('/allocations')}
        self.assertEqual(1, len(read), read)

    def test_true_counters_still_refuse(self):
        self.arrive(self.boot(only='old'))
        self.assertIn('no-capacity', self.refused(PINNED))


class CrossCell(base.Scheduler):
    NUMBER_OF_CELLS = 2

    def test_resize_on_its_way_counts_as_its_new_flavor(self):
        self.host('source', 8, 8, cell='cell2')
        guest = self.arrive(self.boot(PINNED))
        self.host('old', legacy=True)
        floating = objects.Flavor(
            self.context,
            name='new',
            flavorid='new',
            vcpus=2,
            memory_mb=1024,
            root_gb=1,
            extra_specs={},
        )
        floating.create()
        migration = self.start_move(guest, 'resize')
        migration.new_instance_type_id = floating.id
        migration.save()
        self.select(
            [guest],
            flavor=floating,
            numa_topology=None,
            ignore_hosts=['source'],
        )
        self.refused(PINNED, only='old')
        self.assertEqual('old', self.boot(only='old').host)


class NewHosts(base.Scheduler):
    def test_pinned_guest_never_falls_back_to_vcpu(self):
        self.host('both', 8, 4)
        self.host('shared-only', 8)
        self.host('no-topology', 8, 2, numa=False)
        self.hold('no-topology', PCPU=2)
        guests = self.boot_many(2, PINNED)
        for guest in guests:
            self.assertEqual(2, self.held(guest)['both']['PCPU'])
        self.refused(PINNED)

    def test_host_without_topology_is_not_legacy(self):
        self.host('plain', 8, numa=False)
        self.boot()
        self.assertEqual('plain', self.boot(PINNED).host)

    def test_thread_policy_holds_by_trait_and_by_topology(self):
        self.host('flat', 8, legacy=True)
        self.host('smt', 8, legacy=True, threads=2)
        self.host('siblings-unused', 8, legacy=True, traits=[base.SMT])
        self.host('trait-missing', 8, legacy=True, threads=2, traits=[])
        image = {'hw_cpu_thread_policy': 'require'}
        self.assertEqual({'flat'}, set(self.fill(ISOLATE)))
        self.assertEqual({'smt'}, set(self.fill(PINNED, image=image)))

    def test_custom_smt_trait(self):
        self.restart(smt_trait='CUSTOM_SMT')
        self.host('tagged', 0, 4, traits=['CUSTOM_SMT'])
        self.host('plain', 0, 4)
        self.assertEqual({'plain'}, set(self.fill(ISOLATE)))


class NewHostsHookOff(wiring.HookOff, NewHosts):
    pass


class Queries(base.Scheduler):
    def queries(self, *args, **kwargs):
        self.calls.clear()
        self.boot(*args, **kwargs)
        return [parse.unquote(c) for c in self.calls if 'candidates' in c]

    def test_trait_is_in_the_fallback_query_too(self):
        self.host('flat', 8, 8)
        pcpu, vcpu = self.queries(ISOLATE)
        self.assertIn('required=!HW_CPU_HYPERTHREADING', pcpu)
        self.assertIn('required=!HW_CPU_HYPERTHREADING', vcpu)
        self.restart(['CPUAccountingFilter'])
        self.assertNotIn('HYPERTHREADING', self.queries(ISOLATE)[1])

    def test_compute_smt_is_renamed_in_every_mode_and_group(self):
        self.host('smt', 8, 8, threads=2)
        self.restart(mode='report')
        (query,) = self.queries(
            {'resources1:VCPU': '2', 'trait1:COMPUTE_SMT': 'required'}
        )
        self.assertIn('required1=HW_CPU_HYPERTHREADING', query)
        (query,) = self.queries(image={'trait:COMPUTE_SMT': 'required'})
        self.assertIn('required=HW_CPU_HYPERTHREADING', query)

    def test_contradiction_is_refused_with_its_reason(self):
        self.host('flat', 8, 8)
        fault = self.refused({**ISOLATE, 'trait:COMPUTE_SMT': 'required'})
        self.assertIn('thread-policy-unavailable', fault)

    def test_rejected_fallback_query_is_no_crash(self):
        self.host('flat', 8, 8)
        fault = self.refused({**PINNED, 'trait:CUSTOM_UNKNOWN': 'required'})
        self.assertIn('placement-unavailable', fault)
