"""What ``capacity`` and ``plan`` share: the cloud, and names in it."""

import argparse
from collections.abc import Iterator
import contextlib
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cmd import collector
from nova_sched_ext.cmd import live_cloud

if TYPE_CHECKING:
    from nova_sched_ext.cloud import model

EXIT_SHORT = 3


def positive(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 9 or not int(text):
        raise argparse.ArgumentTypeError(
            f'expected a whole number from 1 to 999999999, found {text!r}'
        )
    return int(text)


@contextlib.contextmanager
def cloud_of(
    args: argparse.Namespace, progress: live_cloud.Progress
) -> Iterator['model.Cloud']:
    """With its scheduler's options spelt out, and nothing unread."""
    from nova_sched_ext.cloud import file
    from nova_sched_ext.cloud.file import scenario
    from nova_sched_ext.simulator import launch

    launch.require_extra('nova')
    live_cloud.hide_warnings()
    with contextlib.ExitStack() as stack:
        if args.snapshot is None:
            live = live_cloud.connect(args, progress).read()
            given = scenario.Scenario(live, is_snapshot=True)
        else:
            progress('Reading the cloud file', 0, 0)
            given = stack.enter_context(file.opened(args.snapshot))
        # The room and the group members there would be missing.
        live_cloud.require(
            given.cloud, 'config', 'api-database', 'cell', 'placement'
        )
        progress('Loading nova', 0, 0)
        from nova_sched_ext.planner import short_guests
        from nova_sched_ext.planner.to_nova import plugin_switch

        settled = short_guests.settle(given, progress)
        stack.enter_context(collector.sparing_the_cloud())
        yield plugin_switch.as_configured(settled)


@contextlib.contextmanager
def _about(flag: str) -> Iterator[None]:
    from nova_sched_ext.cloud.file import mistakes

    try:
        yield
    except mistakes.Invalid as error:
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
