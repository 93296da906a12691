"""``nova-sched-ext capacity``"""

import argparse
import collections
from collections.abc import Callable
import functools
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import progress as progress_bar
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import forward

if TYPE_CHECKING:
    from nova_sched_ext.capacity.scope import Scope

HELP = (
    'Count how many more guests fit, which losses the cloud survives, or how '
    'many hosts to add.'
)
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
    with (
        progress_bar.Progress() as progress,
        source.cloud_of(args, progress) as cloud,
    ):
        show, is_yes = _ask(args, cloud, forward(progress, 'Judging capacity'))
    # The answer is printed once the progress line has left the terminal.
    show()
    return 0 if is_yes else arguments.EXIT_SHORT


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


def _ask(
    args: argparse.Namespace, cloud: model.Cloud, progress: Progress
) -> tuple[Callable[[], None], bool]:
    """A function that prints the answer, and whether that is a success."""
    from nova_sched_ext.capacity import flavor_room
    from nova_sched_ext.capacity import growth
    from nova_sched_ext.capacity import sizing
    from nova_sched_ext.cmd.printing import capacity_report
    from nova_sched_ext.cmd.printing import sizing_report
    from nova_sched_ext.planner.failover import host_loss

    scope = _scope(args, cloud)
    report = functools.partial(
        capacity_report.Report, args.format, cloud.read_at
    )
    if _is_sizing(args):
        wants = [growth.Want(*want) for want in _wants(args, cloud)]
        demand, purchase = growth.Demand(wants, scope, args.survive), None
        if args.like is None:
            answer, notes = growth.run(cloud, demand, progress)
        else:
            like = selection.node(cloud, args.like, '--like')
            answer, purchase, notes = sizing.run(cloud, demand, like, progress)
        return (
            lambda: sizing_report.show(
                report(notes), demand, answer, purchase
            ),
            purchase.hosts_to_add is not None if purchase else answer.is_yes,
        )
    if args.survive:
        hosts = scope.hosts(index.Index(cloud))
        losses, notes = host_loss.run(cloud, args.survive, hosts, progress)
        return (
            lambda: report(notes).print_losses(args.survive, losses),
            host_loss.verdict(losses) == host_loss.YES,
        )
    flavors = selection.flavors(cloud, args.flavor) or cloud.flavors
    rooms, notes = flavor_room.run(cloud, flavors, scope, progress)
    is_known = all(room.is_known for room in rooms)
    return lambda: report(notes).print_rooms(rooms), is_known


def _wants(
    args: argparse.Namespace, cloud: model.Cloud
) -> list[tuple[model.Flavor, int]]:
    """A flavor that is named twice is wanted once, with the sum."""
    flag = '--want' if args.want else '--flavor'
    flavors, counts = {}, collections.Counter[str]()
    for number, name in args.want or [(args.count, f) for f in args.flavor]:
        (flavor,) = selection.flavors(cloud, [name], flag)
        flavors[flavor.name] = flavor
        counts[flavor.name] += int(number)
    return [(flavors[name], count) for name, count in counts.items()]
