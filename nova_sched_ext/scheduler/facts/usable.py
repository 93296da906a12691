"""A host's usable amount of a resource: the total less what is reserved.

Provider summaries give only that amount times the allocation ratio. The
compute node record has the total and a ratio, but an operator may have set
another ratio in Placement. Bounds settle most verdicts, and the inventory
itself is read only for a host that is between them.

The bounds are wrong in two cases, both with a higher ratio in Placement: if
more than half is reserved, or if that ratio exactly makes up for the reserve.
"""

import os_resource_classes as orc

from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.placement import Placement

_HOST_STATE_FIELDS = {
    orc.VCPU: ('vcpus_total', 'cpu_allocation_ratio'),
    orc.MEMORY_MB: ('total_usable_ram_mb', 'ram_allocation_ratio'),
    orc.DISK_GB: ('total_usable_disk_gb', 'disk_allocation_ratio'),
}

# {(provider, resource class): (capacity, usable)}. An entry is used only while
# Placement reports the same capacity.
_READ: dict[tuple[str, str], tuple[int, int]] = {}


def bounds(
    host: Host, resource_class: str, capacity: int, thorough: bool
) -> tuple[int, int | None]:
    """The least and the most that the usable amount may be, without I/O.

    :param thorough: allow for a large reserve hidden by a raised ratio. That
        would mean a read for every half-full host, so it suits only the
        check of the one that was chosen.
    """
    read = _READ.get((host.uuid, resource_class))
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
        # If Placement has a higher ratio than the host, the reserve cannot be
        # inferred. Assume that it is at most half of the total.
        return min(implied, total // 2), total
    return implied, total


def read(
    placement: Placement, host: Host, resource_class: str, capacity: int
) -> int | None:
    """The exact amount, or None if Placement cannot be read."""
    inventory = placement.get(
        f'/resource_providers/{host.uuid}/inventories/{resource_class}'
    )
    if inventory is None:
        return None
    usable: int = inventory['total'] - inventory['reserved']
    _READ[host.uuid, resource_class] = capacity, usable
    return usable
