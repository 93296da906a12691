"""``nova-sched-ext check-config``."""

import argparse
import contextlib
import glob
import os
import sys

from nova_sched_ext import errors
from nova_sched_ext.checks import config
from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import suggestion
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.simulator import launch

_EXIT_STATUS = {'fine': 0, 'warning': 1, 'failure': 2}
_WITHOUT_NOVA = (
    'Nova is not installed here, so PCI aliases and most options that do not '
    'concern scheduling were not checked in full.'
)


def run(args: argparse.Namespace) -> int:
    if args.snapshot is not None and args.host is None:
        raise errors.Error('--snapshot needs --host.')
    paths = _paths(args)
    if not paths:
        raise errors.Error('Name at least one file to check.')

    with progress.show:
        target = None if args.host is None else _target(args)
    found = config.check_files(paths, target)
    severities: list[str] = [finding.severity for finding in found]
    result = max(severities, key=_EXIT_STATUS.__getitem__, default='fine')
    notes = [] if nova_adapter.options() else [_WITHOUT_NOVA]
    suggested = None
    if args.suggest and result == 'failure':
        notes.append(
            'Mend the failures first; until then nothing is suggested.'
        )
    elif args.suggest:
        suggested = list(map(output.text, suggestion.lines(paths)))
    if args.format == 'json':
        output.print_json(
            {
                'result': result,
                'files': paths,
                'notes': notes,
                'findings': found,
                'suggestion': suggested,
            }
        )
    elif args.suggest:
        # Only the suggestion goes to stdout, so that it can be saved as it is.
        with contextlib.redirect_stdout(sys.stderr):
            _print_findings(found, notes, paths)
        output.print_lines(suggested or ())
    else:
        _print_findings(found, notes, paths)
    return _EXIT_STATUS[result]


def _print_findings(
    found: list[model.ConfigProblem], notes: list[str], paths: list[str]
) -> None:
    # This is a compiler's layout, so that editors can jump to the line.
    for finding in found:
        output.print_lines(
            (
                f'{finding.location}: {finding.severity}: {finding.code}',
                f'  {finding.message}',
                f'  Remedy: {finding.remedy}',
            )
        )
    output.print_lines(notes)
    severities = [finding.severity for finding in found]
    print(
        f'Files: {len(paths)}, failures: {severities.count("failure")}, '
        f'warnings: {severities.count("warning")}.'
    )


def _paths(args: argparse.Namespace) -> list[str]:
    if args.files and args.host is not None and args.snapshot is None:
        # The other files are the controller's, which the compute never reads.
        return list(args.files)
    paths = [*args.config_file, *args.files]
    for directory in map(os.path.expanduser, args.config_dir):
        pattern = os.path.join(glob.escape(directory), '*.conf')
        # A directory that cannot be listed is reported as unreadable.
        listable = os.path.isdir(directory) and os.access(directory, os.R_OK)
        paths += sorted(glob.glob(pattern)) if listable else [pattern]
    return paths


def _target(args: argparse.Namespace) -> tuple[index.Index, model.Host]:
    if args.snapshot is None:
        cloud = source.connect(args).read()
    else:
        with source.cloud_file(args.snapshot, args) as given:
            cloud = launch.settled(given, progress.show).cloud
    source.require(cloud, 'api-database', 'placement', 'host-topology')
    hosts = [h for h in cloud.hosts if args.host in (h.name, h.node)]
    # A cell may fail after its hosts were read, and their guests are then
    # missing.
    if not hosts or any(gap.name == hosts[0].cell for gap in cloud.gaps):
        source.require(cloud, 'cell')
    return index.Index(cloud), selection.node(cloud, args.host, '--host')
