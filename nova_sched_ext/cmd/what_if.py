"""What the what-if commands share: the cloud, and names in it."""

import argparse
from collections.abc import Iterator
import contextlib
import dataclasses
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cmd import gc_tuning
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd import usage

if TYPE_CHECKING:
    from nova_sched_ext.cloud import model
    from nova_sched_ext.cloud.api import session
    from nova_sched_ext.cloud.file import scenario

EXIT_SHORT = 3
#: The kinds of gap that hide room or group members from a what-if question.
NEEDED = ('config', 'api-database', 'cell', 'placement')


def positive(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 9 or not int(text):
        raise argparse.ArgumentTypeError(
            f'expected a whole number from 1 to 999999999, found {text!r}'
        )
    return int(text)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    """The options that say where the cloud comes from."""
    parser.add_argument(
        '--snapshot', metavar='FILE', help='a cloud file, not the live cloud'
    )
    live_cloud.add_cloud_option(parser)


@contextlib.contextmanager
def as_read(
    args: argparse.Namespace,
    progress: live_cloud.Progress,
    apis: 'session.Session | None' = None,
) -> Iterator['scenario.Scenario']:
    """The cloud of those options, gaps and all. This needs no nova.

    :param apis: the login of a command that has one already.
    """
    from nova_sched_ext.cloud import index
    from nova_sched_ext.cloud.file import scenario

    if args.snapshot is None:
        cloud = live_cloud.read(args, progress, apis)
        yield scenario.Scenario(cloud, is_snapshot=True)
        return
    if args.os_cloud is not None or args.os_region_name is not None:
        raise errors.Error(
            '--snapshot is not allowed with --os-cloud or --os-region-name. '
            'To add a snapshot to what the APIs give, use --hardware.'
        )
    if args.config_file or args.config_dir:
        raise errors.Error(
            '--snapshot is not allowed with --config-file or --config-dir, '
            'because a cloud file has its own options. To try others, edit '
            '"options" in a copy of the file.'
        )
    complete = live_cloud.hardware(args, progress)
    progress('Reading the cloud file', 0, 0)
    with live_cloud.cloud_file(args.snapshot, args) as given:
        lacks = index.Index(given.cloud).lacks
        if args.hardware is not None and (
            lacks('hardware') or not lacks('host-topology')
        ):
            raise errors.Error(
                f'--hardware: {args.snapshot} has its hardware already.'
            )
        yield dataclasses.replace(given, cloud=complete(given.cloud))


@contextlib.contextmanager
def scenario_of(
    args: argparse.Namespace,
    progress: live_cloud.Progress,
    apis: 'session.Session | None' = None,
) -> Iterator['scenario.Scenario']:
    """The same, with the guests in short form put on their hosts."""
    from nova_sched_ext.simulator import launch

    launch.require_extra('nova')
    with as_read(args, progress, apis) as given:
        progress('Loading nova', 0, 0)
        from nova_sched_ext.evaluator import declared_guests

        given = declared_guests.settle(given, progress)
        cloud = usage.added(args, given.cloud, progress)
        yield dataclasses.replace(given, cloud=cloud)


def configured(given: 'scenario.Scenario') -> 'model.Cloud':
    """With the options of the scheduler that every answer is to assume."""
    from nova_sched_ext.checks.scheduler import assumed

    return assumed.configured(given)


@contextlib.contextmanager
def cloud_of(
    args: argparse.Namespace,
    progress: live_cloud.Progress,
    apis: 'session.Session | None' = None,
) -> Iterator['model.Cloud']:
    """With its scheduler's options spelt out, and nothing unread."""
    with scenario_of(args, progress, apis) as given:
        live_cloud.require(given.cloud, *NEEDED)
        with gc_tuning.sparing_the_cloud():
            yield configured(given)


@contextlib.contextmanager
def _about(flag: str) -> Iterator[None]:
    from nova_sched_ext.cloud.file import location

    try:
        yield
    except location.Invalid as error:
        raise errors.Error(f'{flag}: {error.cause}') from None


def flavors(cloud: 'model.Cloud', wanted: list[str]) -> list['model.Flavor']:
    """By name or ID."""
    from nova_sched_ext.cloud.file import names
    from nova_sched_ext.cloud.file import servers

    known = servers.Catalog(cloud, names.Index('host')).flavors
    with _about('--flavor'):
        found = [known.one(name) for name in wanted]
    return list({flavor.name: flavor for flavor in found}.values())


def zone(cloud: 'model.Cloud', wanted: str | None) -> str | None:
    from nova_sched_ext.cloud import index
    from nova_sched_ext.cloud.file import names

    if wanted is None:
        return None
    indexed, known = index.Index(cloud), names.Index[str]('zone')
    for name in sorted({indexed.zone_of(h.name) for h in cloud.hosts}):
        known.add(name, name)
    with _about('--zone'):
        return known.one(wanted)


def hosts(
    cloud: 'model.Cloud', wanted: list[str], racks: list[str]
) -> list['model.Host']:
    """By host or node name, and by rack or ``zone/rack``."""
    from nova_sched_ext.cloud import index
    from nova_sched_ext.cloud.file import names

    indexed = index.Index(cloud)
    by_name = names.Index['model.Host']('host')
    by_rack = names.Index['model.Host']('rack')
    for host in indexed.hosts:
        by_name.add(host, host.name, host.node)
        for domain in indexed.domains_of(host.name):
            zone = indexed.zone_of(host.name)
            by_rack.add(host, domain.name, f'{zone}/{domain.name}')
    with _about('HOST'):
        found = [host for name in wanted for host in by_name.all(name)]
    for rack in racks:
        with _about('--rack'):
            in_rack = by_rack.all(rack)
        zones = sorted({indexed.zone_of(host.name) for host in in_rack})
        if len(zones) > 1:
            raise errors.Error(
                f'--rack: the zones {" and ".join(zones)} each have a rack of '
                f'this name; write it as {zones[0]}/{rack}'
            )
        found += in_rack
    return list({host.uuid: host for host in found}.values())
