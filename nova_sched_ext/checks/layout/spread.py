"""Hosts over their aggregate's ratio, and server groups that sit together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
import itertools
import shlex

from nova_sched_ext import reasons
from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import spread

OVERCOMMIT_LIMIT = base.Problem(
    reasons.OVERCOMMIT_LIMIT,
    base.WARNING,
    'host',
    'Run "nova-sched-ext plan mend", or raise the aggregate\'s ratio.',
)
INVALID_RATIO = base.Problem(
    'invalid-ratio',
    base.WARNING,
    'aggregate',
    'Set a number above 0, or remove the key.',
)
INVALID_HINT = base.Problem(
    reasons.INVALID_HINT,
    base.WARNING,
    'server',
    'A stored hint cannot be changed. Create the server anew if the cap '
    'matters.',
)
_MOVES = 'Run "nova-sched-ext plan mend", and apply the plan.'
GROUP_OVER_CAP = base.Problem('group-over-cap', base.WARNING, 'group', _MOVES)
GROUP_CROWDED = base.Problem('group-crowded', base.WARNING, 'group', _MOVES)
GROUP_IN_ONE_RACK = base.Problem(
    'group-in-one-rack',
    base.WARNING,
    'group',
    'Run "nova-sched-ext plan mend", which moves other guests out of the way '
    'if it can. Otherwise add a host that suits the group to another rack.',
)

_MAKE_ROOM = 'Make room in more hosts or failure domains, then audit again.'


class SpreadCheck(base.Check):
    title = 'Spread'

    def cannot_run_without(self, cloud: index.Index) -> Collection[str]:
        # Only the moves that would spread a group need the scheduler.
        grouped = any(guest.group for guest in cloud.cloud.guests)
        return super().cannot_run_without(cloud) if grouped else ()

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        for aggregate in cloud.cloud.aggregates:
            for key in overcommit.read_ratios(aggregate.metadata)[1]:
                yield INVALID_RATIO.at(
                    aggregate.name,
                    f'{key} is {aggregate.metadata[key]!r}, so it is ignored.',
                    key=key,
                )
        for host in cloud.hosts:
            yield from _over_ratio(cloud, host)

        members = groups.members(cloud)
        for guest in itertools.chain(*members.values()):
            cap = spread.read_cap(guest.hints, guest.flavor.extra_specs)
            for key in cap.invalid:
                message = f'Its {key} makes no sense, so its moves ignore it.'
                yield INVALID_HINT.at(guest.uuid, message, key=key)
        yield from _groups(cloud, members)


def _groups(
    cloud: index.Index, members: Mapping[str, Sequence[model.Guest]]
) -> Iterator[base.Finding]:
    untidy = {}
    for uuid, guests in members.items():
        layout = groups.Layout(cloud, cloud.groups[uuid], guests)
        # Ironic nodes are separate machines under one host's name.
        hosts = filter(None, map(cloud.host_of, guests))
        if layout.is_untidy() and not any(h.is_bare_metal for h in hosts):
            untidy[uuid] = layout
    # A move is proposed only if all hosts and members could be read.
    proposed = {}
    if untidy and not cloud.lacks('api-database', 'cell', 'placement'):
        from nova_sched_ext.planner.goals import spread_groups

        proposed = spread_groups.propose(cloud.cloud, list(untidy))
    racks = _racks(cloud) if proposed else {}
    for uuid, before in untidy.items():
        moves, after = proposed.get(uuid, ((), before))
        group, size = cloud.groups[uuid], len(members[uuid])
        if moves or any(before.breaches()):
            yield _group(group, size, before, moves, after)
            continue
        (host, *_) = filter(None, map(cloud.host_of, members[uuid]))
        if rack := before.only_rack(racks.get(load.pool_of(cloud, host), ())):
            yield GROUP_IN_ONE_RACK.at(
                uuid,
                f'All {size} members of {group.name} are in {rack}, and would '
                'be lost with it. None can move to another rack now.',
                members=size,
                rack=str(rack),
            )


def _over_ratio(
    cloud: index.Index, host: model.Host
) -> Iterator[base.Finding]:
    for refusal in load.over_ratio(cloud, host):
        facts = {k: v for k, v in refusal.facts.items() if k != 'wanted'}
        yield OVERCOMMIT_LIMIT.at(
            host.name,
            f'It has {facts["used"]} {facts["resource"]} in use, and its '
            f"aggregate's ratio of {facts['ratio']:g} allows "
            f'{facts["limit"]}.',
            **facts,
        )


def _group(
    group: model.Group,
    size: int,
    before: groups.Layout,
    moves: Sequence[plan.Move],
    after: groups.Layout,
) -> base.Finding:
    breaches = list(before.breaches())
    problem = GROUP_OVER_CAP if breaches else GROUP_CROWDED
    mended = not any(after.breaches())
    if not mended:
        first = f'{problem.remedy} ' if moves else ''
        problem = problem.but(remedy=first + _MAKE_ROOM)
    message = (
        f'Of its {size} members, '
        f'{"; ".join(breaches) or "some needlessly share a host or a rack"}. '
        f'The loss of one rack would take up to {before.worst_loss()} of them'
    )
    if moves:
        message += f', and up to {after.worst_loss()} after the migrations'
    return problem.at(
        group.uuid,
        f'{message}.',
        name=group.name,
        members=size,
        cap=before.cap,
        breaches=breaches,
        worst_loss=before.worst_loss(),
        worst_loss_after=after.worst_loss(),
        mended=mended,
        migrations=[_migration(move) for move in moves],
    )


def _racks(cloud: index.Index) -> dict[load.Pool, set[spread.Domains]]:
    """The racks of each zone and cell that have a host in service."""
    return {
        pool: set(filter(None, (cloud.domains_of(h.name) for h in hosts)))
        for pool, hosts in load.pools(cloud).items()
    }


def _migration(move: plan.Move) -> dict[str, str]:
    # From microversion 2.56 the scheduler checks a named host either way.
    words = ['openstack', '--os-compute-api-version', '2.56']
    words += 'server', 'migrate'
    if move.kind == 'live':
        words.append('--live-migration')
    words += '--host', move.destination, '--wait', move.server
    return {
        'server': move.server,
        'name': move.name,
        'source': move.source,
        'destination': move.destination,
        'kind': move.kind,
        'command': shlex.join(words),
    }
