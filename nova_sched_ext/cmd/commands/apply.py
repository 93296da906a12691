"""``nova-sched-ext apply``"""

import argparse
import contextlib
import functools
import sys
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cloud import pace
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd import what_if
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar

if TYPE_CHECKING:
    from nova_sched_ext.operations.apply import run as runs

HELP = 'Carry a saved plan out through the compute API.'
READS_CONFIG = False

_EXIT_DONE, _EXIT_STOPPED = 0, 3
_LARGEST = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'plan', metavar='PLAN', help='what "plan ... --format json" printed'
    )
    live_cloud.add_cloud_option(parser)
    parser.add_argument('--yes', action='store_true', help='do not ask first')
    parser.add_argument(
        '--allow-cold',
        action='store_true',
        help='let cold moves stop running servers for a while',
    )
    parser.add_argument(
        '--fenced',
        action='store_true',
        help='confirm that the hosts to evacuate are powered off',
    )
    parser.add_argument(
        '--keep-going',
        action='store_true',
        help='after a failed move, make those that do not depend on it',
    )
    add_pace_options(parser, 'one move')


def add_pace_options(parser: argparse.ArgumentParser, timed: str) -> None:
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
        help=f'stop if {timed} takes longer than this (default: 3600)',
    )


def add_copy_rate_option(
    parser: argparse.ArgumentParser, default: object = pace.COPY_RATE
) -> None:
    parser.add_argument(
        '--copy-rate',
        type=functools.partial(number, least=0.001),
        default=default,
        metavar='MB',
        help=f'megabytes a second of one move (default: {pace.COPY_RATE})',
    )


def number(text: str, least: float) -> float:
    with contextlib.suppress(ValueError):
        if least <= float(text) <= _LARGEST:
            return float(text)
    raise argparse.ArgumentTypeError(
        f'expected a number from {least:g} to {_LARGEST}, found {text!r}'
    )


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.operations.apply import plan_file

    if args.hardware is not None:
        raise errors.Error(
            '--hardware goes with "plan". A saved plan needs none.'
        )
    plan = plan_file.load(args.plan)
    with progress_bar.Progress() as progress:
        progress('Logging in', 0, 0)
        apis = live_cloud.log_in(args)
        from nova_sched_ext.cmd.printing import apply_report
        from nova_sched_ext.operations.apply import nova_api
        from nova_sched_ext.operations.apply import run as runs

        settings = runs.Settings(
            args.parallel, args.timeout, args.allow_cold, args.keep_going
        )
        work = runs.Run(plan, nova_api.NovaAPI(apis), settings, progress)
    live_cloud.announce(apis.target)
    if work.due or (work.to_disable and not work.stopped):
        stream = sys.stderr if args.format == 'json' else sys.stdout
        apply_report.print_plan(work, stream)
        _check_evacuations(work, args)
        _check_cold(work, args)
        if not (args.yes or agreed()):
            work.problems.append('Declined. Nothing was changed.')
            return _finish(work, args)
    try:
        work.carry_out(functools.partial(apply_report.print_event, work))
    except KeyboardInterrupt:
        work.problems.append('Interrupted. Nova finishes what it has begun.')
        _finish(work, args)
        raise
    return _finish(work, args)


def _check_evacuations(work: 'runs.Run', args: argparse.Namespace) -> None:
    from nova_sched_ext.operations.apply import evacuation

    sources = sorted(
        {j.move.source for j in work.to_begin if j.move.kind == 'evacuate'}
    )
    for host in sources:
        if work.services[host]['state'] != 'down':
            raise errors.Error(
                f'Nothing was changed: {evacuation.source_is_up(host)}. If '
                'the host is powered off, wait until nova reports it as down. '
                'If it works again, drain it instead.'
            )
    if sources and not args.fenced:
        raise errors.Error(
            'A host that nova reports as down may still run its servers, and '
            'a server that runs on two hosts corrupts its volumes. Nothing '
            f'was changed; power {", ".join(sources)} off, and add --fenced.'
        )


def _check_cold(work: 'runs.Run', args: argparse.Namespace) -> None:
    if not args.allow_cold and any(job.stops for job in work.to_begin):
        raise errors.Error(
            'The plan has cold moves that stop a running server. Nothing was '
            'changed; add --allow-cold to make them.'
        )


def agreed() -> bool:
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
    return _EXIT_DONE if work.done else _EXIT_STOPPED
