"""What ``simulate`` and ``explain`` share."""

import argparse
from collections.abc import Iterator
import contextlib
from typing import TYPE_CHECKING

from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd.printing import progress

if TYPE_CHECKING:
    from nova_sched_ext.simulator import launch

#: Headings, by ``Run.scheduler``.
TITLES = {'stock': 'stock nova', 'plugin': 'with nova_sched_ext'}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--seed',
        type=int,
        default=0,
        help='seed of the random choice between equal hosts (default: 0)',
    )
    parser.add_argument(
        '--debug',
        action='store_true',
        help="print the embedded scheduler's log on stderr",
    )


@contextlib.contextmanager
def simulator(args: argparse.Namespace) -> Iterator['launch.Simulator']:
    """Shows its progress meanwhile, and its warnings afterwards."""
    from nova_sched_ext.simulator import launch

    launch.require_extra()
    with progress.Progress() as shown:
        running = launch.Simulator(shown, args.debug, args.seed)
        yield running
    live_cloud.warn(running.warnings)
