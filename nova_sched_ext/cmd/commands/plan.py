"""``nova-sched-ext plan``"""

import argparse
import dataclasses
import math

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import pace
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd import usage
from nova_sched_ext.cmd.commands import apply
from nova_sched_ext.cmd.printing import progress as progress_bar
from nova_sched_ext.planner.limits import Limits
from nova_sched_ext.progress import Progress
from nova_sched_ext.simulator import launch
from nova_sched_ext.simulator import replay

HELP = 'Work out the moves that reach a goal. It changes nothing.'
FORMATS = ('watcher',)
#: The gaps that a replay fills with the same assumptions as the plan.
_ASSUMED = 'options', 'host-topology', 'hardware', 'images'
_LOSSES = 'host', 'rack', 'none'
_SURVIVE = (
    'a loss that is survived now still is afterwards (default: %(default)s)'
)


def _points(text: str) -> float:
    try:
        if 0 <= (points := float(text)) <= 100:
            return points
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'expected 0 to 100, found {text!r}')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_common(parser)
    goals = parser.add_subparsers(
        action=arguments.Subcommands,
        dest='goal',
        metavar='GOAL',
        required=True,
    )

    def goal(name: str, summary: str) -> argparse.ArgumentParser:
        added = goals.add_parser(
            name,
            help=summary,
            description=f'Plan to {summary}.',
            epilog='Exit status: 0 complete, 1 error, 3 incomplete.',
        )
        _add_common(added)
        arguments.add_format(added, FORMATS)
        arguments.add_config(added)
        return added

    add = goal(
        'drain', 'empty some hosts, racks or an --aggregate'
    ).add_argument
    add('hosts', nargs='*', default=[], metavar='HOST')
    add('--rack', action='append', default=[], help='its hosts; repeatable')
    add('--survive', choices=_LOSSES, default='none', help=_SURVIVE)
    add = goal('evacuate', 'restart the guests of dead hosts').add_argument
    add(
        'hosts',
        nargs='*',
        default=[],
        metavar='HOST',
        help='default: all that are down',
    )
    add = goal('consolidate', 'empty hosts, to power them off').add_argument
    add('--zone', help='only this availability zone')
    add(
        '--hosts',
        dest='count',
        type=arguments.positive,
        metavar='N',
        help='how many (default: as many as possible)',
    )
    add('--survive', choices=_LOSSES, default='host', help=_SURVIVE)
    add = goal('rebalance', 'even out the load of each zone').add_argument
    add('--zone', help='only this availability zone')
    add(
        '--within',
        type=_points,
        metavar='POINTS',
        help='how far apart the loads may stay (default: 10)',
    )
    add('--survive', choices=_LOSSES, default='host', help=_SURVIVE)
    goal('mend', 'clear every finding that moves can clear')
    add = goal('make-room', 'let more guests of a flavor boot').add_argument
    add('--flavor', required=True, help="a flavor's name or ID")
    add('--count', type=arguments.positive, default=1, metavar='N')
    add('--zone', help='the zone that they will ask for')
    add('--project', metavar='ID', help='the one that asks')
    add(
        '--volume-backed',
        action='store_true',
        help='they boot from volumes',
    )


def _add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    arguments.add_source(parser)
    usage.add_arguments(parser)
    selection.add_exclusions(parser)
    apply.add_copy_rate_option(parser)
    add('--live-only', action='store_true', help='never stop a running guest')
    add(
        '--allow-cold',
        action='store_true',
        help='as a last resort, stop a running guest that is in the way',
    )
    add(
        '--max-moves',
        type=lambda text: 0 if text == '0' else arguments.positive(text),
        metavar='N',
        help='stop at this many',
    )
    add(
        '--verify',
        action='store_true',
        help="replay the plan through nova's real scheduler",
    )


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.cmd.printing import plan_report

    if args.live_only and args.allow_cold:
        raise errors.Error('--live-only is not allowed with --allow-cold.')
    if args.goal == 'evacuate' and args.format == 'watcher':
        raise errors.Error('Watcher cannot evacuate. Use --format json.')
    if args.goal == 'drain' and not (
        args.hosts or args.rack or args.aggregate
    ):
        raise errors.Error('Name a host, a --rack or an --aggregate to drain.')
    if args.verify:
        launch.require_extra()
    with (
        progress_bar.Progress() as progress,
        source.cloud_of(args, progress) as cloud,
    ):
        plan, boots = _plan(args, cloud, progress)
        if args.verify:
            plan = _verified(cloud, plan, boots, progress)
    seconds = pace.Pace(args.copy_rate).of_moves(plan.moves)
    plan = dataclasses.replace(plan, seconds=math.ceil(seconds))
    paused = [g.uuid for g in cloud.guests if g.vm_state == 'paused']
    plan_report.print_plan(plan, args.format, paused)
    return 0 if plan.complete else arguments.EXIT_SHORT


