"""``nova-sched-ext capacity``"""

import argparse
import collections
import functools

from nova_sched_ext import errors
from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity import growth
from nova_sched_ext.capacity import sizing
from nova_sched_ext.capacity.scope import Scope
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import capacity_report
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.cmd.printing import sizing_report
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.progress import forward


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    with source.cloud_of(args) as cloud:
        return 0 if _answer(args, cloud) else arguments.EXIT_SHORT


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


def _scope(args: argparse.Namespace, cloud: model.Cloud) -> Scope:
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


def _answer(args: argparse.Namespace, cloud: model.Cloud) -> bool:
    """Prints the answer, and returns whether that is a success."""
    scope = _scope(args, cloud)
    show = forward(progress.show, 'Judging capacity')
    report = functools.partial(
        capacity_report.Report, args.format, cloud.read_at
    )
    if _is_sizing(args):
        demand = growth.Demand(_wants(args, cloud), scope, args.survive)
        if args.like is None:
            answer, notes = growth.run(cloud, demand, show)
            sizing_report.show(report(notes), demand, answer, None)
            return answer.is_yes
        like = selection.node(cloud, args.like, '--like')
        answer, purchase, notes = sizing.run(cloud, demand, like, show)
        sizing_report.show(report(notes), demand, answer, purchase)
        return purchase.hosts_to_add is not None
    if args.survive:
        hosts = scope.hosts(index.Index(cloud))
        losses, notes = host_loss.run(cloud, args.survive, hosts, show)
        report(notes).print_losses(args.survive, losses)
        return host_loss.verdict(losses) == host_loss.YES
    flavors = selection.flavors(cloud, args.flavor) or cloud.flavors
    rooms, notes = flavor_room.run(cloud, flavors, scope, show)
    report(notes).print_rooms(rooms)
    return all(room.is_known for room in rooms)


def _wants(args: argparse.Namespace, cloud: model.Cloud) -> list[growth.Want]:
    """A flavor that is named twice is wanted once, with the sum."""
    flag = '--want' if args.want else '--flavor'
    flavors, counts = {}, collections.Counter[str]()
    for number, name in args.want or [(args.count, f) for f in args.flavor]:
        (flavor,) = selection.flavors(cloud, [name], flag)
        flavors[flavor.name] = flavor
        counts[flavor.name] += int(number)
    return [growth.Want(flavors[name], n) for name, n in counts.items()]
