"""``nova-sched-ext audit``"""

import argparse
from collections.abc import Sequence
import dataclasses
import itertools
import textwrap
from typing import TYPE_CHECKING

from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar

if TYPE_CHECKING:
    from nova_sched_ext.checks import base
    from nova_sched_ext.checks import runner

HELP = 'List everything that is wrong with a cloud, with remedies.'

_EXIT_CLEAN, _EXIT_ERROR, _EXIT_FINDINGS = 0, 1, 3
_WIDTH = 79


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--snapshot',
        metavar='FILE',
        help='audit this cloud file in place of the live cloud',
    )


def run(args: argparse.Namespace) -> int:
    from nova_sched_ext.checks import problems
    from nova_sched_ext.checks import runner

    with progress_bar.Progress() as progress:
        if args.snapshot is None:
            cloud = live_cloud.connect(args, progress).read()
        else:
            from nova_sched_ext.simulator import launch

            live_cloud.hide_warnings()
            progress('Reading the cloud file', 0, 0)
            cloud = launch.load_cloud(args.snapshot)
        progress('Checking', 0, 0)
        results = runner.run(cloud)
    live_cloud.warn(live_cloud.gaps(cloud, ['cell0', 'cyborg']))
    if args.format == 'json':
        output.print_json(_document(results))
    else:
        _print(results)
    codes = {f.code for result in results for f in result.findings}
    if codes & {problems.API_DATABASE_DOWN.code, problems.CHECK_BROKEN.code}:
        return _EXIT_ERROR
    return _EXIT_FINDINGS if codes else _EXIT_CLEAN


def _document(results: Sequence['runner.Result']) -> dict[str, object]:
    return {
        'checks': {r.name: r.severity or 'success' for r in results},
        'findings': [
            {'check': result.name, **dataclasses.asdict(finding)}
            for result in results
            for finding in result.findings
        ],
    }


def _print(results: Sequence['runner.Result']) -> None:
    # No grid: a UUID or a command must survive being copied.
    for result in results:
        for (severity, code, remedy), alike in itertools.groupby(
            result.findings, lambda f: (f.severity, f.code, f.remedy)
        ):
            print(f'{result.title}: {code} ({severity})')
            for finding in alike:
                _print_finding(finding)
            print(_wrapped(f'Remedy: {remedy}', 2), end='\n\n')
    output.print_table(
        ('Check', 'Result', 'Findings'),
        ((r.title, r.severity or 'success', len(r.findings)) for r in results),
        right=('Findings',),
    )


def _print_finding(finding: 'base.Finding') -> None:
    print(f'  {finding.kind} {finding.subject}')
    print(_wrapped(finding.message, 4))
    migrations = finding.facts.get('migrations')
    if isinstance(migrations, list):
        for migration in migrations:
            print(f'      {migration["command"]}')


def _wrapped(text: str, indent: int) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=' ' * indent,
        subsequent_indent=' ' * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
