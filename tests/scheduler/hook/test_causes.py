"""A fault says "no room" only when room is what is missing."""

import re

import fixtures
from nova import objects
from nova.scheduler import filters as nova_filters

from nova_sched_ext.scheduler.hook.diagnosis import budget
from tests.scheduler import base
from tests.scheduler.base import PINNED

ARM = {'hw_architecture': 'aarch64'}
AVX = 'HW_CPU_X86_AVX512F'
VGPU = {'resources:VGPU': '1'}


class NotOnAFilter(nova_filters.BaseHostFilter):
    def host_passes(self, host_state, spec_obj):
        return not host_state.host.startswith('a')


class Causes(base.Scheduler):
    FILTERS = [
        *base.Scheduler.FILTERS,
        'AggregateInstanceExtraSpecsFilter',
        'AggregateMultiTenancyIsolation',
        'DifferentHostFilter',
        'SameHostFilter',
        'FastNUMATopologyFilter',
        'PciPassthroughFilter',
    ]

    def host(self, name, *args, arch='x86_64', **kwargs):
        runs = objects.HVSpec(arch=arch, hv_type='kvm', vm_mode='hvm')
        return super().host(name, *args, supported_hv_specs=[runs], **kwargs)

    def placed_in(self, name, hosts, **metadata):
        self.aggregate(name, hosts, **metadata)
        (found,) = (
            each.uuid
            for each in objects.AggregateList.get_all(self.context)
            if each.name == name
        )
        for host in hosts:
            self.manager.placement_client.aggregate_add_host(
                self.context, found, rp_uuid=self.nodes[host].uuid
            )

    def service(self, host, **changes):
        context = self.nodes[host].obj_context
        service = objects.Service.get_by_compute_host(context, host)
        service.update(changes)
        service.save()

    def cause(self, *args, changes=None, count=1, **kwargs):
        """The fault's code, and what the log line counts."""
        guests = self.accept(self.spec(*args, **kwargs), count)
        fault = self.assertRaises(
            base.Refused, self.select, guests, **changes or {}
        )
        self.assertEqual([], self.logged('Traceback'))
        code = re.search(r'\[([a-z-]+)\]', str(fault))[1]
        line = self.logged('hosts fit')[-1]
        return code, re.search(rf'hosts fit: (.*) \({code};', line)[1]

    def code(self, *args, **kwargs):
        return self.cause(*args, **kwargs)[0]

    def test_an_image_that_no_host_runs(self):
        self.host('a')
        self.hold(self.host('full'), MEMORY_MB=65536)
        by_filter = '2 image-unsupported [ImagePropertiesFilter]'
        for image, counted in (
            (ARM, by_filter),
            ({'img_hv_type': 'vmware'}, by_filter),
            ({f'trait:{AVX}': 'required'}, f'2 trait-required [{AVX}]'),
            (
                {'hw_numa_nodes': '2'},
                '1 numa-no-fit, 1 numa-no-fit [FastNUMATopologyFilter]',
            ),
            ({'hw_cpu_policy': 'dedicated'}, None),
            ({'os_secure_boot': 'required'}, None),
            ({'trait:CUSTOM_NEVER_CREATED': 'required'}, None),
        ):
            code, line = self.cause(image=image)
            self.assertEqual('image-fits-no-host', code, image)
            self.assertEqual(counted or line, line)

    def test_an_image_trait_that_a_request_filter_adds(self):
        self.flags(group='scheduler', image_metadata_prefilter=True)
        self.host('a')
        self.assertEqual(
            'image-fits-no-host', self.code(image={'hw_disk_bus': 'sata'})
        )

    def test_the_only_host_for_the_image_is_full_or_down(self):
        self.host('a')
        self.hold(self.host('arm', arch='aarch64'), VCPU=32)
        self.assertEqual(
            (
                'no-capacity',
                '1 image-unsupported [ImagePropertiesFilter], '
                '1 provider-full [VCPU]',
            ),
            self.cause(image=ARM),
        )
        self.service('arm', forced_down=True)
        self.assertEqual('hosts-unavailable', self.code(image=ARM))

    def test_extra_specs_that_no_host_meets(self):
        self.host('a')
        for key, name in (
            (
                'aggregate_instance_extra_specs:ssd',
                'AggregateInstanceExtraSpecs',
            ),
            ('capabilities:hypervisor_type', 'ComputeCapabilities'),
        ):
            self.assertEqual(
                ('flavor-fits-no-host', f'1 extra-specs-unmet [{name}Filter]'),
                self.cause({key: 'x'}),
            )
        self.assertEqual(
            ('flavor-fits-no-host', '1 resource-missing [VGPU]'),
            self.cause(VGPU),
        )
        # Guests that leave could raise this figure, so it proves nothing.
        changing = {'capabilities:free_ram_mb': '>= 999999'}
        self.assertEqual('no-suitable-host', self.code(changing))

    def test_a_guest_larger_than_one_allocation_may_be(self):
        vcpu = {'total': 8, 'allocation_ratio': 4.0, 'max_unit': 8}
        self.host('a', inventories={'VCPU': vcpu})
        self.assertEqual(
            ('flavor-fits-no-host', '1 amount-not-allowed [VCPU]'),
            self.cause(vcpus=9),
        )

    def test_hints(self):
        self.host('a')
        other = self.arrive(self.boot()).uuid
        self.assertEqual(
            ('hint-unmet', '1 hint-unmet [DifferentHostFilter]'),
            self.cause(hints={'different_host': other}),
        )
        self.host('b')
        self.hold('a', VCPU=30)
        self.assertEqual('hint-unmet', self.code(hints={'same_host': other}))
        self.hold('b', VCPU=32)
        self.assertEqual('no-capacity', self.code(hints={'same_host': other}))

    def test_hosts_that_are_down_or_disabled(self):
        self.host('off', traits=['COMPUTE_STATUS_DISABLED'])
        self.service(self.host('down'), forced_down=True)
        self.assertEqual(
            (
                'hosts-unavailable',
                '1 host-disabled, 1 host-down [ComputeFilter]',
            ),
            self.cause(),
        )
        self.hold(self.host('full'), DISK_GB=100)
        code, line = self.cause()
        self.assertEqual('no-capacity', code)
        self.assertIn('1 provider-full [DISK_GB]', line)

    def test_no_hosts_at_all(self):
        self.assertEqual(
            ('no-suitable-host', 'Placement has no host'), self.cause()
        )

    def test_a_named_host(self):
        self.host('a')
        self.hold(self.host('full'), MEMORY_MB=65536)
        self.service(self.host('down'), forced_down=True)
        self.assertEqual(
            (
                'requested-host-full',
                '1 provider-full [MEMORY_MB], on host full',
            ),
            self.cause(only='full'),
        )
        forced = {'force_hosts': ['full']}
        self.assertEqual('requested-host-full', self.code(changes=forced))
        self.host('arm', arch='aarch64')
        for ask in (
            {'only': 'down'},
            {'only': 'x'},
            {'only': 'a', 'image': ARM},
        ):
            self.assertEqual('requested-host-refused', self.code(**ask))

    def test_a_named_host_with_the_other_kind_of_guest_is_not_full(self):
        self.host('old', legacy=True)
        self.arrive(self.boot())
        self.assertEqual(
            (
                'requested-host-refused',
                '1 pinned-floating-conflict, on host old',
            ),
            self.cause(PINNED, only='old'),
        )

    def test_several_device_groups_are_judged_without_asking_again(self):
        # AggregateInstanceExtraSpecsFilter would refuse ``group_policy``.
        self.restart([*base.Scheduler.FILTERS, 'FastNUMATopologyFilter'])
        self.host('smt', threads=2)
        for number in range(4):
            self.provider(f'gpu{number}', {'VGPU': 1}, ['OWNER_NOVA'], 'smt')

        def gpus(count):
            groups = {f'resources{n + 1}:VGPU': '1' for n in range(count)}
            return {**groups, 'group_policy': 'none'}

        no_smt = {'trait:COMPUTE_SMT': 'forbidden'}
        self.calls.clear()
        self.assertEqual(
            'thread-policy-unavailable', self.code(gpus(3) | no_smt)
        )
        queries = [c for c in self.calls if 'allocation_candidates' in c]
        self.assertEqual(1, sum('resources2' in query for query in queries))
        self.assertTrue(all('limit=' in query for query in queries), queries)
        self.assertEqual('no-suitable-host', self.code(gpus(5) | no_smt))
        self.boot(gpus(2))
        self.assertEqual('no-capacity', self.code(gpus(3) | no_smt))

    def test_a_few_hosts_can_explain_a_request_for_several_devices(self):
        self.restart([*base.Scheduler.FILTERS, 'FastNUMATopologyFilter'])
        for name in map(str, range(budget.FIRST_BATCH + 1)):
            self.host(name, threads=2)
            self.provider(f'gpu{name}', {'VGPU': 2}, ['OWNER_NOVA'], name)
        self.calls.clear()
        specs = {
            'resources1:VGPU': '1',
            'resources2:VGPU': '1',
            'group_policy': 'none',
            'trait:COMPUTE_SMT': 'forbidden',
        }
        self.assertEqual('thread-policy-unavailable', self.code(specs))
        _, *ours = (c for c in self.calls if 'allocation_candidates' in c)
        self.assertEqual(budget.FIRST_BATCH, len(ours))
        self.assertTrue(all('in_tree=' in query for query in ours), ours)

    def test_a_rebuild(self):
        self.host('a')
        rebuild = {
            'hints': {'_nova_check_type': 'rebuild'},
            'changes': {'force_hosts': ['a'], 'force_nodes': ['a']},
        }
        self.assertEqual(
            (
                'rebuild-image-unsupported',
                '1 image-unsupported [ImagePropertiesFilter], on host a',
            ),
            self.cause(image=ARM, **rebuild),
        )
        rebuild['changes'] = {'force_hosts': ['gone']}
        self.assertEqual('no-suitable-host', self.code(**rebuild))

    def test_a_zone_with_no_host_of_that_kind(self):
        self.placed_in('east', [self.host('a')], availability_zone='east')
        self.placed_in('new', [], availability_zone='new')
        self.host('b', 8, 8, arch='aarch64', traits=[AVX])
        self.provider('gpu', {'VGPU': 1}, ['OWNER_NOVA'], 'b')
        east = {'changes': {'availability_zone': 'east'}}
        self.assertEqual(
            ('zone-unsuitable', '1 resource-missing [VGPU], in zone east'),
            self.cause(VGPU, **east),
        )
        for specs in PINNED, {f'trait:{AVX}': 'required'}:
            self.assertEqual('zone-unsuitable', self.code(specs, **east))
        self.assertEqual('zone-unsuitable', self.code(image=ARM, **east))
        self.assertEqual('flavor-fits-no-host', self.code(vcpus=99, **east))
        self.assertEqual(
            ('zone-unsuitable', 'Placement has no host, in zone new'),
            self.cause(changes={'availability_zone': 'new'}),
        )
        self.boot(VGPU)
        self.assertEqual('no-capacity', self.code(VGPU))
        self.hold('a', VCPU=32)
        self.assertEqual(
            ('no-capacity', '1 provider-full [VCPU], in zone east'),
            self.cause(**east),
        )

    def test_other_tenants_hosts_get_neutral_words(self):
        self.placed_in('theirs', [self.host('a')], filter_tenant_id='other')
        self.assertEqual(
            (
                'no-suitable-host',
                '1 tenant-isolation [AggregateMultiTenancyIsolation]',
            ),
            self.cause(),
        )
        self.flags(
            group='scheduler',
            limit_tenants_to_placement_aggregate=True,
            placement_aggregate_required_for_tenants=True,
        )
        self.assertEqual('no-suitable-host', self.code())
        self.placed_in('ours', [self.host('b', 1)], filter_tenant_id='project')
        self.assertEqual(
            (
                'no-suitable-host',
                '1 provider-too-small [VCPU], in aggregates ours',
            ),
            self.cause(vcpus=8),
        )

    def test_another_package_s_filter_also_judges_a_full_host(self):
        self.flags(
            group='filter_scheduler',
            available_filters=[
                'nova_sched_ext.filters.all_filters',
                f'{__name__}.NotOnAFilter',
            ],
            enabled_filters=['NotOnAFilter'],
        )
        self.manager = type(self.manager)()
        self.host('a1')
        self.hold(self.host('a2'), VCPU=32)
        self.assertEqual(
            ('no-suitable-host', '2 other-filter [NotOnAFilter]'), self.cause()
        )
        self.hold(self.host('b'), VCPU=32)
        self.assertEqual('no-capacity', self.code())

    def test_devices(self):
        self.host('a')
        self.provider('gpu', {'VGPU': 1}, ['OWNER_CYBORG'], 'a')
        self.assertEqual('devices-unavailable', self.code(VGPU))
        asked = objects.InstancePCIRequest(
            count=1,
            alias_name='nic',
            spec=[{'vendor_id': '8086'}],
            request_id=base.new_uuid(),
        )
        changes = {
            'pci_requests': objects.InstancePCIRequests(requests=[asked])
        }
        self.assertEqual(
            ('devices-unavailable', '1 pci-no-fit [PciPassthroughFilter]'),
            self.cause(changes=changes),
        )
        # Nova leaves them unset until the compute has reported its usage.
        self.useFixture(
            fixtures.MockPatch(
                'nova.pci.stats.PciDeviceStats', return_value=None
            )
        )
        self.assertEqual('devices-unavailable', self.code(changes=changes))

    def test_a_move_with_no_other_host(self):
        self.host('a')
        self.assertEqual(
            ('no-suitable-host', '1 source-host'),
            self.cause(changes={'ignore_hosts': ['a']}),
        )

    def test_full_numa_cells_are_a_lack_of_room(self):
        self.host('a', 0, 4, inventories={'PCPU': 8})
        self.arrive(self.boot(PINNED, vcpus=4))
        self.assertEqual(
            ('no-capacity', '1 numa-no-fit [FastNUMATopologyFilter]'),
            self.cause(PINNED),
        )

    def test_a_full_shared_disk_is_a_lack_of_room(self):
        self.shared_disk([self.host('a', inventories={'DISK_GB': 0})], total=1)
        self.boot()
        self.assertEqual(
            ('no-capacity', '1 provider-full [DISK_GB]'), self.cause()
        )

    def test_a_full_cloud_costs_no_call_for_each_host(self):
        for number in range(12):
            self.hold(self.host(f'h{number}'), MEMORY_MB=65536)
        self.calls.clear()
        self.assertEqual(
            ('no-capacity', '12 provider-full [MEMORY_MB]'), self.cause()
        )
        self.assertLessEqual(len(self.calls), 5, self.calls)

    def as_a_large_cloud(self, **constants):
        self.addCleanup(budget.forget)
        constants['_MOST_HOSTS_OF_A_SMALL_CLOUD'] = 1
        for name, value in constants.items():
            self.useFixture(fixtures.MockPatchObject(budget, name, value))

    def test_the_failures_of_a_large_cloud_share_their_reads(self):
        self.as_a_large_cloud(_PERIOD_SECONDS=3600)
        for name in 'ab':
            self.hold(self.host(name), VCPU=31)
        asks = (
            ('no-capacity', {}),
            ('flavor-fits-no-host', {'vcpus': 99}),
            ('image-fits-no-host', {'image': {f'trait:{AVX}': 'required'}}),
        )
        for _ in range(2):
            self.calls.clear()
            for code, ask in asks:
                self.assertEqual(code, self.code(**ask))
        self.assertEqual(len(asks), len(self.calls), self.calls)
        # Once the period is over, a change in the cloud is seen.
        self.hold(self.host('large', 32), VCPU=127)
        self.as_a_large_cloud(_PERIOD_SECONDS=0)
        self.assertEqual('no-capacity', self.code(vcpus=99))

    def test_a_spent_budget_gives_a_neutral_code_and_no_wrong_one(self):
        for name in 'abc':
            self.host(name, 1)
        self.hold(self.host('large', 32), MEMORY_MB=65536)
        codes = []
        for size in range(0, 400, 40):
            self.as_a_large_cloud(_BUDGET=size, _PERIOD_SECONDS=0)
            code, line = self.cause(vcpus=99)
            self.assertEqual(code != 'no-capacity', 'to save work' in line)
            codes.append(code)
        self.assertEqual(
            ['no-suitable-host', 'no-capacity'], list(dict.fromkeys(codes))
        )
