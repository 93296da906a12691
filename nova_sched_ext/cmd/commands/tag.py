"""``nova-sched-ext tag``"""

import argparse
import dataclasses

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar
from nova_sched_ext.cmd.printing import steps_report
from nova_sched_ext.operations import steps
from nova_sched_ext.operations import tag

HELP = 'Put owner traits on device providers.'

_SMT_TRAIT_UNKNOWN = (
    'The APIs do not give nova.conf. If it names a custom smt_trait, run '
    'this on a controller, or give --hardware, to set that too.'
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps_report.add_apply_option(parser)
    arguments.add_source(parser, snapshot=False)


def run(args: argparse.Namespace) -> int:
    with progress_bar.Progress() as progress:
        complete = source.hardware(args, progress)
        reader = source.reader(args, progress)
        cloud = complete(reader.read(with_guests=False))
        source.require(cloud, 'placement')
        indexed = index.Index(cloud)
        tags = tag.plan(indexed)
    output.say(f'Working on {reader.target}.')
    if args.apply:
        with progress_bar.Progress() as progress:
            tags = tag.apply(tags, reader.placement, progress)

    # Owners need only Placement. A custom SMT trait needs the hosts too.
    unread = []
    if indexed.smt_trait.startswith('CUSTOM_'):
        unread = source.gaps(cloud, ['api-database', 'cell'])
    warnings = source.gaps(cloud, ['cyborg'])
    if any(step.trait is None for step in tags):
        # Cyborg's list might have proved that provider's owner.
        unread, warnings = unread + warnings, []
    if indexed.lacks('options'):
        warnings.append(_SMT_TRAIT_UNKNOWN)
    output.warn(warnings)
    if args.format == 'json':
        output.print_json(
            {
                'applied': args.apply,
                'changes': [dataclasses.asdict(step) for step in tags],
                'unread': unread,
                'warnings': warnings,
                'target': reader.target,
            }
        )
    else:
        if tags:
            output.print_table(
                ('Provider', 'Trait', 'Evidence', 'Result'),
                (
                    (
                        step.provider or '(none: create the trait)',
                        step.trait,
                        list(step.evidence),
                        steps_report.outcome(step),
                    )
                    for step in tags
                ),
                wrap={'Result': 40},
            )
        if tags or not unread:
            print(steps_report.summary(tags, args.apply))
    if unread:
        raise errors.Error('\n'.join(unread))
    return steps.exit_status(tags, args.apply)
