"""``nova-sched-ext maintain``"""

import argparse
from collections.abc import Iterator
import contextlib
import dataclasses
import functools
import math
import time

from nova_sched_ext import errors
from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import pace
from nova_sched_ext.cloud.api import session
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.commands import apply
from nova_sched_ext.cmd.printing import maintain_report
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import run as runs
from nova_sched_ext.operations.maintain import operator_program as programs
from nova_sched_ext.operations.maintain import run as maintenances
from nova_sched_ext.operations.maintain import state_file
from nova_sched_ext.operations.maintain import window as windows
from nova_sched_ext.operations.maintain.batches import HostQueue
from nova_sched_ext.operations.maintain.outcome import Batch
from nova_sched_ext.operations.maintain.outcome import Outcome
from nova_sched_ext.operations.maintain.state_file import StateFile
from nova_sched_ext.operations.maintain.timing import Timing
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent
from nova_sched_ext.simulator import launch


def run(args: argparse.Namespace) -> int:
    _check_arguments(args)
    launch.require_extra('nova')
    outcome = _rehearse(args) if args.dry_run else _maintain(args)
    maintain_report.print_outcome(outcome, args.format)
    return 0 if outcome.complete else arguments.EXIT_SHORT


def _check_arguments(args: argparse.Namespace) -> None:
    ways = sum(map(bool, (args.hosts, args.all, args.zone, args.rack)))
    if ways > 1 or not (ways or args.aggregate):
        raise errors.Error(
            'Name the hosts, or give one of --all, --zone, --aggregate and '
            '--rack.'
        )
    if args.state == '':
        raise errors.Error('--state: the name of the file is empty')
    if args.dry_run:
        return
    if args.snapshot is not None:
        raise errors.Error('--snapshot goes with --dry-run.')
    if args.program is None:
        raise errors.Error('Give --run PROGRAM, or --dry-run.')


def _chosen(args: argparse.Namespace, cloud: model.Cloud) -> dict[str, str]:
    """The compute node UUID of each host to maintain."""
    hosts = list(cloud.hosts)
    if args.hosts or args.rack:
        hosts = selection.hosts(cloud, args.hosts, args.rack)
    elif args.zone is not None:
        zone, indexed = selection.zone(cloud, args.zone), index.Index(cloud)
        hosts = [host for host in hosts if indexed.zone_of(host.name) == zone]
    excluded = selection.limits_of(args, cloud).excluded_hosts
    if bare := sorted(h.name for h in hosts if h.is_bare_metal and args.hosts):
        raise errors.Error(
            f'{bare[0]} manages Ironic nodes, and is no hypervisor.'
        )
    hosts = [host for host in hosts if not host.is_bare_metal]
    if chosen := {h.name: h.uuid for h in hosts if h.uuid not in excluded}:
        return chosen
    raise errors.Error(
        'There is no host to maintain: each is excluded, or no hypervisor.'
    )


def _begin(
    args: argparse.Namespace,
    cloud: model.Cloud,
    hosts: dict[str, str],
    state: StateFile | None,
) -> tuple[Outcome, HostQueue]:
    outcome = Outcome(args.dry_run, list(hosts), done=[])
    outcome.notes += unjudged.notes(index.Index(cloud))
    if state:
        state.check_cloud({host.uuid: host.name for host in cloud.hosts})
        outcome.done += [host for host in state.at('done') if host in hosts]
    if state and outcome.done:
        outcome.notes.append(
            f'{state.path} lists {len(outcome.done)} host(s) as done, in the '
            f'maintenance begun at {state.saved.began_at} with '
            f'{state.saved.program}. A new maintenance needs a new --state.'
        )
    timing = Timing(
        60 * args.window_minutes,
        60 * args.host_minutes,
        pace.Pace(args.copy_rate),
        args.parallel,
    )
    return outcome, HostQueue(outcome.left, args.batch, timing)


