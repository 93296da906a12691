"""``nova-sched-ext apply``"""

import argparse
import functools
import sys
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd import what_if
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar

if TYPE_CHECKING:
    from nova_sched_ext.repair.apply import run as runs

HELP = 'Carry a saved plan out through the compute API.'
READS_CONFIG = False

_EXIT_DONE, _EXIT_STOPPED = 0, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'plan', metavar='PLAN', help='what "plan ... --format json" printed'
    )
    live_cloud.add_cloud_option(parser)
    parser.add_argument('--yes', action='store_true', help='do not ask first')
    parser.add_argument(
        '--allow-cold',
        action='store_true',
        help='make and confirm cold moves, which stop a server for a while',
    )
    parser.add_argument(
        '--parallel',
        type=what_if.positive,
        default=1,
        metavar='N',
        help='how many moves of one step may run side by side (default: 1)',
    )
    parser.add_argument(
        '--timeout',
        type=what_if.positive,
        default=3600,
        metavar='SECONDS',
        help='stop if one move takes longer than this (default: 3600)',
    )


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.repair.apply import plan_file

    plan = plan_file.load(args.plan)
    with progress_bar.Progress() as progress:
        progress('Logging in', 0, 0)
        apis = live_cloud.log_in(args)
        from nova_sched_ext.cmd.printing import apply_report
        from nova_sched_ext.repair.apply import nova_api
        from nova_sched_ext.repair.apply import run as runs

        work = runs.Run(plan, nova_api.NovaAPI(apis), progress)
    if work.due or (work.to_disable and not work.stopped):
        stream = sys.stderr if args.format == 'json' else sys.stdout
        apply_report.print_plan(work, stream)
        _check_cold(work, args)
        if not (args.yes or _agreed()):
            work.problems.append('Declined. Nothing was changed.')
            return _finish(work, args)
    try:
        work.carry_out(
            args.parallel,
            args.timeout,
            functools.partial(apply_report.print_event, work),
        )
    except KeyboardInterrupt:
        work.problems.append('Interrupted. Nova finishes what it has begun.')
        _finish(work, args)
        raise
    return _finish(work, args)


def _check_cold(work: 'runs.Run', args: argparse.Namespace) -> None:
    if not args.allow_cold and any(j.move.kind == 'cold' for j in work.due):
        raise errors.Error(
            'The plan has cold moves, which stop a server. Nothing was '
            'changed; add --allow-cold to make them.'
        )


def _agreed() -> bool:
    print('Go ahead? [y/N] ', end='', file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ''
    if not answer:
        print(file=sys.stderr)
        raise errors.Error(
            'There was no answer. Nothing was changed; --yes does not ask.'
        )
    return answer.strip().lower() in ('y', 'yes')


def _finish(work: 'runs.Run', args: argparse.Namespace) -> int:
    from nova_sched_ext.cmd.printing import apply_report

    if args.format == 'json':
        output.print_json(apply_report.document(work))
    else:
        apply_report.print_result(work)
    return _EXIT_STOPPED if work.stopped else _EXIT_DONE
