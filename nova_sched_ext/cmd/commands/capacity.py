"""``nova-sched-ext capacity``"""

import argparse

from nova_sched_ext import errors
from nova_sched_ext.cmd import what_if
from nova_sched_ext.cmd.printing import progress as progress_bar

HELP = 'Count how many more guests fit, or which losses the cloud survives.'
FORMATS = ('prometheus',)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        '--flavor',
        action='append',
        default=[],
        help="a flavor's name or ID; repeatable (default: all)",
    )
    add('--zone', help='only the hosts of this availability zone')
    add('--project', metavar='ID', help='the project that would boot them')
    add(
        '--survive',
        choices=('host', 'rack'),
        help='for each host or rack: could all its guests be evacuated?',
    )
    add('--snapshot', metavar='FILE', help='a cloud file, not the live cloud')
    parser.epilog = 'Exit status: 0, 1 error, 3 some loss is not survived.'


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.cmd.printing import capacity_report

    if args.survive and (args.flavor or args.project):
        raise errors.Error(
            '--survive is about the present guests. Leave --flavor and '
            '--project out.'
        )
    with (
        progress_bar.Progress() as progress,
        what_if.cloud_of(args, progress) as cloud,
    ):
        from nova_sched_ext.planner.goals import capacity
        from nova_sched_ext.planner.goals import survive

        zone = what_if.zone(cloud, args.zone)
        if args.survive:
            losses, notes = survive.run(cloud, args.survive, zone, progress)
        else:
            flavors = what_if.flavors(cloud, args.flavor) or cloud.flavors
            rooms, notes = capacity.run(
                cloud, flavors, zone, args.project, progress
            )
    report = capacity_report.Report(args.format, notes, cloud.read_at)
    if not args.survive:
        report.print_rooms(rooms)
        return 0
    report.print_losses(args.survive, losses)
    return 0 if all(loss.survives for loss in losses) else what_if.EXIT_SHORT
