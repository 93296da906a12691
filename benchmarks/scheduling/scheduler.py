"""Nova's real scheduler on an embedded cloud, with a stopwatch."""

import collections
import dataclasses
import gc
import itertools
import sys
import time
import types
from typing import Any, NamedTuple

from nova import context as nova_context
from nova import objects
from nova.conf import CONF
from nova.scheduler import manager
from nova.scheduler import utils as scheduler_utils
import oslo_messaging
from oslo_versionedobjects import fields
import psutil
import sqlalchemy

from benchmarks.scheduling import baseline
from benchmarks.scheduling import cloud as clouds
from benchmarks.scheduling import computes
from benchmarks.scheduling import stopwatch
from nova_sched_ext.checks.config import classes
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.scheduler.hook.cache.manager import CachingHostManager
from nova_sched_ext.scheduler.hook.diagnosis import budget
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.embedded import sqlite

RULE_FILTERS = (
    'CPUAccountingFilter',
    'SMTPolicyFilter',
    'ProviderOwnerFilter',
    'OvercommitFilter',
    'SpreadConstraintFilter',
)


class Setup(NamedTuple):
    """What is enabled besides nova's default filters and weighers."""

    plugin: bool
    numa_filter: str | None
    cache: bool = False
    #: Another checkout to take the plugin from.
    checkout: str | None = None
    #: Whether ``max_placement_results`` keeps its default.
    default_limit: bool = False


STOCK = Setup(False, 'NUMATopologyFilter')
CACHED = Setup(True, 'FastNUMATopologyFilter', cache=True)
DEFAULT = Setup(True, 'FastNUMATopologyFilter')
WITH_NOVA_NUMA = Setup(True, 'NUMATopologyFilter')
STOCK_WITHOUT_NUMA = Setup(False, None)
WITHOUT_NUMA = Setup(True, None)

#: The share of the nodes that changes before each request.
CHURN = 0.05


def _options(setup: Setup, size: int) -> dict[str, Any]:
    plugin, numa = setup.plugin, setup.numa_filter
    return {
        'nova_sched_ext': {'cache_hosts': setup.cache},
        # Every host must reach the filters.
        'scheduler': {}
        if setup.default_limit
        else {'max_placement_results': size * clouds.GPUS_PER_HOST},
        'filter_scheduler': {
            # The computes' reports are played below, not read at start-up.
            'track_instance_changes': False,
            'available_filters': [classes.NOVA_ALL_FILTERS]
            + [classes.OUR_ALL_FILTERS] * plugin,
            'enabled_filters': [
                *classes.DEFAULT_FILTERS,
                *RULE_FILTERS * plugin,
                *filter(None, [numa]),
            ],
            'weight_classes': [classes.NOVA_ALL_WEIGHERS]
            + [classes.OUR_ALL_WEIGHERS] * plugin,
        },
    }


