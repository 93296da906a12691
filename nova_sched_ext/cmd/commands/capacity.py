"""``nova-sched-ext capacity``"""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from nova_sched_ext import errors
from nova_sched_ext.cmd import what_if
from nova_sched_ext.cmd.printing import progress as progress_bar

if TYPE_CHECKING:
    from nova_sched_ext.cloud import model

HELP = (
    'Count how many more guests fit, which losses the cloud survives, or how '
    'many hosts to add.'
)
FORMATS = ('prometheus',)


class _Result(NamedTuple):
    #: Prints it, once the progress bar has left the terminal.
    show: Callable[[], None]
    succeeded: bool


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
    add(
        '--count',
        type=what_if.positive,
        metavar='N',
        help='do N more guests of one flavor fit?',
    )
    add(
        '--like',
        metavar='HOST',
        help='with --count: how many hosts like this one would be needed?',
    )
    what_if.add_source_options(parser)
    parser.epilog = (
        'Exit status: 0 yes, 3 no or not judged, 1 error. With --like, 0 '
        'unless no number of such hosts would help.'
    )


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    ask = _size if args.count else _survive if args.survive else _count
    with (
        progress_bar.Progress() as progress,
        what_if.cloud_of(args, progress) as cloud,
    ):
        result = ask(args, cloud, what_if.zone(cloud, args.zone), progress)
    result.show()
    return 0 if result.succeeded else what_if.EXIT_SHORT


def _check_flags(args: argparse.Namespace) -> None:
    if args.like is not None and not args.count:
        raise errors.Error('--like needs --flavor and --count.')
    if args.count and len(args.flavor) != 1:
        raise errors.Error('--count needs exactly one --flavor.')
    if args.count and args.format == 'prometheus':
        raise errors.Error('--count has no Prometheus format.')
    if args.survive and not args.count and (args.flavor or args.project):
        raise errors.Error(
            '--survive is about the present guests. Leave --flavor and '
            '--project out, or add --count.'
        )


def _count(
    args: argparse.Namespace,
    cloud: 'model.Cloud',
    zone: str | None,
    progress: progress_bar.Progress,
) -> _Result:
    from nova_sched_ext.capacity import flavor_room
    from nova_sched_ext.cmd.printing import capacity_report

    flavors = what_if.flavors(cloud, args.flavor) or cloud.flavors
    rooms, notes = flavor_room.run(
        cloud, flavors, zone, args.project, progress
    )
    report = capacity_report.Report(args.format, notes, cloud.read_at)
    return _Result(lambda: report.print_rooms(rooms), True)


def _survive(
    args: argparse.Namespace,
    cloud: 'model.Cloud',
    zone: str | None,
    progress: progress_bar.Progress,
) -> _Result:
    from nova_sched_ext.cmd.printing import capacity_report
    from nova_sched_ext.planner.failover import host_loss

    losses, notes = host_loss.run(cloud, args.survive, zone, progress)
    report = capacity_report.Report(args.format, notes, cloud.read_at)
    return _Result(
        lambda: report.print_losses(args.survive, losses),
        host_loss.verdict(losses) == host_loss.YES,
    )


def _size(
    args: argparse.Namespace,
    cloud: 'model.Cloud',
    zone: str | None,
    progress: progress_bar.Progress,
) -> _Result:
    from nova_sched_ext.capacity import growth
    from nova_sched_ext.capacity import sizing
    from nova_sched_ext.cmd.printing import capacity_report
    from nova_sched_ext.cmd.printing import sizing_report

    (flavor,) = what_if.flavors(cloud, args.flavor)
    demand = growth.Demand(
        flavor, args.count, zone, args.project, args.survive
    )
    purchase = None
    if args.like is None:
        answer, notes = growth.run(cloud, demand, progress)
    else:
        like = _one_host(cloud, args.like)
        answer, purchase, notes = sizing.run(cloud, demand, like, progress)
    report = capacity_report.Report(args.format, notes, cloud.read_at)
    return _Result(
        lambda: sizing_report.show(report, demand, answer, purchase),
        purchase.hosts_to_add is not None if purchase else answer.is_yes,
    )


def _one_host(cloud: 'model.Cloud', name: str) -> 'model.Host':
    try:
        first, *others = what_if.hosts(cloud, [name], [])
    except errors.Error as error:
        raise errors.Error(str(error).replace('HOST', '--like', 1)) from None
    if others:
        raise errors.Error(
            f'--like: {first.name} has {len(others) + 1} compute nodes. Name '
            f'one of them, such as {first.node}.'
        )
    return first
