"""What the scheduler's count of guests would find in a State."""

import collections

from nova_sched_ext.planner.state import State
from nova_sched_ext.planner.to_nova import convert
from nova_sched_ext.scheduler import sizes


def guests_by_size(state: State) -> collections.Counter[sizes.Size]:
    disabled = state.cloud.disabled_cells
    left_out = {host.name for host in state.hosts if host.cell in disabled}
    # Guests of one flavor usually share one object, which is quick to count.
    flavors = [
        guest.flavor
        for guest in state.guests.values()
        if guest.host and guest.host not in left_out
    ]
    by_id = {id(flavor): flavor for flavor in flavors}
    known: dict[str, sizes.Size] = {}
    counts = collections.Counter[sizes.Size]()
    for key, count in collections.Counter(map(id, flavors)).items():
        if (text := repr(by_id[key])) not in known:
            known[text] = sizes.of_flavor(convert.flavor(by_id[key]))
        counts[known[text]] += count
    return counts
