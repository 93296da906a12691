"""What a failed request asked for, by its flavor, its image and its place."""

import copy
import functools
from typing import Any, NamedTuple
from urllib import parse

from nova import exception
from nova import objects
from nova.scheduler import utils as scheduler_utils
from nova.virt import hardware
import os_traits

from nova_sched_ext import model
from nova_sched_ext.policy import smt
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler import query_string
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request

#: Nova's request filters derive these traits from the image alone.
_IMAGE_TRAITS = (
    'COMPUTE_ARCH_',
    'COMPUTE_GRAPHICS_MODEL_',
    'COMPUTE_IMAGE_TYPE_',
    'COMPUTE_NET_VIF_MODEL_',
    'COMPUTE_STORAGE_BUS_',
    'COMPUTE_VIOMMU_',
    'HW_ARCH_',
)
_SCOPE_KEYS = 'member_of', 'in_tree'


class Needs(NamedTuple):
    #: A pinned guest has a second query, for the VCPU of a legacy host.
    queries: list[query_string.Query]
    #: Nova's InstanceNUMATopology, or None.
    topology: Any


class Constraints:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._spec = spec = request.spec
        self.zone: str | None = field(spec, 'availability_zone')
        names = [
            *(field(spec, 'force_hosts') or ()),
            *(field(spec, 'force_nodes') or ()),
            field(spec, 'requested_destination', 'host'),
            field(spec, 'requested_destination', 'node'),
        ]
        #: The host or the node that the request names.
        self.host: str | None = next(filter(None, names), None)

    @functools.cached_property
    def everything(self) -> Needs:
        """The queries as sent, but for the SMT and disabled-host traits."""
        return Needs(
            [self._parse(q.resources) for q in self._request.facts.queries],
            field(self._spec, 'numa_topology'),
        )

    @functools.cached_property
    def of_flavor(self) -> Needs:
        """What the flavor needs with an image that asks for nothing."""
        blank = demand.blank_image()
        try:
            topology = hardware.numa_get_constraints(self._spec.flavor, blank)
            return Needs(self._queries_with(blank, set()), topology)
        except exception.NovaException:
            # Some extra specs are valid only beside an image's properties.
            return self.with_image

    @functools.cached_property
    def with_image(self) -> Needs:
        traits = {
            trait
            for trait in self.everything.queries[0].root.required
            if trait.startswith(_IMAGE_TRAITS)
        }
        queries = self._queries_with(demand.image_of(self._spec), traits)
        return Needs(queries, self.everything.topology)

    @functools.cached_property
    def scope(self) -> str:
        """The part of the query that says where the host must be."""
        sent = self._request.facts.queries[0].resources.to_querystring()
        return parse.urlencode(
            [p for p in parse.parse_qsl(sent) if p[0] in _SCOPE_KEYS]
        )

    @functools.cached_property
    def zone_scope(self) -> str:
        """Empty if Placement was not asked to keep to a zone."""
        uuids = sorted(filter(self._is_the_zone, self._aggregates))
        return f'member_of=in:{",".join(uuids)}' if uuids else ''

    def aggregate_names(self) -> tuple[list[str], list[str]]:
        """The required aggregates, apart from the zone, and the forbidden."""
        if not (self._request.hooked and self._request.facts.queries):
            return [], []
        group = self.everything.queries[0].groups.get('', query_string.Group())
        required = set().union(*group.member_of)
        required = {uuid for uuid in required if not self._is_the_zone(uuid)}
        return self._names(required), self._names(group.not_member_of)

    @functools.cached_property
    def _aggregates(self) -> dict[str, Any]:
        known = list(self._request.host_manager.aggs_by_id.values())
        return {aggregate.uuid: aggregate for aggregate in known}

    def _names(self, uuids: set[str]) -> list[str]:
        known = self._aggregates
        return sorted(known[uuid].name for uuid in uuids if uuid in known)

    def _is_the_zone(self, uuid: str) -> bool:
        metadata = aggregates.metadata_of(self._aggregates.get(uuid))
        return metadata.get('availability_zone', '') == self.zone

    def _queries_with(
        self, image: Any, traits: set[str]
    ) -> list[query_string.Query]:
        """Nova's queries without the ports, devices and request filters."""
        spec = copy.copy(self._spec)
        spec.image = image
        spec.requested_resources = []
        spec.request_level_params = objects.RequestLevelParams(
            root_required=traits
        )
        build = scheduler_utils.ResourceRequest.from_request_spec
        pinning = [True, False][: len(self._request.facts.queries)]
        return [
            self._parse(build(spec, each), model.Owner.NOVA.value)
            for each in pinning
        ]

    def _parse(self, resources: Any, *also_dropped: str) -> query_string.Query:
        query = Query(resources)
        for trait in (
            os_traits.COMPUTE_STATUS_DISABLED,
            smt.ALIAS,
            smt.STANDARD_TRAIT,
            self._request.settings.smt_trait,
            *also_dropped,
        ):
            query.drop_trait(trait)
        return query_string.Query(query.resources.to_querystring())
