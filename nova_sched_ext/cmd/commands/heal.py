"""``nova-sched-ext heal``"""

import argparse
from collections.abc import Mapping, Sequence

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud.analysis import cpu_allocations
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.cmd.printing import steps_report
from nova_sched_ext.operations import heal
from nova_sched_ext.operations import steps


def run(args: argparse.Namespace) -> int:
    reader = source.connect(args)
    cloud = reader.read()
    source.require(cloud, 'api-database', 'placement')
    indexed = index.Index(cloud)
    changes = heal.plan(indexed)
    if args.apply:
        output.say(f'Working on {reader.target}.')
        changes = heal.apply(
            changes, indexed, reader.placement, reader.guest_now, progress.show
        )

    unread = source.gaps(cloud, ['cell'])
    projects = heal.by_project(changes)
    quota = heal.quota_note(indexed) if projects else None
    left = [change for change in changes if change.status != steps.DONE]
    if args.format == 'json':
        output.print_json(
            {
                'applied': args.apply,
                'complete': not (left or unread),
                'changes': changes,
                'projects': projects,
                'quota_note': quota,
                'unread': unread,
            }
        )
    else:
        _print(changes, projects)
        if quota:
            print(quota)
        if changes or not unread:
            print(steps_report.summary(changes, args.apply))
        if args.apply and left:
            print(
                f'Servers that this run did not correct: {len(left)}. Run it '
                'again once the causes above are gone.'
            )
    if unread:
        raise errors.Error('\n'.join(unread))
    return steps.exit_status(changes, args.apply)


def _print(
    changes: Sequence[heal.Change], projects: Mapping[str, Mapping[str, int]]
) -> None:
    if changes:
        output.print_table(
            ('Server', 'Name', 'Host', 'Before', 'After', 'Result'),
            (
                (
                    change.server,
                    change.name,
                    change.host,
                    cpu_allocations.describe(change.before),
                    cpu_allocations.describe(change.after),
                    steps_report.outcome(change),
                )
                for change in changes
            ),
            wrap={'Result': 48},
        )
    if projects:
        output.print_table(
            ('Project', *cpu_allocations.CPU_CLASSES, 'Cores'),
            (
                (name, *(f'{n:+}' for n in (*by.values(), sum(by.values()))))
                for name, by in projects.items()
            ),
            right=(*cpu_allocations.CPU_CLASSES, 'Cores'),
        )
