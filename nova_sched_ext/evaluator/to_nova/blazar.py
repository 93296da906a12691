"""Keeps to Blazar's pools where Blazar's own filter cannot be run.

That is so through the APIs, and for a cloud file that may not load it.
"""

from collections.abc import Mapping
from typing import Any

from nova.scheduler import filters

from nova_sched_ext.model import Depends

_OWNER = 'blazar:owner'
#: The aggregates in which Blazar keeps the hosts that nobody has reserved.
IDLE_POOLS = ('freepool', 'preemptibles')
_BY_FLAVOR = 'aggregate_instance_extra_specs:reservation'


def is_pool(name: str, metadata: Mapping[str, str]) -> bool:
    zone = metadata.get('availability_zone', '')
    return name in IDLE_POOLS or _OWNER in metadata or zone[:7] == 'blazar_'


class BlazarFilter(filters.BaseHostFilter):
    """A guest gets the pool that it reserved, or else a host in no pool."""

    depends_on = Depends.FLAVOR | Depends.HINTS | Depends.PROJECT

    def host_passes(self, host_state: Any, spec_obj: Any) -> bool:
        pools = {
            each.name: each.metadata
            for each in host_state.aggregates
            if is_pool(each.name, each.metadata)
        }
        project = spec_obj.project_id
        if reserved := spec_obj.scheduler_hints.get('reservation'):
            return any(
                project in pools[name] or pools[name].get(_OWNER) == project
                for name in pools.keys() & set(reserved)
            )
        # Nova's own filters find the hosts of a reserved flavor.
        return _BY_FLAVOR in spec_obj.flavor.extra_specs or not pools
