"""``nova-sched-ext check-config``."""

import argparse
import dataclasses
import glob
import os

from nova_sched_ext import errors
from nova_sched_ext.cmd.printing import output

HELP = 'check nova.conf files for scheduling mistakes, without a cloud'

_EXIT_STATUS = {'fine': 0, 'warning': 1, 'failure': 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'files',
        nargs='*',
        metavar='FILE',
        help='merged in this order, as nova merges them',
    )
    parser.epilog = 'Exit status: 0 fine, 1 warning, 2 failure.'


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.checks import config

    paths = [*args.config_file, *args.files]
    for directory in map(os.path.expanduser, args.config_dir):
        pattern = os.path.join(glob.escape(directory), '*.conf')
        # A directory that cannot be listed is reported as unreadable.
        listable = os.path.isdir(directory) and os.access(directory, os.R_OK)
        paths += sorted(glob.glob(pattern)) if listable else [pattern]
    if not paths:
        raise errors.Error('Name at least one file to check.')

    found = config.check_files(paths)
    severities: list[str] = [finding.severity for finding in found]
    result = max(severities, key=_EXIT_STATUS.__getitem__, default='fine')
    if args.format == 'json':
        output.print_json(
            {
                'result': result,
                'files': paths,
                'findings': [dataclasses.asdict(f) for f in found],
            }
        )
    else:
        # A compiler's layout, so that editors can jump to the line.
        for finding in found:
            print(f'{finding.location}: {finding.severity}: {finding.code}')
            print(f'  {finding.message}')
            print(f'  Remedy: {finding.remedy}')
        print(
            f'Files: {len(paths)}, failures: {severities.count("failure")}, '
            f'warnings: {severities.count("warning")}.'
        )
    return _EXIT_STATUS[result]
