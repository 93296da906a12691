"""``nova-sched-ext capacity``"""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import progress as progress_bar

if TYPE_CHECKING:
    from nova_sched_ext.capacity import growth
    from nova_sched_ext.capacity.scope import Scope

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
    add('--aggregate', metavar='NAME', help='count and fail only its hosts')
    add('--project', metavar='ID', help='the project that would boot them')
    add('--volume-backed', action='store_true', help='they boot from volumes')
    add(
        '--survive',
        choices=('host', 'rack'),
        help='for each host or rack: could all its guests be evacuated?',
    )
    add(
        '--count',
        type=arguments.positive,
        metavar='N',
        help='do N more guests of one flavor fit?',
    )
    add(
        '--want',
        nargs=2,
        action='append',
        default=[],
        metavar=('N', 'FLAVOR'),
        help='do all these guests fit together? repeatable',
    )
    add(
        '--without-host',
        action='append',
        default=[],
        metavar='HOST',
        help='do the guests fit once this host is gone? repeatable',
    )
    add(
        '--without-aggregate',
        action='append',
        default=[],
        metavar='NAME',
        help="the same for this aggregate's hosts; repeatable",
    )
    add(
        '--like',
        metavar='HOST',
        help='how many hosts like this one would make the answer yes?',
    )
    arguments.add_source(parser)
    parser.epilog = (
        'Exit status: 0 yes, 3 no or not judged, 1 error. With --like, 0 '
        'unless no number of such hosts would help.'
    )


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    ask = _size if _is_sizing(args) else _survive if args.survive else _count
    with (
        progress_bar.Progress() as progress,
        source.cloud_of(args, progress) as cloud,
    ):
        result = ask(args, cloud, _scope(args, cloud), progress)
    result.show()
    return 0 if result.succeeded else arguments.EXIT_SHORT


def _is_sizing(args: argparse.Namespace) -> bool:
    retires = args.without_host or args.without_aggregate
    return bool(args.count or args.want or retires or args.like is not None)


def _check_flags(args: argparse.Namespace) -> None:
    wants = args.count or args.want
    retires = args.without_host or args.without_aggregate
    if args.want and (args.count or args.flavor):
        raise errors.Error('--want is not allowed with --count or --flavor.')
    if args.count and len(args.flavor) != 1:
        raise errors.Error('--count needs exactly one --flavor.')
    if args.like is not None and not (wants or retires or args.survive):
        raise errors.Error(
            '--like needs --count, --want, --survive, --without-host or '
            '--without-aggregate.'
        )
    if _is_sizing(args) and args.format == 'prometheus':
        raise errors.Error(
            'Only the room by flavor and --survive alone have a Prometheus '
            'format.'
        )
    describes_guests = args.flavor or args.project or args.volume_backed
    if describes_guests and not wants and (args.survive or retires):
        raise errors.Error(
            'This question is about the present guests. Leave --flavor, '
            '--project and --volume-backed out, or add --count.'
        )
    for number, _ in args.want:
        try:
            arguments.positive(number)
        except argparse.ArgumentTypeError as error:
            raise errors.Error(f'--want N FLAVOR: {error}') from None


def _scope(args: argparse.Namespace, cloud: model.Cloud) -> 'Scope':
    from nova_sched_ext.capacity.scope import Scope
    from nova_sched_ext.evaluator.room import hypothetical_guest

    hypothetical_guest.check_project(cloud, args.project)
    retired = selection.hosts(cloud, args.without_host, flag='--without-host')
    for name in args.without_aggregate:
        inside = selection.aggregate(cloud, name, '--without-aggregate').hosts
        retired += [host for host in cloud.hosts if host.name in inside]
    aggregate = None
    if args.aggregate is not None:
        aggregate = selection.aggregate(cloud, args.aggregate).uuid
    return Scope(
        selection.zone(cloud, args.zone),
        args.project,
        args.volume_backed,
        aggregate,
        frozenset(host.uuid for host in retired),
    )


def _count(
    args: argparse.Namespace,
    cloud: model.Cloud,
    scope: 'Scope',
    progress: progress_bar.Progress,
) -> _Result:
    from nova_sched_ext.capacity import flavor_room
    from nova_sched_ext.cmd.printing import capacity_report

    rooms, notes = flavor_room.run(
        cloud,
        selection.flavors(cloud, args.flavor) or cloud.flavors,
        scope.zone,
        scope.project,
        progress,
        volume_backed=scope.volume_backed,
        aggregate=scope.aggregate,
    )
    report = capacity_report.Report(args.format, notes, cloud.read_at)
    return _Result(
        lambda: report.print_rooms(rooms), all(room.is_known for room in rooms)
    )


def _survive(
    args: argparse.Namespace,
    cloud: model.Cloud,
    scope: 'Scope',
    progress: progress_bar.Progress,
) -> _Result:
    from nova_sched_ext.cmd.printing import capacity_report
    from nova_sched_ext.planner.failover import host_loss

    hosts = scope.hosts(index.Index(cloud))
    losses, notes = host_loss.run(cloud, args.survive, hosts, progress)
    report = capacity_report.Report(args.format, notes, cloud.read_at)
    return _Result(
        lambda: report.print_losses(args.survive, losses),
        host_loss.verdict(losses) == host_loss.YES,
    )


def _size(
    args: argparse.Namespace,
    cloud: model.Cloud,
    scope: 'Scope',
    progress: progress_bar.Progress,
) -> _Result:
    from nova_sched_ext.capacity import growth
    from nova_sched_ext.capacity import sizing
    from nova_sched_ext.cmd.printing import capacity_report
    from nova_sched_ext.cmd.printing import sizing_report

    demand = growth.Demand(_wants(args, cloud), scope, args.survive)
    purchase = None
    if args.like is None:
        answer, notes = growth.run(cloud, demand, progress)
    else:
        like = selection.node(cloud, args.like, '--like')
        answer, purchase, notes = sizing.run(cloud, demand, like, progress)
    report = capacity_report.Report(args.format, notes, cloud.read_at)
    return _Result(
        lambda: sizing_report.show(report, demand, answer, purchase),
        purchase.hosts_to_add is not None if purchase else answer.is_yes,
    )


def _wants(
    args: argparse.Namespace, cloud: model.Cloud
) -> list['growth.Want']:
    """A flavor that is named twice is wanted once, with the sum."""
    from nova_sched_ext.capacity import growth

    wants: dict[str, growth.Want] = {}
    for number, name in args.want or zip(
        [args.count], args.flavor, strict=False
    ):
        flag = '--want' if args.want else '--flavor'
        (flavor,) = selection.flavors(cloud, [name], flag)
        before = wants[flavor.name].guests if flavor.name in wants else 0
        wants[flavor.name] = growth.Want(flavor, before + int(number))
    return list(wants.values())
