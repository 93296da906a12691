"""What the commands that need a live cloud have in common."""

import argparse
from collections.abc import Callable, Collection, Iterator, Sequence
import contextlib
import dataclasses
import logging
import sys
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cmd.printing import output

if TYPE_CHECKING:
    from nova_sched_ext.cloud import db
    from nova_sched_ext.cloud import model
    from nova_sched_ext.cloud import reading
    from nova_sched_ext.cloud.api import session
    from nova_sched_ext.cloud.file import scenario
    from nova_sched_ext.operations import steps

Progress = Callable[[str, int, int], None]


def hide_warnings() -> None:
    """Nova's libraries warn of their own deprecations as they load."""
    logging.captureWarnings(True)


def add_cloud_option(parser: 'argparse._ActionsContainer') -> None:
    """--os-cloud, and the options that go with it."""
    parser.add_argument(
        '--os-cloud',
        metavar='NAME',
        help='use this entry of clouds.yaml and the APIs, and no database',
    )
    parser.add_argument(
        '--os-region-name',
        metavar='REGION',
        help='the region (default: OS_REGION_NAME, or else clouds.yaml)',
    )
    parser.add_argument(
        '--hardware',
        metavar='SNAPSHOT',
        help='take what the APIs do not give from this earlier snapshot',
    )
    add_class_option(parser)


def add_class_option(parser: 'argparse._ActionsContainer') -> None:
    parser.add_argument(
        '--allow-class',
        action='append',
        metavar='NAME',
        help='also load this filter or weigher that a cloud file names; '
        'repeatable',
    )


@contextlib.contextmanager
def cloud_file(
    path: str, args: argparse.Namespace
) -> Iterator['scenario.Scenario']:
    """Commands open cloud files here, so that none runs a file's own code."""
    from nova_sched_ext.cloud import classes
    from nova_sched_ext.cloud import file

    with file.opened(path) as given:
        cloud = classes.vetted(given.cloud, args.allow_class or ())
        yield dataclasses.replace(given, cloud=cloud)


def log_in(
    args: argparse.Namespace, *, beside_databases: bool = False
) -> 'session.Session':
    """To the cloud of ``--os-cloud``, or else of the OS_* variables.

    :param beside_databases: whether the command reads the cloud through
        nova.conf when it has no ``--os-cloud``.
    """
    reads_config = beside_databases and args.os_cloud is None
    if (args.config_file or args.config_dir) and not reads_config:
        raise errors.Error(
            'Through the APIs no nova.conf is read. Leave --config-file and '
            '--config-dir out.'
        )
    # What goes wrong is raised. The SDK's logs would only repeat it.
    logging.getLogger().addHandler(logging.NullHandler())
    from nova_sched_ext.cloud.api import session

    # Only this log tells that a broken clouds.yaml was passed over.
    log, shown = logging.getLogger('openstack.config'), logging.StreamHandler()
    shown.setLevel(logging.WARNING)
    log.addHandler(shown)
    try:
        return session.Session(args.os_cloud, args.os_region_name)
    finally:
        log.removeHandler(shown)


def announce(target: str) -> None:
    """Say where changes will go: the ``target`` of a session or a reader."""
    print(f'Working on {output.text(target)}.', file=sys.stderr)


def reader(
    args: argparse.Namespace,
    progress: Progress,
    apis: 'session.Session | None' = None,
) -> 'reading.Reader':
    """Through the APIs with ``--os-cloud``, and else through nova.conf.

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
        return connect(args, progress)
    progress('Logging in', 0, 0)
    apis = apis or log_in(args)
    from nova_sched_ext.cloud.api import reader as api_reader

    return api_reader.Reader(apis, progress)


def read(
    args: argparse.Namespace,
    progress: Progress,
    apis: 'session.Session | None' = None,
) -> 'model.Cloud':
    """The live cloud, completed by ``--hardware``."""
    # A mistake in that file should not wait for the cloud to be read.
    complete = hardware(args, progress)
    return complete(reader(args, progress, apis).read())


def hardware(
    args: argparse.Namespace, progress: Progress
) -> Callable[['model.Cloud'], 'model.Cloud']:
    """Reads ``--hardware``. Returns what adds it to a cloud from the APIs."""
    if args.hardware is None:
        return lambda cloud: cloud
    from nova_sched_ext.evaluator import snapshot_merge

    @contextlib.contextmanager
    def naming_the_file() -> Iterator[None]:
        try:
            yield
        except errors.Error as error:
            raise errors.Error(
                f'--hardware {args.hardware}: {error}'
            ) from None

    def complete(cloud: 'model.Cloud') -> 'model.Cloud':
        with naming_the_file():
            return snapshot_merge.merged(cloud, earlier)

    progress('Reading the hardware', 0, 0)
    with cloud_file(args.hardware, args) as given:
        earlier = given.cloud
    with naming_the_file():
        snapshot_merge.check(earlier)
    return complete


def connect(args: argparse.Namespace, progress: Progress) -> 'db.Reader':
    """To the databases that nova.conf names."""
    progress('Loading nova', 0, 0)
    hide_warnings()
    try:
        from nova_sched_ext.cloud import db
    except ModuleNotFoundError as error:
        raise errors.Error(
            f'Reading a live cloud needs nova ({error}). Run this on a '
            "controller, in nova's own Python environment."
        ) from None
    from nova_sched_ext.checks import config

    db.configure(args.config_file, args.config_dir, config.check_files)
    return db.Reader(progress, config.check_files)


def gaps(cloud: 'model.Cloud', kinds: Collection[str]) -> list[str]:
    """A sentence for each unread part of these kinds."""
    from nova_sched_ext.checks import runner

    return [runner.describe_gap(g) for g in cloud.gaps if g.kind in kinds]


def require(cloud: 'model.Cloud', *kinds: str) -> None:
    if missing := gaps(cloud, kinds):
        raise errors.Error('\n'.join(missing))


def warn(lines: Sequence[str]) -> None:
    for line in lines:
        print(f'warning: {output.text(line)}', file=sys.stderr)


def add_apply_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--apply',
        action='store_true',
        help='write to Placement; without this, only print the plan',
    )


def summary(plan: Sequence['steps.Step'], applied: bool) -> str:
    statuses = [step.status for step in plan]
    if not statuses:
        return 'Nothing to do.'
    counts = ', '.join(
        f'{statuses.count(status)} {status}'
        for status in sorted(set(statuses))
    )
    if 'planned' in statuses and not applied:
        return f'{counts}. Nothing was changed; add --apply to do so.'
    return f'{counts}.'


def outcome(step: 'steps.Step') -> str:
    return f'{step.status}: {step.reason}' if step.reason else step.status
