"""What ``simulate`` and ``explain`` share."""

import argparse
from collections.abc import Iterator
import contextlib

from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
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

    launch.require_extra()
    with progress.Progress() as shown:
        running = launch.Simulator(shown, args.debug, args.seed)
        yield running
    output.warn(running.warnings)
