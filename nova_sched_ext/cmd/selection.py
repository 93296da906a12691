"""Finds the flavors, zones, hosts and servers that a command line names."""

import argparse
from collections.abc import Sequence

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.cloud.file import servers
from nova_sched_ext.cmd import arguments
from nova_sched_ext.planner.limits import Limits


def flavors(
    cloud: model.Cloud, wanted: list[str], flag: str = '--flavor'
) -> list[model.Flavor]:
    """The flavors with these names or IDs."""
    known = servers.Catalog(cloud, names.Index('host')).flavors
    with arguments.about(flag):
        return list({f.name: f for f in map(known.one, wanted)}.values())


def zone(cloud: model.Cloud, wanted: str | None) -> str | None:
    if wanted is None:
        return None
    indexed = index.Index(cloud)
    zones = {indexed.zone_of(host.name) for host in cloud.hosts}
    with arguments.about('--zone'):
        return names.choose('zone', wanted, zones)


def aggregate(
    cloud: model.Cloud, wanted: str, flag: str = '--aggregate'
) -> model.Aggregate:
    """The aggregate with this name or UUID. It has at least one host."""
    known = ((each, each.name, each.uuid) for each in cloud.aggregates)
    with arguments.about(flag):
        found = names.Index[model.Aggregate]('aggregate', known).one(wanted)
        if not any(host.name in found.hosts for host in cloud.hosts):
            raise errors.Error(f'{wanted} has no hosts')
    return found


def hosts(
    cloud: model.Cloud,
    wanted: list[str],
    racks: Sequence[str] = (),
    flag: str = 'HOST',
) -> list[model.Host]:
    """The compute nodes with these host or node names, and in these racks."""
    indexed = index.Index(cloud)
    by_name = names.Index[model.Host](
        'host', ((h, h.name, h.node) for h in indexed.hosts)
    )
    with arguments.about(flag):
        found = [host for name in wanted for host in by_name.all(name)]
    with arguments.about('--rack'):
        found += [host for rack in racks for host in _rack(indexed, rack)]
    return list({host.uuid: host for host in found}.values())


def _rack(cloud: index.Index, wanted: str) -> list[model.Host]:
    known = (
        (host, rack.name, f'{cloud.zone_of(host.name)}/{rack.name}')
        for host in cloud.hosts
        for rack in cloud.domains_of(host.name)
    )
    found = names.Index[model.Host]('rack', known).all(wanted)
    zones = sorted({cloud.zone_of(host.name) for host in found})
    if len(zones) > 1:
        raise errors.Error(
            f'the zones {" and ".join(zones)} each have a rack of this name; '
            f'write it as {zones[0]}/{wanted}'
        )
    return found


def node(cloud: model.Cloud, wanted: str, flag: str) -> model.Host:
    """The one compute node with this host or node name."""
    found, *others = hosts(cloud, [wanted], flag=flag)
    if others:
        raise errors.Error(
            f'{flag}: {found.name} has {len(others) + 1} compute nodes. '
            f'Name one of them, such as {found.node}.'
        )
    return found


def limits_of(
    args: argparse.Namespace, cloud: model.Cloud, strict: bool = True
) -> Limits:
    """What the flags exclude. Raises Error for a name that matches nothing.

    :param strict: False passes over a server or project that matches nothing,
        since it may have been deleted during a long run.
    """
    excluded = hosts(cloud, args.exclude_host, flag='--exclude-host')
    if args.aggregate is not None:
        inside = set(aggregate(cloud, args.aggregate).hosts)
        excluded += [host for host in cloud.hosts if host.name not in inside]
    by_name = ((g.uuid, g.name, g.uuid, g.uuid.upper()) for g in cloud.guests)
    by_project = ((g.uuid, g.project_id) for g in cloud.guests)
    guests: set[str] = set()
    for kind, wanted, known in (
        ('server', args.exclude_server, by_name),
        ('project', args.exclude_project, by_project),
    ):
        found = names.Index[str](kind, known if wanted else ())
        with arguments.about(f'--exclude-{kind}'):
            guests.update(
                *(found.all(n) for n in wanted if strict or n in found)
            )
    return Limits(
        excluded_hosts=frozenset(host.uuid for host in excluded),
        excluded_guests=frozenset(guests),
    )