def _plan(
    args: argparse.Namespace,
    cloud: model.Cloud,
    progress: Progress,
) -> tuple[plans.Plan, list[model.Guest]]:
    """The plan, and the guests that it lets boot."""
    from nova_sched_ext.planner import plans
    from nova_sched_ext.planner.goals import consolidate
    from nova_sched_ext.planner.goals import drain
    from nova_sched_ext.planner.goals import make_room
    from nova_sched_ext.planner.goals import mend
    from nova_sched_ext.planner.goals import rebalance

    zone = selection.zone(cloud, getattr(args, 'zone', None))
    hosts = _hosts_to_empty(args, cloud) if 'hosts' in args else []
    with plans.drafting(cloud, _limits(args, cloud), progress) as draft:
        if args.goal == 'drain':
            return drain.run(draft, hosts, args.survive), []
        if args.goal == 'evacuate':
            return drain.evacuate(draft, hosts), []
        if args.goal == 'consolidate':
            return consolidate.run(draft, zone, args.count, args.survive), []
        if args.goal == 'rebalance':
            return rebalance.run(draft, zone, args.within, args.survive), []
        if args.goal == 'mend':
            return mend.run(draft), []
        (flavor,) = selection.flavors(cloud, [args.flavor])
        return make_room.run(
            draft, flavor, args.count, zone, args.project, args.volume_backed
        )


def _limits(args: argparse.Namespace, cloud: model.Cloud) -> Limits:
    limits = selection.limits_of(args, cloud)
    if args.max_moves is not None:
        limits = dataclasses.replace(limits, most_moves=args.max_moves)
    if args.live_only or args.allow_cold:
        limits = dataclasses.replace(
            limits, stopping='none' if args.live_only else 'any'
        )
    if args.format == 'watcher':
        # Watcher moves only active guests live, and nova no paused guest cold.
        paused = {g.uuid for g in cloud.guests if g.vm_state == 'paused'}
        staying = limits.excluded_guests | paused
        limits = dataclasses.replace(limits, excluded_guests=staying)
    return limits


def _hosts_to_empty(
    args: argparse.Namespace, cloud: model.Cloud
) -> list[model.Host]:
    racks = getattr(args, 'rack', [])
    named = selection.hosts(cloud, args.exclude_host, flag='--exclude-host')
    excluded = {host.uuid for host in named}
    for host in selection.hosts(cloud, args.hosts):
        if host.uuid in excluded:
            raise errors.Error(
                f'--exclude-host: {host.name} is a host to {args.goal}.'
            )
    hosts = selection.hosts(cloud, args.hosts, racks)
    if args.goal == 'drain' and not hosts:
        inside = selection.aggregate(cloud, args.aggregate).hosts
        hosts = [host for host in cloud.hosts if host.name in inside]
        # The guests must leave the aggregate, so it does not confine them.
        args.aggregate = None
    if args.goal == 'evacuate' and not args.hosts:
        hosts = [host for host in cloud.hosts if not host.up]
        if args.aggregate is not None:
            inside = selection.aggregate(cloud, args.aggregate).hosts
            hosts = [host for host in hosts if host.name in inside]
    return [host for host in hosts if host.uuid not in excluded]


def _verified(
    cloud: model.Cloud,
    plan: plans.Plan,
    boots: list[model.Guest],
    progress: Progress,
) -> plans.Plan:
    given = replay.scenario_of(cloud, plan, boots)
    (played,) = launch.Simulator(progress).simulate(given)
    if surprises := list(replay.surprises(plan, played)):
        lines = ['The real scheduler does not follow the plan:', *surprises]
        raise errors.Error('\n  '.join(lines))
    note = "Verified: nova's real scheduler took every request of it."
    if any(gap.kind in _ASSUMED for gap in cloud.gaps):
        note = (
            "Replayed: nova's real scheduler took every request, but only on "
            'what the APIs show of this cloud.'
        )
    return dataclasses.replace(plan, notes=(*plan.notes, note))
