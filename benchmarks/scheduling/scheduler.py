"""Nova's real scheduler on an embedded cloud, with a stopwatch."""

import collections
from collections.abc import Callable, Iterator
import contextlib
import dataclasses
import gc
import itertools
import time
from typing import Any, NamedTuple

from nova import context as nova_context
from nova import objects
from nova.scheduler import manager
from nova.scheduler import utils as scheduler_utils
import oslo_messaging
import psutil
import sqlalchemy

from benchmarks.scheduling import cloud as clouds
from nova_sched_ext.checks.config import classes
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.planner.to_nova import convert
from nova_sched_ext.planner.to_nova import specs
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.simulator.embedded import services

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


STOCK = Setup(False, 'NUMATopologyFilter')
OURS = Setup(True, 'FastNUMATopologyFilter')
OURS_WITH_NOVA_NUMA = Setup(True, 'NUMATopologyFilter')
STOCK_WITHOUT_NUMA = Setup(False, None)
OURS_WITHOUT_NUMA = Setup(True, None)


@dataclasses.dataclass
class Sample:
    """One request. Times are CPU seconds of the whole process."""

    placed: int = 0
    whole: float = 0.0
    filter_and_weigh: float = 0.0
    #: By filter or weigher, with nova's bookkeeping around it.
    seconds: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    #: How many hosts each of them was given, over all passes.
    hosts: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    placement_calls: list[str] = dataclasses.field(default_factory=list)
    database_calls: int = 0


@contextlib.contextmanager
def running(setup: Setup, shape: clouds.Shape) -> Iterator['Scheduler']:
    cloud = clouds.build(shape)
    cloud = dataclasses.replace(cloud, options=_options(setup, shape))
    with services.running(cloud) as nova:
        yield Scheduler(nova)


def _options(setup: Setup, shape: clouds.Shape) -> dict[str, Any]:
    plugin, numa = setup.plugin, setup.numa_filter
    return {
        # Every host must reach the filters.
        'scheduler': {
            'max_placement_results': shape.hosts * clouds.GPUS_PER_HOST
        },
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
    def __init__(self, nova: services.Embedded) -> None:
        self._nova = nova
        self._context = nova_context.get_admin_context()
        self._manager = manager.SchedulerManager()
        self._serial = itertools.count()
        self._sample = Sample()
        self._lap: tuple[str, float] | None = None
        self._report_guests()
        self._attach_stopwatch()

    def schedule(self, request: clouds.Request, settle: bool = True) -> Sample:
        """Time one request, then give back what it claimed."""
        uuids = [
            names.uuid_of('asked', str(next(self._serial)))
            for _ in range(request.count)
        ]
        spec = self._spec(request, uuids[0])
        if settle:
            gc.collect()
        sample = self._sample = Sample()
        started = time.process_time()
        selections = []
        with contextlib.suppress(oslo_messaging.ExpectedException):
            selections = self._manager.select_destinations(
                self._context,
                spec_obj=spec,
                instance_uuids=uuids,
                return_objects=True,
                return_alternates=True,
            )
        sample.whole = time.process_time() - started
        sample.placed = len(selections)
        self._sample = Sample()
        for uuid, (chosen, *_) in zip(uuids, selections, strict=False):
            # Nova remembers a group's member until its compute reports.
            self._manager.delete_instance_info(
                self._context, chosen.service_host, uuid
            )
            self._nova.placement.delete_allocation_for_instance(
                self._context, uuid, force=True
            )
        return sample

    def churn(self, requests: int) -> tuple[int, int]:
        """Serve a mix of requests. Returns resident bytes and live objects.

        The picks of the last two minutes are left out of the count: how many
        there are depends on the machine's speed.
        """
        mix = clouds.FLOATING, clouds.PINNED, clouds.GROUPED, clouds.REFUSED
        for request in itertools.islice(itertools.cycle(mix), requests):
            self.schedule(request, settle=False)
        gc.collect()
        live = len(gc.get_objects()) - len(inflight._ended)
        return psutil.Process().memory_info().rss, live

    def refuse_wide_guest(self, host_cells: int) -> float:
        """Seconds to refuse a 6-cell guest on a host with 5 free cells."""
        cells = [clouds.cell(n, 8, 2, 16384) for n in range(host_cells)]
        cells[5:] = [
            dataclasses.replace(cell, pinned_cpus=cell.pcpuset)
            for cell in cells[5:]
        ]
        hosts = self._manager.host_manager
        host = hosts.host_state_cls('wide', 'wide', None)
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
        if list(hosts.enabled_filters[-1].filter_all([host], spec)):
            raise RuntimeError('The wide guest was not refused.')
        self._lap = None
        return time.process_time() - started

    def _spec(self, request: clouds.Request, uuid: str) -> Any:
        spec = specs.build(model.Guest(uuid, 'asked', request.flavor), {})
        spec.num_instances = request.count
        # What the API records for a port on a tenant network.
        spec.network_metadata = objects.NetworkMetadata(
            physnets=set(), tunneled=True
        )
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

    def _attach_stopwatch(self) -> None:
        hosts = self._manager.host_manager
        hosts.get_filtered_hosts = self._phase(hosts.get_filtered_hosts)
        hosts.get_weighed_hosts = self._phase(hosts.get_weighed_hosts)
        for step in hosts.enabled_filters:
            step.filter_all = self._step(step, step.filter_all)
        for step in hosts.weighers:
            step.weigh_objects = self._step(step, step.weigh_objects)
        self._nova.listeners.append(self._on_placement_call)
        sqlalchemy.event.listen(
            sqlalchemy.Engine, 'before_cursor_execute', self._on_statement
        )

    def _phase(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(hosts: Any, *args: Any) -> Any:
            # Nova copies each host's candidates lazily, which is no filter.
            hosts = list(hosts)
            started = time.process_time()
            result = method(hosts, *args)
            self._begin_lap(None)
            self._sample.filter_and_weigh += time.process_time() - started
            return result

        return timed

    def _step(self, step: Any, method: Callable[..., Any]) -> Any:
        def timed(hosts: Any, spec: Any) -> Any:
            self._begin_lap(type(step).__name__)
            self._sample.hosts[type(step).__name__] += len(hosts)
            return method(hosts, spec)

        return timed

    def _begin_lap(self, name: str | None) -> None:
        """A step lasts until the next begins, since filters may be lazy."""
        now = time.process_time()
        if self._lap:
            self._sample.seconds[self._lap[0]] += now - self._lap[1]
        self._lap = (name, now) if name else None

    def _on_placement_call(self, request: Any, response: Any) -> None:
        path = request.path_url.partition('?')[0].split('/')
        # Every second segment is a UUID.
        call = f'{request.method} {"/".join(path[1::2])}'
        self._sample.placement_calls.append(call)

    def _on_statement(self, connection: Any, *_: Any) -> None:
        if 'placement' not in connection.engine.url.database.split('/')[-1]:
            self._sample.database_calls += 1
