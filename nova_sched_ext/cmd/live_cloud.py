"""What the commands that need a live cloud have in common."""

import argparse
from collections.abc import Callable, Collection, Sequence
import logging
import sys
from typing import TYPE_CHECKING

from nova_sched_ext import errors

if TYPE_CHECKING:
    from nova_sched_ext.cloud import live
    from nova_sched_ext.cloud import model
    from nova_sched_ext.repair import steps


def hide_warnings() -> None:
    """Nova's libraries warn of their own deprecations as they load."""
    logging.captureWarnings(True)


def connect(
    args: argparse.Namespace, progress: Callable[[str, int, int], None]
) -> 'live.Reader':
    progress('Loading nova', 0, 0)
    hide_warnings()
    try:
        from nova_sched_ext.cloud import live
    except ModuleNotFoundError as error:
        raise errors.Error(
            f'Reading a live cloud needs nova ({error}). Run this on a '
            "controller, in nova's own Python environment."
        ) from None
    live.configure(args.config_file, args.config_dir)
    return live.Reader(progress)


def gaps(cloud: 'model.Cloud', kinds: Collection[str]) -> list[str]:
    """A sentence for each unread part of these kinds."""
    from nova_sched_ext.checks import runner

    return [runner.describe_gap(g) for g in cloud.gaps if g.kind in kinds]


def require(cloud: 'model.Cloud', *kinds: str) -> None:
    if missing := gaps(cloud, kinds):
        raise errors.Error('\n'.join(missing))


def warn(lines: Sequence[str]) -> None:
    for line in lines:
        print(f'warning: {line}', file=sys.stderr)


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
