"""Whether a plan is for this cloud, and how far it has got."""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.repair.apply import journey
from nova_sched_ext.repair.apply import nova_api

Progress = Callable[[str, int, int], None]

_OTHER_CLOUD = 'The plan is for another cloud'
_SOMEBODY_ELSE = 'somebody else is moving or resizing it'


def check_hosts(
    plan: plans.Plan,
    nova: nova_api.NovaAPI,
    services: Mapping[str, Any],
    progress: Progress,
) -> None:
    hosts = {*plan.disable}
    for move in plan.moves:
        hosts.update((move.source, move.destination))
    for done, host in enumerate(sorted(hosts)):
        progress('Checking hosts', done, len(hosts))
        if host not in services:
            raise errors.Error(f'{_OTHER_CLOUD}: this has no host {host!r}.')
        if services[host]['status'] == 'UNKNOWN':
            raise errors.Error(f'The cell of host {host!r} is down.')
        node = plan.nodes.get(host)
        if node and nova.host_of_node(node) != host:
            raise errors.Error(
                f'{_OTHER_CLOUD}: here host {host!r} is not compute node '
                f'{node}.'
            )


def journeys(
    plan: plans.Plan, nova: nova_api.NovaAPI, progress: Progress
) -> list[journey.Journey]:
    """One for each move, with the status that the cloud gives it."""
    in_order = [journey.Journey(move) for move in plan.moves]
    routes = collections.defaultdict(list)
    for leg in in_order:
        routes[leg.move.server].append(leg)
    found = 0
    for done, (server, route) in enumerate(routes.items()):
        progress('Finding servers', done, len(routes))
        seen = nova.look(server)
        found += seen is not None
        try:
            _mark(route, journey.usable(seen), nova, plan.read_at)
        except journey.Surprise as surprise:
            route[0].fail(str(surprise))
    if routes and not found and not plan.nodes:
        raise errors.Error(f'{_OTHER_CLOUD}: this has none of its servers.')
    return in_order


def _mark(
    route: Sequence[journey.Journey],
    seen: nova_api.Sighting,
    nova: nova_api.NovaAPI,
    since: str | None,
) -> None:
    record = seen.record
    # A crash can leave a record open for good, with its guest at rest.
    under_way = (
        record is not None
        and journey.is_open(record)
        and bool(seen.task_state or seen.host == record.dest_host)
    )
    host = record.source_host if record and under_way else seen.host
    moves = [leg.move for leg in route]
    stops = [moves[0].source, *(move.destination for move in moves)]
    counts = [count for count, stop in enumerate(stops) if stop == host]
    if counts:
        made = _moves_made(moves, counts, nova, since)
    elif seen.host == stops[-1]:
        made = len(moves)
    elif under_way:
        raise journey.Surprise(_SOMEBODY_ELSE)
    else:
        raise journey.astray(seen)
    for leg in route[:made]:
        leg.status = journey.DONE

    if under_way and made < len(route):
        if journey.is_of(record, moves[made]):
            route[made].status, route[made].asked = journey.MOVING, True
        else:
            route[made].fail(_SOMEBODY_ELSE)
    elif (
        made
        and record
        and record.status in journey.ARRIVED
        and journey.is_of(record, moves[made - 1])
        and nova.holds_room(record)
    ):
        route[made - 1].status, route[made - 1].asked = journey.MOVING, True


def _moves_made(
    moves: Sequence[plans.Move],
    counts: Sequence[int],
    nova: nova_api.NovaAPI,
    since: str | None,
) -> int:
    """:param counts: after so many moves the guest would be where it is."""
    if len(counts) == 1:
        return counts[0]
    # It makes way and comes back. Only its history tells before from after.
    history = [
        (record.source_host, record.dest_host)
        for record in nova.records(moves[0].server, since)
        if record.status in journey.ARRIVED
    ]
    for count in reversed(counts):
        planned = [(m.source, m.destination) for m in reversed(moves[:count])]
        if history[:count] == planned:
            return count
    return counts[0]
