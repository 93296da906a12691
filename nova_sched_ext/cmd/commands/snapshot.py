"""``nova-sched-ext snapshot``"""

import argparse

from nova_sched_ext import errors
from nova_sched_ext.cloud import anonymize
from nova_sched_ext.cloud import file
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd import usage
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress


def run(args: argparse.Namespace) -> int:
    with source.as_read(args) as given:
        cloud = given.cloud
        source.require(cloud, 'api-database')
        unread = source.gaps(cloud, ['cell', 'placement'])
        if unread and not args.allow_partial:
            advice = 'Nothing was written. --allow-partial saves the rest.'
            raise errors.Error('\n'.join([*unread, advice]))
        cloud = usage.added(args, cloud)
        progress.show('Writing')
        file.save(
            anonymize.anonymize(cloud) if args.anonymize else cloud, args.file
        )
    unread += source.gaps(
        cloud,
        ['cell0', 'cyborg', 'hardware', 'host-topology', 'options', 'images'],
    )
    output.warn(unread)
    counts = {
        'hosts': len(cloud.hosts),
        'providers': len(cloud.providers),
        'guests': len(cloud.guests),
    }
    if args.format == 'json':
        output.print_json({'file': args.file, **counts, 'unread': unread})
    else:
        listed = ', '.join(f'{n} {what}' for what, n in counts.items())
        print(f'Saved {listed} in {args.file}.')
    return 0
