"""Keeps a request off the hosts that cannot be judged for it."""

import dataclasses
from typing import Any

from nova.scheduler import filters

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.simulator import results

STOP = results.Stop('unknown', unjudged.CODE)

#: The stages whose refusal stands whatever a host's NUMA cells are.
_CERTAIN = (
    'request',
    'placement',
    'ComputeFilter',
    'ServerGroupAffinityFilter',
    'ServerGroupAntiAffinityFilter',
)


class Hosts(filters.BaseHostFilter):
    """As the last filter, it leaves the claims to the hosts that are known."""

    def __init__(
        self,
        cloud: index.Index,
        guest: model.Guest,
        flavor: model.Flavor | None,
    ) -> None:
        """:param flavor: the new one, for a resize."""
        asking = guest
        if flavor and guest.host:
            asking = dataclasses.replace(
                guest, flavor=flavor, host=None, numa_cells=()
            )
        self._uuids = unjudged.hosts(cloud, asking)
        #: Whether even the query to Placement would be a guess.
        self.request_is_unknown = unjudged.request(
            cloud, guest
        ) or unjudged.request(cloud, asking)

    def host_passes(self, host_state: Any, spec_obj: Any) -> bool:
        return host_state.uuid not in self._uuids

    def without_guesses(self, fault: str | None) -> str | None:
        """The reason that the plugin adds to a fault depends on NUMA cells."""
        return fault.partition(' [')[0] if fault and self._uuids else fault

    def amended(
        self, host: model.Host, verdict: results.HostVerdict
    ) -> results.HostVerdict:
        certain = verdict.stop and verdict.stop.stage in _CERTAIN
        if certain or host.uuid not in self._uuids:
            return verdict
        return results.HostVerdict(host.name, host.node, STOP)
