"""``nova-sched-ext plan``"""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd import main
from nova_sched_ext.cmd import what_if
from nova_sched_ext.cmd.printing import progress as progress_bar

if TYPE_CHECKING:
    from nova_sched_ext.cloud import model
    from nova_sched_ext.cloud import plan as plans

HELP = 'Work out the moves that reach a goal. It changes nothing.'
FORMATS = ('watcher',)


def _points(text: str) -> float:
    try:
        if 0 <= (points := float(text)) <= 100:
            return points
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'expected 0 to 100, found {text!r}')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_common(parser)
    goals = parser.add_subparsers(dest='goal', metavar='GOAL', required=True)

    def goal(name: str, summary: str) -> argparse.ArgumentParser:
        # What is left out after the goal must not undo what came before it.
        added = goals.add_parser(
            name,
            help=summary,
            description=f'Plan to {summary}.',
            epilog='Exit status: 0 complete, 1 error, 3 incomplete.',
            argument_default=argparse.SUPPRESS,
        )
        _add_common(added)
        added.add_argument(
            '--format',
            choices=('table', 'json', *FORMATS),
            help='json is what "apply" reads (default: table)',
        )
        main.add_config_options(added, 'goal_')
        return added

    add = goal('drain', 'empty some hosts').add_argument
    add('hosts', nargs='*', default=[], metavar='HOST')
    add('--rack', action='append', default=[], help='its hosts; repeatable')
    add = goal('rebalance', 'even out the load of each zone').add_argument
    add('--zone', default=None, help='only this availability zone')
    add(
        '--within',
        type=_points,
        default=None,
        metavar='POINTS',
        help='how far apart the loads may stay (default: 10)',
    )
    goal('mend', 'clear every finding that moves can clear')
    add = goal('make-room', 'let more guests of a flavor boot').add_argument
    add('--flavor', required=True, help="a flavor's name or ID")
    add('--count', type=what_if.positive, default=1, metavar='N')
    add('--zone', default=None, help='the zone that they will ask for')
    add('--project', default=None, metavar='ID', help='the one that asks')


def _add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--snapshot', metavar='FILE', help='a cloud file, not the live cloud')
    add(
        '--max-moves',
        type=lambda text: 0 if text == '0' else what_if.positive(text),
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

    args.config_file += args.goal_config_file
    args.config_dir += args.goal_config_dir
    if args.goal == 'drain' and not (args.hosts or args.rack):
        raise errors.Error('Name a host or a --rack to drain.')
    if args.verify:
        from nova_sched_ext.simulator import launch

        launch.require_extra()
    with (
        progress_bar.Progress() as progress,
        what_if.cloud_of(args, progress) as cloud,
    ):
        plan, boots = _plan(args, cloud, progress)
        if args.verify:
            plan = _verified(cloud, plan, boots, progress)
    plan_report.print_plan(plan, args.format)
    return 0 if plan.complete else what_if.EXIT_SHORT


def _plan(
    args: argparse.Namespace,
    cloud: 'model.Cloud',
    progress: live_cloud.Progress,
) -> tuple['plans.Plan', list['model.Guest']]:
    """The plan, and the guests that it lets boot."""
    from nova_sched_ext.planner import plans
    from nova_sched_ext.planner.goals import drain
    from nova_sched_ext.planner.goals import make_room
    from nova_sched_ext.planner.goals import mend
    from nova_sched_ext.planner.goals import rebalance

    zone = what_if.zone(cloud, getattr(args, 'zone', None))
    with plans.drafting(cloud, args.max_moves, progress) as destinations:
        if args.goal == 'drain':
            hosts = what_if.hosts(cloud, args.hosts, args.rack)
            return drain.run(destinations, hosts), []
        if args.goal == 'rebalance':
            return rebalance.run(destinations, zone, args.within), []
        if args.goal == 'mend':
            return mend.run(destinations), []
        (flavor,) = what_if.flavors(cloud, [args.flavor])
        return make_room.run(
            destinations, flavor, args.count, zone, args.project
        )


def _verified(
    cloud: 'model.Cloud',
    plan: 'plans.Plan',
    boots: list['model.Guest'],
    progress: live_cloud.Progress,
) -> 'plans.Plan':
    from nova_sched_ext.simulator import launch
    from nova_sched_ext.simulator import replay

    given = replay.scenario_of(cloud, plan, boots)
    (played,) = launch.Simulator(progress).simulate(given)
    if surprises := list(replay.surprises(plan, played)):
        lines = ['The real scheduler does not follow the plan:', *surprises]
        raise errors.Error('\n  '.join(lines))
    note = "Verified: nova's real scheduler took every request of it."
    return dataclasses.replace(plan, notes=(*plan.notes, note))
