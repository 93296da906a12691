"""``nova-sched-ext maintain``"""

import argparse
from collections.abc import Iterator
import contextlib
import dataclasses
import os
import sys
import tempfile
from typing import TYPE_CHECKING

from nova_sched_ext import errors
from nova_sched_ext.cmd import exclusions
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd import usage
from nova_sched_ext.cmd import what_if
from nova_sched_ext.cmd.commands import apply
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar

if TYPE_CHECKING:
    from nova_sched_ext.cloud import model
    from nova_sched_ext.operations.maintain.batches import HostQueue
    from nova_sched_ext.operations.maintain.outcome import Outcome
    from nova_sched_ext.operations.maintain.state_file import StateFile
    from nova_sched_ext.planner.draft import Draft

HELP = 'Empty hosts in batches, run a program for each, and enable them again.'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('hosts', nargs='*', metavar='HOST', help='the hosts to maintain')
    add('--all', action='store_true', help='every host')
    add('--zone', help="this availability zone's hosts")
    add('--rack', action='append', default=[], help='its hosts; repeatable')
    add('--run', dest='program', help="is given each empty host's name")
    add(
        '--batch',
        type=what_if.positive,
        default=1,
        metavar='N',
        help='how many hosts may be out of service at once (default: 1)',
    )
    add('--state', metavar='FILE', help='records the progress, to go on from')
    add('--dry-run', action='store_true', help='show the batches and moves')
    add(
        '--allow-cold',
        action='store_true',
        help='stop the running servers that cannot leave a host live',
    )
    add('--yes', action='store_true', help='do not ask first on a terminal')
    apply.add_pace_options(parser, "a move or a host's return")
    exclusions.add_arguments(parser)
    what_if.add_source_options(parser)
    usage.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    _check_arguments(args)
    outcome = _rehearse(args) if args.dry_run else _maintain(args)
    _print(outcome, args)
    return 0 if outcome.complete else what_if.EXIT_SHORT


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


def _chosen(args: argparse.Namespace, cloud: 'model.Cloud') -> dict[str, str]:
    """The compute node UUID of each host to maintain."""
    from nova_sched_ext.cloud import index

    hosts = list(cloud.hosts)
    if args.hosts or args.rack:
        hosts = what_if.hosts(cloud, args.hosts, args.rack)
    elif args.zone is not None:
        zone, indexed = what_if.zone(cloud, args.zone), index.Index(cloud)
        hosts = [host for host in hosts if indexed.zone_of(host.name) == zone]
    excluded = exclusions.limits_of(args, cloud).excluded_hosts
    if chosen := {h.name: h.uuid for h in hosts if h.uuid not in excluded}:
        return chosen
    raise errors.Error('There is no host to maintain: each one is excluded.')


def _begin(
    args: argparse.Namespace,
    cloud: 'model.Cloud',
    hosts: dict[str, str],
    state: 'StateFile | None',
) -> tuple['Outcome', 'HostQueue']:
    from nova_sched_ext.cloud import index
    from nova_sched_ext.evaluator import unjudged
    from nova_sched_ext.operations.maintain.batches import HostQueue
    from nova_sched_ext.operations.maintain.outcome import Outcome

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
    return outcome, HostQueue(outcome.left, args.batch)


def _drafting(
    args: argparse.Namespace,
    cloud: 'model.Cloud',
    progress: live_cloud.Progress,
) -> contextlib.AbstractContextManager['Draft']:
    from nova_sched_ext.planner import plans

    # The names were checked at the start. A server may be deleted since.
    limits = dataclasses.replace(
        exclusions.limits_of(args, cloud, strict=False),
        stopping='required' if args.allow_cold else 'none',
    )
    return plans.drafting(cloud, limits, progress)


def _rehearse(args: argparse.Namespace) -> 'Outcome':
    from nova_sched_ext.operations.maintain import state_file

    state = None
    if args.state:
        state = state_file.StateFile(args.state)
        state.load()
    with (
        progress_bar.Progress() as progress,
        what_if.cloud_of(args, progress) as cloud,
    ):
        outcome, queue = _begin(args, cloud, _chosen(args, cloud), state)
        # The planner's stages would hide how many hosts are left.
        with _drafting(args, cloud, lambda stage, done, total: None) as draft:
            for batch in queue.rehearse(draft, progress):
                outcome.moved(list(batch.moves))
                outcome.emptied(batch.disable)
    outcome.skipped = list(queue.skipped.values())
    return outcome


def _maintain(args: argparse.Namespace) -> 'Outcome':
    from nova_sched_ext.operations.maintain import operator_program as programs
    from nova_sched_ext.operations.maintain import state_file

    program = programs.find(args.program)
    with tempfile.TemporaryDirectory() as scratch:
        state = state_file.StateFile(
            args.state or os.path.join(scratch, 'state.json')
        )
        with state.locked():
            programs.wait_for_earlier_run(state, _say)
            state.load()
            return _maintain_with(args, program, state)


def _maintain_with(
    args: argparse.Namespace, program: str, state: 'StateFile'
) -> 'Outcome':
    with progress_bar.Progress() as progress:
        progress('Logging in', 0, 0)
        apis = live_cloud.log_in(args, beside_databases=True)
        with what_if.cloud_of(args, progress, apis) as cloud:
            hosts = _chosen(args, cloud)
            outcome, queue = _begin(args, cloud, hosts, state)
    del cloud
    from nova_sched_ext.cmd.printing import maintain_report
    from nova_sched_ext.operations.apply import nova_api
    from nova_sched_ext.operations.apply import run as runs
    from nova_sched_ext.operations.maintain import run as maintenances

    @contextlib.contextmanager
    def drafting() -> Iterator['Draft']:
        with (
            progress_bar.Progress() as progress,
            what_if.cloud_of(args, progress, apis) as cloud,
            _drafting(args, cloud, progress) as draft,
        ):
            yield draft

    work = maintenances.Maintenance(
        hosts,
        queue,
        state,
        nova_api.NovaAPI(apis),
        runs.Settings(args.parallel, args.timeout, args.allow_cold, True),
        outcome,
        maintain_report.Reporter(outcome),
    )
    live_cloud.announce(apis.target)
    if outcome.left and not _agreed(args, outcome, program):
        outcome.problems.append('Declined. Nothing was changed.')
        return outcome
    state.begin(hosts, program)
    try:
        work.carry_out(program, drafting)
    except KeyboardInterrupt:
        outcome.problems.append(
            'Interrupted. Nova finishes what it has begun.'
        )
        _print(outcome, args)
        raise
    return outcome


def _agreed(
    args: argparse.Namespace, outcome: 'Outcome', program: str
) -> bool:
    _say(
        f'It empties {len(outcome.left)} host(s), {args.batch} at a time, and '
        f'runs {program} for each.'
    )
    if not args.state:
        _say('Without --state, a second run repeats the hosts that are done.')
    return args.yes or not (sys.stdin and sys.stdin.isatty()) or apply.agreed()


def _say(line: str) -> None:
    print(output.text(line), file=sys.stderr, flush=True)


def _print(outcome: 'Outcome', args: argparse.Namespace) -> None:
    from nova_sched_ext.cmd.printing import maintain_report

    maintain_report.print_outcome(outcome, args.format)
