"""What the scheduler's count of guests would find in a State."""

import collections

from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.scheduler import sizes
from nova_sched_ext.scheduler.facts import census


def count(state: State) -> census.Counts:
    zones = {
        host.name: state.zone_of(host.name)
        for host in state.hosts
        if host.cell not in state.cloud.disabled_cells
    }
    known: dict[object, sizes.Size] = {}
    counts = collections.Counter[tuple[str | None, sizes.Size]]()
    for guest in state.guests.values():
        if guest.host in zones:
            flavor = guest.flavor
            key = (
                (flavor.vcpus, flavor.memory_mb),
                (flavor.root_gb, flavor.ephemeral_gb),
                *flavor.extra_specs.items(),
            )
            if key not in known:
                known[key] = sizes.of_flavor(convert.flavor(flavor))
            counts[zones[guest.host], known[key]] += 1
    return counts
