"""Whether a host is empty now, whatever a plan says."""

import dataclasses

from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api


@dataclasses.dataclass(frozen=True)
class Occupant:
    host: str
    server: str
    name: str
    #: Its owner may still restore it on this host.
    soft_deleted: bool


def of(nova: nova_api.NovaAPI, host: str, node: str | None) -> list[Occupant]:
    """The guests on a host, on their way to it, or able to return to it.

    :param node: the UUID of its compute node, if that is known.
    """
    # Guests in transit are read first, so one that arrives between the two
    # reads is in the second.
    claiming = _claiming(nova, node)
    in_transit = claiming | nova.moving_through(host)
    discarded = nova.soft_deleted_on(host)
    names = discarded | nova.guests_on(host)
    for uuid in sorted(in_transit - names.keys()):
        seen = nova.look(uuid)
        if seen and _holds(seen, host, uuid in claiming):
            names[uuid] = seen.name
    # Nova's listings silently omit a cell that is down. This call raises then.
    nova.service(host)
    return [
        Occupant(host, uuid, name, uuid in discarded)
        for uuid, name in names.items()
    ]


def _claiming(nova: nova_api.NovaAPI, node: str | None) -> set[str]:
    """The guests that may be on their way to a node.

    Only Placement shows where a new guest goes. If it cannot be asked, every
    guest that is being built counts.
    """
    consumers = nova.consumers_on(node) if node else None
    return nova.building() if consumers is None else consumers


def _holds(seen: nova_api.ServerState, host: str, claims: bool) -> bool:
    record = seen.record
    if seen.host in (host, None):
        is_placed = bool(seen.host or seen.task_state)
        return is_placed or seen.vm_state == 'building'
    if not record or not migration.is_open(record):
        return False
    if record.kind == 'evacuation' and record.source_host == host:
        return False
    # A crash can leave a record open for good, with its guest at rest.
    is_moving = bool(seen.task_state) or seen.vm_state == 'resized'
    return is_moving and (
        host in (record.source_host, record.dest_host)
        or (claims and record.dest_host is None)
    )
