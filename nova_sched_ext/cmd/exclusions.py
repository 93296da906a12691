"""The flags with which ``plan`` and ``maintain`` leave parts of a cloud be."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from nova_sched_ext import errors

if TYPE_CHECKING:
    from nova_sched_ext.cloud import model
    from nova_sched_ext.planner.limits import Limits

T = TypeVar('T')

_REPEATED = {
    'exclude-host': ('HOST', 'move no guest to or from this host'),
    'exclude-server': ('SERVER', 'do not move this server (name or UUID)'),
    'exclude-project': ('ID', "do not move this project's servers"),
}


def add_arguments(parser: argparse.ArgumentParser, prefix: str = '') -> None:
    """:param prefix: for a sub-parser whose parent has the flags too."""
    for flag, (metavar, summary) in _REPEATED.items():
        parser.add_argument(
            f'--{flag}',
            dest=prefix + flag.replace('-', '_'),
            action='append',
            default=[],
            metavar=metavar,
            help=f'{summary}; repeatable',
        )
    parser.add_argument(
        '--aggregate', metavar='NAME', help="use only this aggregate's hosts"
    )


def merge(args: argparse.Namespace, prefix: str) -> None:
    """Add what a sub-parser read to what its parent did."""
    for flag in _REPEATED:
        name = flag.replace('-', '_')
        getattr(args, name).extend(getattr(args, prefix + name))


def limits_of(
    args: argparse.Namespace, cloud: 'model.Cloud', strict: bool = True
) -> 'Limits':
    """Raises Error for a name that matches nothing.

    :param strict: False passes over a server or project that matches nothing,
        since it may have been deleted during a long run.
    """
    from nova_sched_ext.planner.limits import Limits

    hosts = excluded_hosts(args, cloud)
    if args.aggregate is not None:
        inside = {host.uuid for host in aggregate_hosts(args, cloud)}
        hosts += [host for host in cloud.hosts if host.uuid not in inside]
    guests = _matching(
        '--exclude-server',
        args.exclude_server,
        ((g, [g.name, g.uuid, g.uuid.upper()]) for g in cloud.guests),
        strict,
    ) + _matching(
        '--exclude-project',
        args.exclude_project,
        ((guest, [guest.project_id]) for guest in cloud.guests),
        strict,
    )
    return Limits(
        excluded_hosts=frozenset(host.uuid for host in hosts),
        excluded_guests=frozenset(guest.uuid for guest in guests),
    )


def excluded_hosts(
    args: argparse.Namespace, cloud: 'model.Cloud'
) -> list['model.Host']:
    """Those that ``--exclude-host`` names."""
    known = ((host, [host.name, host.node]) for host in cloud.hosts)
    return _matching('--exclude-host', args.exclude_host, known)


def aggregate_hosts(
    args: argparse.Namespace, cloud: 'model.Cloud'
) -> list['model.Host']:
    """Those of the aggregate that ``--aggregate`` names."""
    known = ((each, [each.name, each.uuid]) for each in cloud.aggregates)
    found = _matching('--aggregate', [args.aggregate], known)
    inside = {name for aggregate in found for name in aggregate.hosts}
    hosts = [host for host in cloud.hosts if host.name in inside]
    if not hosts:
        raise errors.Error(f'--aggregate: {args.aggregate} has no hosts')
    return hosts


def _matching(
    flag: str,
    wanted: list[str],
    known: Iterable[tuple[T, list[str]]],
    strict: bool = True,
) -> list[T]:
    """:param known: each thing, with the names that it goes by."""
    from nova_sched_ext.cloud.file import location
    from nova_sched_ext.cloud.file import names

    index = names.Index[T](flag.rpartition('-')[2])
    for thing, keys in known if wanted else ():
        index.add(thing, *keys)
    wanted = [name for name in wanted if strict or name in index]
    try:
        return [thing for name in wanted for thing in index.all(name)]
    except location.Invalid as error:
        raise errors.Error(f'{flag}: {error.cause}') from None
