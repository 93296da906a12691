"""``nova-sched-ext tag``"""

import argparse

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.cmd.printing import steps_report
from nova_sched_ext.operations import steps
from nova_sched_ext.operations import tag

_SMT_TRAIT_UNKNOWN = (
    'The APIs do not give nova.conf. If it names a custom smt_trait, run '
    'this on a controller, or give --hardware, to set that too.'
)


def run(args: argparse.Namespace) -> int:
    complete = source.hardware(args)
    reader = source.reader(args)
    cloud = complete(reader.read(with_guests=False))
    source.require(cloud, 'placement')
    indexed = index.Index(cloud)
    tags = tag.plan(indexed)
    output.say(f'Working on {reader.target}.')
    if args.apply:
        tags = tag.apply(tags, reader.placement, progress.show)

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
                'changes': tags,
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
