"""Whether a plan is for this cloud, and how far it has got."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.operations.apply import evacuation
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.progress import Progress

#: The goals whose unplaced guests are on the hosts to be emptied.
EMPTYING = ('drain', 'evacuate')
_OTHER_CLOUD = 'The plan is for another cloud'


def hosts_to_empty(plan: plans.Plan) -> list[str]:
    """Not only those in ``disable``, since an operator may have edited it."""
    hosts = list(plan.disable)
    if plan.goal in EMPTYING:
        hosts += [left.host for left in plan.unplaced if left.host]
    hosts += [move.source for move in plan.moves if move.kind == 'evacuate']
    return list(dict.fromkeys(hosts))


def check_hosts(
    plan: plans.Plan,
    nova: nova_api.NovaAPI,
    services: Mapping[str, Any],
    progress: Progress,
) -> None:
    hosts = {*hosts_to_empty(plan)}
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


def jobs(
    plan: plans.Plan,
    nova: nova_api.NovaAPI,
    may_stop: bool,
    progress: Progress,
) -> list[migration.Job]:
    """A job for each move, with the status that the cloud shows it in."""
    in_order = [
        evacuation.Evacuation(move, nova)
        if move.kind == 'evacuate'
        else migration.Job(move, nova, may_stop)
        for move in plan.moves
    ]
    routes = collections.defaultdict(list)
    for job in in_order:
        routes[job.move.server].append(job)
    found = 0
    for done, (server, route) in enumerate(routes.items()):
        progress('Finding servers', done, len(routes))
        seen = nova.look(server)
        found += seen is not None
        try:
            _mark(route, route[0].usable(seen), nova, plan.read_at)
        except migration.UnexpectedState as error:
            route[0].fail(str(error))
    if routes and not found and not plan.nodes:
        raise errors.Error(f'{_OTHER_CLOUD}: this has none of its servers.')
    return in_order


def _mark(
    route: Sequence[migration.Job],
    seen: nova_api.ServerState,
    nova: nova_api.NovaAPI,
    since: str | None,
) -> None:
    """Sets the statuses of one guest's moves from where the guest is now."""
    record, under_way = seen.record, route[0].is_under_way(seen)
    for job in route:
        job.stops = job.stops and not seen.is_stopped
    host = record.source_host if record and under_way else seen.host
    moves = [job.move for job in route]
    stops = [moves[0].source, *(move.destination for move in moves)]
    counts = [count for count, stop in enumerate(stops) if stop == host]
    if counts:
        made = _moves_made(moves, counts, nova, since)
    elif seen.host == stops[-1]:
        made = len(moves)
    elif under_way:
        raise migration.UnexpectedState(migration.SOMEBODY_ELSE)
    else:
        raise migration.on_wrong_host(seen)
    for job in route[:made]:
        job.status = migration.DONE

    if under_way and made < len(route):
        if migration.is_of(record, moves[made]):
            route[made].status, route[made].asked = migration.MOVING, True
        else:
            route[made].fail(migration.SOMEBODY_ELSE)
    elif (
        made
        and record
        and record.status in nova_api.ARRIVED
        and migration.is_of(record, moves[made - 1])
        and route[made - 1].has_more_to_do(seen)
    ):
        route[made - 1].status, route[made - 1].asked = migration.MOVING, True


def _moves_made(
    moves: Sequence[plans.Move],
    counts: Sequence[int],
    nova: nova_api.NovaAPI,
    since: str | None,
) -> int:
    """:param counts: each number of moves that ends on the guest's host."""
    if len(counts) == 1:
        return counts[0]
    # The guest visits this host twice, and only its history tells which visit
    # this is.
    history = [
        (record.source_host, record.dest_host)
        for record in nova.records(moves[0].server, since)
        if record.status in nova_api.ARRIVED
    ]
    for count in reversed(counts):
        planned = [(m.source, m.destination) for m in reversed(moves[:count])]
        if history[:count] == planned:
            return count
    return counts[0]
