"""``nova-sched-ext apply``"""

import argparse
from collections.abc import Iterator
import sys

from nova_sched_ext import errors
from nova_sched_ext.cloud.api import reader
from nova_sched_ext.cloud.api import session
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import apply_report
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.operations.apply import dry_run
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import plan_file
from nova_sched_ext.operations.apply import readiness
from nova_sched_ext.operations.apply import run as runs


def run(args: argparse.Namespace) -> int:
    if args.hardware is not None:
        raise errors.Error(
            '--hardware goes with "plan". A saved plan needs none.'
        )
    plan = plan_file.load(args.plan)
    apis = source.log_in(args)
    settings = runs.Settings(
        args.parallel, args.timeout, args.allow_cold, args.keep_going
    )
    work = runs.Run(plan, nova_api.NovaAPI(apis), settings, progress.show)
    output.say(f'Working on {apis.target}.')
    if args.dry_run:
        return _dry_run(work, args, apis)
    if work.would_act:
        stream = sys.stderr if args.format == 'json' else sys.stdout
        apply_report.print_plan(work, stream)
        if missing := list(_missing_consent(work, args)):
            raise errors.Error('\n'.join([*missing, 'Nothing was changed.']))
    _check_sources(work)
    if work.would_act and not (args.yes or agreed()):
        work.problems.append('Declined. Nothing was changed.')
        return _finish(work, args)
    try:
        work.carry_out(lambda job: output.say(apply_report.event(work, job)))
    except KeyboardInterrupt:
        work.problems.append('Interrupted. Nova finishes what it has begun.')
        _finish(work, args)
        raise
    return _finish(work, args)


def _dry_run(
    work: runs.Run, args: argparse.Namespace, apis: session.Session
) -> int:
    work.notes += _missing_consent(work, args)
    cloud = reader.Reader(apis, progress.show).read()
    source.require(cloud, 'cell', 'placement')
    try:
        _check_sources(work)
    except errors.Error as error:
        work.problems.append(str(error))
    dry_run.check(work, cloud)
    apply_report.print_dry_run(work, args.format)
    return 0 if work.is_sound else arguments.EXIT_SHORT


def _check_sources(work: runs.Run) -> None:
    try:
        progress.show('Watching the hosts that the servers leave')
        work.check_sources()
    except readiness.SourceAlive as error:
        raise errors.Error(
            f'Nothing was changed: {error}. If the host is powered off, wait '
            'until nova reports it as down. If it works, drain it instead.'
        ) from None


def _missing_consent(
    work: runs.Run, args: argparse.Namespace
) -> Iterator[str]:
    """What cannot be undone needs a flag of its own."""
    evacuations = work.evacuations
    if evacuations and not args.fenced:
        sources = ', '.join(sorted({job.move.source for job in evacuations}))
        yield (
            'A host that nova reports as down may still run its servers, and '
            'a server that runs on two hosts corrupts its volumes. So power '
            f'{sources} off, and add --fenced.'
        )
    if not args.lose_disks and (
        losing := sum(job.erases_disks() for job in evacuations)
    ):
        yield (
            f'The plan erases the local disks of {losing} server(s); add '
            '--lose-disks to allow that, or plan with --exclude-server.'
        )
    if not args.allow_cold and any(job.stops for job in work.to_begin):
        yield (
            'The plan has cold moves that stop a running server; add '
            '--allow-cold to make them.'
        )


def agreed() -> bool:
    output.say('Go ahead? [y/N] ', end='')
    answer = sys.stdin.readline() if sys.stdin else ''
    if not answer:
        print(file=sys.stderr)
        raise errors.Error(
            'There was no answer. Nothing was changed; --yes does not ask.'
        )
    return answer.strip().lower() in ('y', 'yes')


def _finish(work: runs.Run, args: argparse.Namespace) -> int:
    if args.format == 'json':
        output.print_json(apply_report.document(work))
    else:
        apply_report.print_result(work)
    return 0 if work.done else arguments.EXIT_SHORT