class Scheduler:
    def __init__(self, nova: services.Embedded, setup: Setup) -> None:
        for group, values in _options(setup, len(nova.cloud.hosts)).items():
            for name, value in values.items():
                CONF.set_override(name, value, group)
        if setup.checkout:
            baseline.use(setup.checkout, cache=setup.cache)
        self._nova = nova
        self._context = nova_context.get_admin_context()
        self._manager = manager.SchedulerManager()
        self._serial = itertools.count()
        self._report_guests()
        self._stopwatch = stopwatch.Stopwatch(nova, self._manager.host_manager)
        *_, cell = nova.databases.cell_paths.values()
        self._computes = computes.Computes(
            sqlalchemy.create_engine(sqlite.url(cell))
        )

    def play_computes(self, churn: float) -> None:
        self._computes.report(churn)

    def schedule(
        self, request: clouds.Request, settle: bool = True
    ) -> stopwatch.Sample:
        """Time one request, then give back what it claimed."""
        uuids = [
            names.uuid_of('asked', str(next(self._serial)))
            for _ in range(request.count)
        ]
        spec = self._spec(request, uuids[0])
        if settle:
            gc.collect()
        sample = self._stopwatch.restart()
        started = time.process_time()
        selections = []
        try:
            selections = self._manager.select_destinations(
                self._context,
                spec_obj=spec,
                instance_uuids=uuids,
                return_objects=True,
                return_alternates=True,
            )
        except oslo_messaging.ExpectedException as refused:
            sample.fault = str(refused.exc_info[1])
        sample.whole = time.process_time() - started
        sample.placed = len(selections)
        self._stopwatch.restart()
        for uuid, (chosen, *_) in zip(uuids, selections, strict=False):
            # Nova remembers a group's member until its compute reports.
            self._manager.delete_instance_info(
                self._context, chosen.service_host, uuid
            )
            self._nova.placement.delete_allocation_for_instance(
                self._context, uuid, force=True
            )
        return sample

    def fail(
        self, request: clouds.Request, times: int
    ) -> list[stopwatch.Sample]:
        """Time failures that follow none which they could learn from."""
        budget.forget()
        return [self.schedule(request) for _ in range(times)]

    def serve_mix(self, requests: int) -> tuple[int, int]:
        """Returns resident bytes, and how many objects live."""
        mix = clouds.FLOATING, clouds.PINNED, clouds.GROUPED, clouds.REFUSED
        for request in itertools.islice(itertools.cycle(mix), requests):
            self.play_computes(CHURN)
            self.schedule(request, settle=False)
        gc.collect()
        # How many picks are of the last two minutes depends on the machine.
        live = len(gc.get_objects()) - len(inflight._ended)
        return self.resident_bytes(), live

    def resident_bytes(self) -> int:
        return int(psutil.Process().memory_info().rss)

    def cache_bytes(self) -> int:
        """The size of every object that the host cache holds."""
        cache = CachingHostManager.of(self._manager.host_manager)
        shared = type, types.ModuleType, types.FunctionType, fields.Field
        seen, waiting, total = set(), [cache._cells], 0
        while waiting:
            each = waiting.pop()
            if id(each) not in seen and not isinstance(each, shared):
                seen.add(id(each))
                total += sys.getsizeof(each)
                waiting += gc.get_referents(each)
        return total

    def refuse_wide_guest(self, host_cells: int) -> float:
        """Seconds to refuse a 6-cell guest on a host with 5 free cells."""
        cells = [clouds.cell(n, 8, 2, 16384) for n in range(host_cells)]
        cells[5:] = [
            dataclasses.replace(cell, pinned_cpus=cell.pcpuset)
            for cell in cells[5:]
        ]
        loaded = self._manager.host_manager
        host = loaded.host_state_cls('wide', 'wide', None)
        host.numa_topology = convert.host_topology(cells)
        host.cpu_allocation_ratio = host.ram_allocation_ratio = 1.0
        host.allocation_candidates = [{'mappings': {}}]
        flavor = model.Flavor(
            'wide',
            12,
            6144,
            extra_specs={'hw:cpu_policy': 'dedicated', 'hw:numa_nodes': '6'},
        )
        guest = model.Guest(names.uuid_of('asked', 'wide'), 'wide', flavor)
        spec = specs.build(guest, {})
        started = time.process_time()
        if list(loaded.enabled_filters[-1].filter_all([host], spec)):
            raise RuntimeError('The wide guest was not refused.')
        return time.process_time() - started

    def _spec(self, request: clouds.Request, uuid: str) -> Any:
        spec = specs.build(model.Guest(uuid, 'asked', request.flavor), {})
        spec.num_instances = request.count
        # What the API records for a port on a tenant network.
        spec.network_metadata = objects.NetworkMetadata(
            physnets=set(), tunneled=True
        )
        if request.image_trait:
            # A tenant can upload a new image for each boot.
            spec.image.id = spec.image.properties.os_admin_user = uuid
            spec.image.properties.traits_required = [request.image_trait]
        if request.in_group:
            spec.instance_group = objects.InstanceGroup.get_by_uuid(
                self._context, clouds.GROUP.uuid
            )
            scheduler_utils.setup_instance_group(self._context, spec)
        return spec

    def _report_guests(self) -> None:
        """As computes do. Nova would else query each host's guests."""
        by_host = collections.defaultdict(list)
        for guest in self._nova.cloud.guests:
            by_host[guest.host].append(objects.Instance(uuid=guest.uuid))
        for host, guests in by_host.items():
            self._manager.update_instance_info(
                self._context, host, objects.InstanceList(objects=guests)
            )
