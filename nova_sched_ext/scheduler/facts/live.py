"""The reads that a live scheduler makes, with the hook or without."""

import abc
import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from nova import exception
import nova.conf
from oslo_log import log as logging

from nova_sched_ext import conf
from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.scheduler.facts import base
from nova_sched_ext.scheduler.facts import census
from nova_sched_ext.scheduler.facts import members
from nova_sched_ext.scheduler.facts import occupants
from nova_sched_ext.scheduler.facts import usable
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request_state import RequestState
from nova_sched_ext.scheduler.sizes import Size

LOG = logging.getLogger(__name__)


class LiveFacts(base.Facts):
    parallel = True

    def __init__(self, request: RequestState) -> None:
        config = nova.conf.CONF
        self.settings = conf.read(config)
        self.enabled_filters: Collection[str] = (
            config.filter_scheduler.enabled_filters
        )
        self.default_zone: str = config.default_availability_zone
        self.queries: list[Query] = []
        self._request = request
        self._failed_cells: set[str] = set()

    @abc.abstractmethod
    def _all_aggregates(self) -> Iterable[Any]: ...

    def fresh_usage(self, host: Host) -> Mapping[str, int] | None:
        body = self._request.placement.get(
            f'/resource_providers/{host.uuid}/usages'
        )
        return None if body is None else dict(body['usages'])

    def usable_bounds(
        self,
        host: Host,
        resource_class: str,
        capacity: int,
        *,
        thorough: bool = False,
    ) -> tuple[int, int | None]:
        return usable.bounds(host, resource_class, capacity, thorough)

    def usable(
        self, host: Host, resource_class: str, capacity: int
    ) -> int | None:
        placement = self._request.placement
        return usable.read(placement, host, resource_class, capacity)

    def occupants(self, host: Host) -> base.Occupants | model.Refusal:
        # A database that is down must not cost a time-out for each host.
        if host.state.cell_uuid not in self._failed_cells:
            try:
                found = occupants.read(self._request, host)
            except Exception as error:
                LOG.exception('Cannot read the guests of host %s', host.name)
                # An error of nova's own concerns one guest, so the cell's
                # other hosts can still be read.
                if not isinstance(error, exception.NovaException):
                    self._failed_cells.add(host.state.cell_uuid)
            else:
                return found or model.Refusal(reasons.PLACEMENT_UNAVAILABLE)
        return model.Refusal(reasons.GUESTS_UNREADABLE)

    def held_before(self, host: Host) -> Mapping[str, int]:
        return occupants.held_before(self._request, host)

    def members(self) -> base.Members:
        return members.locate(self._request)

    def guests_by_size(self) -> Mapping[Size, int]:
        spec = self._request.spec
        zone = field(spec, 'availability_zone')
        return census.guests_by_size(spec.flavor, zone)

    def is_move(self) -> bool:
        return members.is_move(self._request)

    def aggregates_of(self, host_name: str) -> Sequence[Any]:
        once = self._request.once
        if state := once(self._index_offered).get(host_name):
            aggregates: Sequence[Any] = state.aggregates
            return aggregates
        return once(self._index_aggregates).get(host_name, ())

    def _index_offered(self, request: RequestState) -> dict[str, Any]:
        return {host.name: host.state for host in request.seen_hosts()}

    def _index_aggregates(self, request: RequestState) -> dict[str, list[Any]]:
        by_host = collections.defaultdict(list)
        for aggregate in self._all_aggregates():
            for host in aggregate.hosts:
                by_host[host].append(aggregate)
        return by_host
