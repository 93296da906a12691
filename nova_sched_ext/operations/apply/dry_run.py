"""What would stop a plan, judged on the cloud as the APIs show it now.

Nova's scheduler is not asked. It judges each move only as the move is made.
"""

import collections
from collections.abc import Iterator

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import run as runs

# These refusals are ignored, because they only mean that the APIs show too
# little. The plan may have been made from the databases.
_NOT_SHOWN = (mobility.NOT_JUDGED, 'pci-alias')


def check(run: runs.Run, cloud: model.Cloud) -> None:
    """Gives a reason to each move that would fail, and adds the problems."""
    indexed = index.Index(cloud)
    guests = {guest.uuid: guest for guest in cloud.guests}
    hosts = {host.name: host for host in indexed.hypervisors}
    arrived = collections.Counter[tuple[str, str]]()
    for job in run.having(migration.LEFT):
        move, guest = job.move, guests.get(job.move.server)
        if not (guest and hosts.keys() >= {move.source, move.destination}):
            job.reason = 'nova no longer lists it, or one of its hosts'
            continue
        source, destination = hosts[move.source], hosts[move.destination]
        # Resources of nested providers are left to the scheduler.
        home = indexed.host_of(guest) or source
        for name, amount in guest.allocations.get(home.uuid, {}).items():
            arrived[destination.uuid, name] += amount
            if move.kind != 'evacuate':
                arrived[source.uuid, name] -= amount
            short = arrived[destination.uuid, name] - indexed.free(
                destination.uuid, name
            )
            if short > 0 and indexed.inventory(destination.uuid, name):
                job.reason = f'{move.destination} is short of {short} {name}'
        job.reason = next(
            _obstacles(indexed, move, guest, source, destination), job.reason
        )
    run.check_emptied()


def _obstacles(
    cloud: index.Index,
    move: plans.Move,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
) -> Iterator[str]:
    if not destination.up:
        yield f'{destination.name} is down'
    if destination.disabled:
        yield f'{destination.name} is disabled'
    action = plans.KINDS[move.kind].action
    for refusal in (
        mobility.why_not_movable(cloud, guest, action, reset=True),
        mobility.why_not_to(cloud, guest, source, destination, action),
    ):
        if refusal and refusal.code not in _NOT_SHOWN:
            yield mobility.describe(refusal)
