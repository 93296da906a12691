"""``cache_hosts`` against nova's own loading, on real databases."""

import concurrent.futures
import datetime
import gc
import inspect
import os
import random
import weakref

import fixtures
from nova import context
from nova import objects
from nova import version
from nova.db.main import api as db
from nova.scheduler import filters as nova_filters
from nova.scheduler import host_manager
from nova.scheduler import manager
from oslo_utils import fixture as utils_fixture
import pytest

from nova_sched_ext.scheduler import current
from nova_sched_ext.scheduler.request import Request
from tests import wiring
from tests.scheduler import base

STEPS = int(os.environ.get('NSE_CACHE_STEPS', 18))
NIC = {'vendor_id': '8086', 'product_id': '1520'}


class Vandal(nova_filters.BaseHostFilter):
    """Another package's filter, which edits whatever it can reach."""

    def host_passes(self, state, spec):
        cell = state.numa_topology.cells[0]
        cell.pinned_cpus.update(cell.pcpuset)
        cell.siblings[0].clear()
        cell.mempages[0].used += 1
        cell.memory = 1
        state.pci_stats.pools[0]['count'] = 0
        state.pci_stats.numa_topology.cells.append(cell)
        state.supported_instances[0][0] = 'mips'
        state.metrics.objects.append(objects.MonitorMetric())
        state.stats['edited'] = state.limits['edited'] = 'yes'
        return True


def described(state):
    """All that a filter could see of a HostState."""
    found = dict(vars(state))
    for name in 'numa_topology', 'metrics':
        found[name] = _plain(found[name])
    if pci := found['pci_stats']:
        assert pci.numa_topology is state.numa_topology
        found['pci_stats'] = pci.pools, len(pci.dev_filter.specs)
    found['instances'] = sorted(found['instances'])
    found['service'] = type(state.service), dict(state.service)
    return found


def _plain(value):
    if hasattr(value, 'obj_attr_is_set'):
        names = filter(value.obj_attr_is_set, value.fields)
        return {name: _plain(getattr(value, name)) for name in names}
    return list(map(_plain, value)) if isinstance(value, list) else value


class Cloud(base.Scheduler):
    NUMBER_OF_CELLS = 2
    FILTERS = [
        *wiring.RULE_FILTERS,
        'FastNUMATopologyFilter',
        'PciPassthroughFilter',
    ]
    OPTIONS = {'cache_hosts': True}

    def add(self, name, **node):
        pool = objects.PciDevicePool(
            **NIC, numa_node=0, count=3, tags={'dev_type': 'type-PCI'}
        )
        return self.host(
            name,
            8,
            16,
            threads=2,
            pci_device_pools=objects.PciDevicePoolList(objects=[pool]),
            supported_hv_specs=[
                objects.HVSpec.from_list(['x86_64', 'kvm', 'hvm'])
            ],
            host_ip='192.0.2.1',
            **node,
        )

    def cached(self, uuids=None):
        hosts = self.manager.host_manager
        with current.serving(Request(None, self.context, hosts)):
            return list(
                hosts.get_host_states_by_uuids(self.context, uuids, None)
            )

    def assert_fresh(self, uuids=None):
        novas = inspect.unwrap(
            host_manager.HostManager.get_host_states_by_uuids
        )
        fresh = novas(self.manager.host_manager, self.context, uuids, None)
        self.assertEqual(
            list(map(described, fresh)),
            list(map(described, self.cached(uuids))),
        )

    def service(self, name):
        target = self.nodes[name].obj_context
        return objects.Service.get_by_compute_host(target, name)