def _drafting(
    args: argparse.Namespace, cloud: model.Cloud, show: Progress
) -> contextlib.AbstractContextManager[Draft]:
    # The names were checked at the start. A server may be deleted since.
    limits = dataclasses.replace(
        selection.limits_of(args, cloud, strict=False),
        stopping='required' if args.allow_cold else 'none',
    )
    return plans.drafting(cloud, limits, show)


def _rehearse(args: argparse.Namespace) -> Outcome:
    state = None
    if args.state:
        state = state_file.StateFile(args.state)
        state.load()
    with source.cloud_of(args) as cloud:
        outcome, queue = _begin(args, cloud, _chosen(args, cloud), state)
        if state:
            queue.timing = queue.timing.corrected_by(state.saved.measured)
        # The planner's own progress would overwrite the count of hosts left.
        with _drafting(args, cloud, silent) as draft:
            for window, batch in queue.rehearse(draft, progress.show):
                seconds = math.ceil(queue.timing.of_batch(batch.moves))
                outcome.batches.append(
                    Batch([*batch.disable], [*batch.moves], seconds, window)
                )
    outcome.skipped = list(queue.skipped.values())
    return outcome


def _maintain(args: argparse.Namespace) -> Outcome:
    began, program = time.monotonic(), programs.find(args.program)
    with contextlib.ExitStack() as stack:

        def opened(path: str) -> StateFile:
            state = state_file.StateFile(path)
            stack.enter_context(state.locked())
            programs.wait_for_earlier_run(state, output.say)
            state.load()
            return state

        state = opened(args.state) if args.state else None
        apis = source.log_in(args, beside_databases=True)
        with source.cloud_of(args, apis) as cloud:
            hosts = _chosen(args, cloud)
            if not state:
                state = opened(state_file.default_path(hosts.values()))
                state.forget_progress()
            outcome, queue = _begin(args, cloud, hosts, state)
        del cloud
        if not outcome.left and state.saved.program not in ('', program):
            raise errors.Error(
                f'{state.path} records a finished maintenance with '
                f'{state.saved.program}, so {program} would run for no host. '
                'Give a new --state.'
            )
        window = windows.Window(queue.timing, state, began)
        work = maintenances.Maintenance(
            hosts,
            queue,
            state,
            nova_api.NovaAPI(apis),
            runs.Settings(args.parallel, args.timeout, args.allow_cold, True),
            outcome,
            maintain_report.Reporter(outcome),
            window,
        )
        output.say(f'Working on {apis.target}.')
        if outcome.left and not _agreed(args, outcome, program):
            outcome.problems.append('Declined. Nothing was changed.')
            return outcome
        state.begin(hosts, program)
        try:
            work.carry_out(program, functools.partial(_read, args, apis))
        except KeyboardInterrupt:
            outcome.problems.append(
                'Interrupted. Nova finishes what it has begun.'
            )
            maintain_report.print_outcome(outcome, args.format)
            raise
    return outcome


@contextlib.contextmanager
def _read(args: argparse.Namespace, apis: session.Session) -> Iterator[Draft]:
    """The cloud as it is now. A short outage must not end a night's work."""
    with progress.show, contextlib.ExitStack() as stack:

        def read() -> model.Cloud:
            try:
                return stack.enter_context(source.cloud_of(args, apis))
            except errors.Error as error:
                raise http.Outage(str(error)) from None

        cloud = http.patiently(read, nova_api.PATIENCE)
        yield stack.enter_context(_drafting(args, cloud, progress.show))


def _agreed(args: argparse.Namespace, outcome: Outcome, program: str) -> bool:
    output.say(
        f'It empties {len(outcome.left)} host(s), {args.batch} at a time, and '
        f'runs {program} for each.'
    )
    if not args.state:
        output.say(
            'Without --state, a second run repeats the hosts that are done.'
        )
    return args.yes or apply.agreed()
