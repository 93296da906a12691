"""Where a command gets its cloud: nova's databases, the APIs or a file.

``as_read`` gives the cloud as it was read, ``scenario_of`` also places the
guests that a file only declares, and ``cloud_of`` also refuses a cloud that is
too incomplete to plan in.
"""

import argparse
from collections.abc import Callable, Collection, Iterator
import contextlib
import dataclasses
import gc
import logging
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.checks import config
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import classes
from nova_sched_ext.cloud import file
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import usage
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.evaluator import snapshot_merge
from nova_sched_ext.simulator import launch

if TYPE_CHECKING:
    from nova_sched_ext.cloud import db
    from nova_sched_ext.cloud import reading
    from nova_sched_ext.cloud.api import session

#: The kinds of gap that hide room or group members from a what-if question.
NEEDED = ('config', 'api-database', 'cell', 'placement')
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextlib.contextmanager
def cloud_file(
    path: str, args: argparse.Namespace
) -> Iterator[scenario.Scenario]:
    """Open a cloud file, unless it names code that the user did not allow."""
    progress.show('Reading the cloud file')
    with file.opened(path) as given:
        cloud = classes.vetted(given.cloud, args.allow_class)
        yield dataclasses.replace(given, cloud=cloud)


def log_in(
    args: argparse.Namespace, *, beside_databases: bool = False
) -> 'session.Session':
    """Log in to the cloud of ``--os-cloud``, or else of the OS_* variables.

    :param beside_databases: whether the command reads the cloud through
        nova.conf when it has no ``--os-cloud``.
    """
    reads_config = beside_databases and args.os_cloud is None
    if (args.config_file or args.config_dir) and not reads_config:
        raise errors.Error(
            'Through the APIs no nova.conf is read. Leave --config-file and '
            '--config-dir out.'
        )
    progress.show('Logging in')
    # The SDK raises its errors, so its log would only repeat them.
    logging.getLogger().addHandler(logging.NullHandler())
    from nova_sched_ext.cloud.api import session

    # But it only logs a warning for a broken clouds.yaml, so that log is
    # shown.
    log, shown = logging.getLogger('openstack.config'), logging.StreamHandler()
    shown.setLevel(logging.WARNING)
    log.addHandler(shown)
    try:
        return session.Session(args.os_cloud, args.os_region_name)
    finally:
        log.removeHandler(shown)


def connect(args: argparse.Namespace) -> 'db.Reader':
    """Connect to the databases that nova.conf names."""
    progress.show('Loading nova')
    try:
        from nova_sched_ext.cloud import db
    except ModuleNotFoundError as error:
        raise errors.Error(
            f'Reading a live cloud needs nova ({error}). Run this on a '
            "controller, in nova's own Python environment."
        ) from None
    db.configure(args.config_file, args.config_dir, config.check_files)
    return db.Reader(progress.show, config.check_files)


def reader(
    args: argparse.Namespace, apis: 'session.Session | None' = None
) -> 'reading.Reader':
    """A reader of the APIs with ``--os-cloud``, and else of the databases.

    :param apis: the login of a command that has one already.
    """
    if args.os_cloud is None:
        if args.hardware is not None:
            raise errors.Error('--hardware goes with --os-cloud.')
        if args.os_region_name is not None and not apis:
            raise errors.Error(
                '--os-region-name goes with --os-cloud. Without that, '
                'nova.conf decides the region.'
            )
        try:
            return connect(args)
        except errors.Error as error:
            if args.config_file or args.config_dir:
                raise
            advice = 'To read the cloud through its APIs, give --os-cloud.'
            raise errors.Error(f'{error}\n{advice}') from None
    apis = apis or log_in(args)
    from nova_sched_ext.cloud.api import reader as api_reader

    return api_reader.Reader(apis, progress.show)


def hardware(args: argparse.Namespace) -> Callable[[model.Cloud], model.Cloud]:
    """Read ``--hardware``, and return a function that adds it to a cloud.

    Call it first, so that a mistake in the file shows before the long read.
    """
    if args.hardware is None:
        return lambda cloud: cloud
    with cloud_file(args.hardware, args) as given:
        earlier = given.cloud
    about_the_file = arguments.about(f'--hardware {args.hardware}')
    about_the_file(snapshot_merge.check)(earlier)
    return about_the_file(lambda cloud: snapshot_merge.merged(cloud, earlier))


@contextlib.contextmanager
def as_read(
    args: argparse.Namespace, apis: 'session.Session | None' = None
) -> Iterator[scenario.Scenario]:
    """The cloud that the flags name. An error in the block gets its line."""
    path = getattr(args, 'snapshot', None)
    if path is None:
        complete = hardware(args)
        cloud = complete(reader(args, apis).read())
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
    complete = hardware(args)
    with cloud_file(path, args) as given:
        if args.hardware is not None:
            lacks = index.Index(given.cloud).lacks
            if lacks('hardware') or not lacks('host-topology'):
                raise errors.Error(
                    f'--hardware: {path} has its hardware already.'
                )
        yield dataclasses.replace(given, cloud=complete(given.cloud))


@contextlib.contextmanager
def scenario_of(
    args: argparse.Namespace, apis: 'session.Session | None' = None
) -> Iterator[scenario.Scenario]:
    """The same, with declared guests on their hosts and ``--usage`` added."""
    launch.require_extra('nova')
    with as_read(args, apis) as given:
        progress.show('Loading nova')
        given = launch.settled(given, progress.show)
        cloud = usage.added(args, given.cloud)
        # The cloud lives to the end, so the garbage collector can skip it.
        threshold = gc.get_threshold()
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            yield dataclasses.replace(given, cloud=cloud)
        finally:
            gc.set_threshold(*threshold)
            gc.unfreeze()


@contextlib.contextmanager
def cloud_of(
    args: argparse.Namespace, apis: 'session.Session | None' = None
) -> Iterator[model.Cloud]:
    with scenario_of(args, apis) as given:
        yield configured(given)


def configured(given: scenario.Scenario) -> model.Cloud:
    """The cloud, with the scheduler's options that every answer assumes.

    Raises Error if a part that a what-if question needs was not read.
    """
    from nova_sched_ext.checks.scheduler import assumed

    require(given.cloud, *NEEDED)
    return assumed.configured(given)


@contextlib.contextmanager
def simulator(args: argparse.Namespace) -> Iterator[launch.Simulator]:
    """The embedded scheduler. Its warnings are printed after the block."""
    launch.require_extra()
    running = launch.Simulator(progress.show, args.debug, args.seed)
    yield running
    output.warn(running.warnings)


def gaps(cloud: model.Cloud, kinds: Collection[str]) -> list[str]:
    """A sentence for each unread part of these kinds."""
    return [runner.describe_gap(g) for g in cloud.gaps if g.kind in kinds]


def require(cloud: model.Cloud, *kinds: str) -> None:
    if missing := gaps(cloud, kinds):
        raise errors.Error('\n'.join(missing))
