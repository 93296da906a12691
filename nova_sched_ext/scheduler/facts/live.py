"""The reads that a live scheduler makes, with the hook or without."""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
import functools
import time
from typing import Any

from nova import context as nova_context
from nova import exception
from nova import objects
import nova.conf
import os_resource_classes as orc
from oslo_log import log as logging

from nova_sched_ext import conf
from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.facts import base
from nova_sched_ext.scheduler.facts import census
from nova_sched_ext.scheduler.facts import members
from nova_sched_ext.scheduler.facts import occupants
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request_state import RequestState
from nova_sched_ext.scheduler.sizes import Size
from nova_sched_ext.scheduler.usage import Usage

LOG = logging.getLogger(__name__)

_HOST_STATE_FIELDS = {
    orc.VCPU: ('vcpus_total', 'cpu_allocation_ratio'),
    orc.MEMORY_MB: ('total_usable_ram_mb', 'ram_allocation_ratio'),
    orc.DISK_GB: ('total_usable_disk_gb', 'disk_allocation_ratio'),
}
# The capacity and the usable amount that were last read, by provider and
# resource class. An entry holds only while Placement reports that capacity.
_USABLE: dict[tuple[str, str], tuple[int, int]] = {}


class LiveFacts(base.Facts):
    """Without the hook, the facts must ask Placement themselves."""

    parallel = True
    supervised = False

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
        self._usage: Usage | None = None

    @property
    def usage(self) -> Usage:
        if self._usage is None:
            self._usage = self._read_usage()
        return self._usage

    def note_claim(self, candidate: candidates.Candidate) -> None:
        # If the usage has not been read yet, the read will include the claim.
        if self._usage is not None:
            self._usage.claim(candidate)

    def may_have_metadata(self, key: str) -> bool:
        return True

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
        """Works back from Placement's capacity, by the compute's own ratio.

        An operator may have set a higher ratio in Placement. The bounds are
        then wrong if over half is reserved, or if the ratio hides the reserve.
        """
        read = _USABLE.get((host.uuid, resource_class))
        if read and read[0] == capacity:
            return read[1], read[1]
        total_field, ratio_field = _HOST_STATE_FIELDS[resource_class]
        total = getattr(host.state, total_field)
        ratio = getattr(host.state, ratio_field)
        if not total or not ratio:
            return 0, None
        if capacity == int(total * ratio):
            return total, total
        implied = int(capacity / ratio)
        if thorough or implied > total:
            # The reserve cannot be inferred, so assume at most half.
            return min(implied, total // 2), total
        return implied, total

    def usable(
        self, host: Host, resource_class: str, capacity: int
    ) -> int | None:
        inventory = self._request.placement.get(
            f'/resource_providers/{host.uuid}/inventories/{resource_class}'
        )
        if inventory is None:
            return None
        usable: int = inventory['total'] - inventory['reserved']
        _USABLE[host.uuid, resource_class] = capacity, usable
        return usable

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

    def _all_aggregates(self) -> Iterable[Any]:
        context = nova_context.get_admin_context()
        return list(objects.AggregateList.get_all(context))

    def _read_usage(self) -> Usage:
        """Summarise every host in one call.

        Only /allocation_candidates gives traits and usage in bulk. It lists
        the whole tree of each host that matches, so we ask for a resource
        that all of the offered hosts have.
        """
        usage = Usage()
        hosts = [h for h in self._request.seen_hosts() if h.last_candidates]
        if not hosts:
            return usage
        held = candidates.held_on(hosts[0].last_candidates[0], hosts[0].uuid)
        # Not every host has these: one has VCPU where another has PCPU, and a
        # shared pool may supply the disk.
        varies = (orc.VCPU, orc.PCPU, orc.DISK_GB)
        common = min(
            held,
            key=lambda name: (name in varies, name != orc.MEMORY_MB),
            default=orc.MEMORY_MB,
        )
        amount = held.get(common, 1)
        url = f'/allocation_candidates?resources={common}:{amount}'
        if len(hosts) == 1:
            url += f'&in_tree={hosts[0].uuid}'
        asked_at = time.monotonic()
        if body := self._request.placement.get(url):
            summaries = body['provider_summaries']
            usage.absorb(summaries, asked_at, time.monotonic())
        return usage


class HookedFacts(LiveFacts):
    """The hook passes on Placement's replies and nova's aggregates."""

    supervised = True

    def __init__(self, request: RequestState) -> None:
        super().__init__(request)
        self._usage = Usage()

    def may_have_metadata(self, key: str) -> bool:
        return key in self._metadata_keys

    @functools.cached_property
    def _metadata_keys(self) -> set[str]:
        found = (field(a, 'metadata') or () for a in self._all_aggregates())
        return set().union(*found)

    def _all_aggregates(self) -> Iterable[Any]:
        return list(self._request.host_manager.aggs_by_id.values())