@pytest.mark.core
class Seeded(Cloud):
    def setUp(self):
        super().setUp()
        # Every write has the same updated_at, as within one second in MySQL.
        self.clock = self.useFixture(utils_fixture.TimeFixture())
        self.rng = random.Random(int(os.environ.get('NSE_CACHE_SEED', 1)))
        self.guests, self.added, self.placed = [], 0, 0
        for _ in range(5):
            self.add_node()

    def test_cache_changes_nothing(self):
        steps = [
            self.boot_some,
            self.boot_some,
            self.move,
            self.delete,
            self.change_node,
            self.change_service,
            self.add_node,
            self.remove_node,
            self.boot_with_a_cell_down,
        ] * (STEPS // 9)
        self.rng.shuffle(steps)
        for step in self.boot_some, *steps:
            step()
            uuids = [node.uuid for node in self.nodes.values()]
            self.assert_fresh(self.rng.choice([None, uuids, uuids[1:]]))
        self.assertGreater(self.placed, STEPS // 4)

    def select_both_ways(self, guests, **changes):
        """True if they were placed. The claims made with the cache stand."""
        answers = []
        for cache in False, True:
            for guest in guests:
                self.release(guest)
            self.flags(group='nova_sched_ext', cache_hosts=cache)
            # Ties go by chance, and by the picks of the moment before.
            random.seed(self.placed)
            try:
                self.select(guests, **changes)
            except base.Refused as fault:
                answers.append(str(fault))
            else:
                answers.append(
                    [(g.host, g.alternates, self.held(g)) for g in guests]
                )
        self.assertEqual(*answers)
        placed = isinstance(answers[0], list)
        self.placed += placed * len(guests)
        return placed

    def boot_some(self):
        spec = self.spec(self.rng.choice([{}, base.PINNED, base.PINNED]))
        if self.rng.random() < 0.5:
            spec.pci_requests.requests = [
                objects.InstancePCIRequest(
                    count=1, spec=[NIC], request_id=None, numa_policy=None
                )
            ]
        guests = self.accept(spec, self.rng.choice([1, 1, 3]))
        if self.select_both_ways(guests):
            # Their claims must not have reached the cache.
            self.assert_fresh()
            self.guests += map(self.arrive, guests)

    def boot_with_a_cell_down(self):
        down = self.cell_mappings[self.rng.choice(['cell1', 'cell2'])].uuid
        real = db.model_query

        def query(target, *args, **kwargs):
            if target.cell_uuid == down:
                raise OSError('the database is down')
            return real(target, *args, **kwargs)

        guests = self.accept(self.spec())
        with fixtures.MockPatchObject(db, 'model_query', query):
            self.select_both_ways(guests)
            uuids = [node.uuid for node in self.nodes.values()]
            self.assert_fresh(uuids)
            self.assertNotIn(down, {s.cell_uuid for s in self.cached(uuids)})
        self.release(guests[0])

    def move(self):
        if self.guests:
            guest = self.guests.pop(self.rng.randrange(len(self.guests)))
            self.start_move(guest)
            self.select_both_ways(
                [guest],
                ignore_hosts=[guest.host],
                requested_destination=objects.Destination(
                    cell=self.cells[guest.host]
                ),
            )

    def delete(self):
        if self.guests:
            guest = self.guests.pop(0)
            guest.instance.destroy()
            self.release(guest)
            self.nodes[guest.host].vcpus_used -= guest.spec.vcpus
            self.nodes[guest.host].save()

    def change_node(self):
        node = self.rng.choice(list(self.nodes.values()))
        for name, values in (
            ('free_disk_gb', [None]),
            ('free_disk_gb', [40, 60]),
            ('stats', [{'failed_builds': 0, 'io_workload': 2}]),
            ('free_ram_mb', [1000, 50000]),
        ):
            setattr(node, name, self.rng.choice(values))
            node.save()
            self.assert_fresh()
        topology = objects.NUMATopology.obj_from_db_obj(node.numa_topology)
        topology.cells[0].memory_usage += 1
        node.numa_topology = topology._to_json()
        node.save()

    def change_service(self):
        service = self.service(self.rng.choice(list(self.nodes)))
        self.clock.advance_time_delta(datetime.timedelta(seconds=1))
        service.report_count += 1
        service.save()
        self.assert_fresh()
        service.forced_down = not service.forced_down
        service.save()

    def add_node(self):
        self.added += 1
        self.add(f'host{self.added}', cell=f'cell{self.added % 2 + 1}')

    def remove_node(self):
        name = self.rng.choice(list(self.nodes))
        self.nodes.pop(name).destroy()
        self.guests = [guest for guest in self.guests if guest.host != name]


class Cache(Cloud):
    def test_parses_only_what_changed_and_keeps_no_token(self):
        for name in 'abc':
            self.add(name)
        before = {s.host: s.numa_topology for s in self.cached()}
        self.arrive(self.boot(base.PINNED, only='a'))
        self.arrive(self.boot(only='b'))
        kept = {
            s.host for s in self.cached() if s.numa_topology is before[s.host]
        }
        self.assertEqual({'b', 'c'}, kept)

        self.context = context.get_admin_context()
        self.context.auth_token = 'a-secret'
        self.arrive(self.boot(only='c'))
        self.boot()
        self.context = None
        gc.collect()
        holders = [
            each
            for each in gc.get_objects()
            if isinstance(each, objects.ComputeNode)
            and getattr(each._context, 'auth_token', None) == 'a-secret'
        ]
        self.assertEqual([], holders)

    def test_deleted_node_is_evicted_and_a_full_one_kept(self):
        for name in 'abc':
            self.add(name)
        held = {s.host: weakref.ref(s.numa_topology) for s in self.cached()}
        self.nodes['a'].destroy()
        self.cached([self.nodes['b'].uuid])
        gc.collect()
        self.assertEqual({'b', 'c'}, {name for name in held if held[name]()})

    def test_sighup_empties_it(self):
        self.add('a')
        self.cached()
        self.flags(group='pci', device_spec=['{"vendor_id": "8086"}'])
        self.manager.reset()
        self.assert_fresh()

    def test_odd_records_give_what_nova_gives(self):
        self.add('no-service')
        self.cached()
        db.service_update(
            self.nodes['no-service'].obj_context,
            self.service('no-service').id,
            {'host': 'renamed'},
        )
        self.host('no-numa', numa=False)
        self.add('twice')
        with context.target_cell(
            self.context, self.cell_mappings['cell2']
        ) as target:
            row = db.compute_node_get(
                self.nodes['twice'].obj_context, self.nodes['twice'].id
            )
            db.compute_node_create(
                target, {**row, 'uuid': base.new_uuid(), 'vcpus': 99}
            )
        self.assert_fresh()
        # Nova mends a missing ratio in the database while it parses.
        node = self.nodes['no-numa']
        db.compute_node_update(
            node.obj_context, node.id, {'cpu_allocation_ratio': 0.0}
        )
        (state,) = self.cached([node.uuid])
        self.assertEqual(4.0, state.cpu_allocation_ratio)
        self.assert_fresh()

    def test_another_packages_edits_end_with_the_request(self):
        self.add('a')
        section = 'filter_scheduler'
        options = manager.CONF[section]
        self.flags(
            group=section,
            available_filters=[
                *options.available_filters,
                f'{__name__}.Vandal',
            ],
            enabled_filters=[*options.enabled_filters, 'Vandal'],
        )
        self.manager = manager.SchedulerManager()
        for _ in range(2):
            self.boot(base.PINNED)
            self.assert_fresh()

    def test_untested_release_warns_once_and_uses_novas_path(self):
        self.useFixture(
            fixtures.MockPatchObject(
                version.version_info, 'release_string', return_value='99.0.0'
            )
        )
        self.restart()
        self.add('a')
        self.boot()
        (first,), (second,) = self.cached(), self.cached()
        self.assertIsNot(first.numa_topology, second.numa_topology)
        (line,) = self.logged('cache_hosts has no effect')
        self.assertIn('nova 99.0.0', line)

    @pytest.mark.core
    def test_parallel_requests_each_see_their_own_writes(self):
        names = [self.add(name) for name in 'abcd']

        def report_and_consume(name):
            node, spec = self.nodes[name], self.spec(base.PINNED)
            for used in range(4):
                node.vcpus_used = used
                node.save()
                states = {state.host: state for state in self.cached()}
                self.assertEqual(used, states[name].vcpus_used)
                for state in states.values():
                    self.assertFalse(state.numa_topology.cells[0].pinned_cpus)
                    state.consume_from_request(spec.obj_clone())
                    self.assertTrue(state.numa_topology.cells[0].pinned_cpus)

        with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(report_and_consume, names))
        self.assert_fresh()
