"""The ``nova-sched-ext-status`` command."""

import argparse
from collections.abc import Sequence
import itertools
import sys
from typing import NoReturn

from oslo_config import cfg
from oslo_upgradecheck import upgradecheck

from nova_sched_ext import errors
from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd import main as main_command
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress as progress_bar
from nova_sched_ext.cmd.printing import stdout
from nova_sched_ext.cmd.printing import wrapping

PROGRAM = 'nova-sched-ext-status'

_EXIT_CRASH = 255
_EXIT_INTERRUPTED = 130
_CODES = {
    None: upgradecheck.Code.SUCCESS,
    'warning': upgradecheck.Code.WARNING,
    'failure': upgradecheck.Code.FAILURE,
}
_WIDTH = 68


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse exits with 2, which would read as a failed check.
        self.print_usage(sys.stderr)
        self.exit(_EXIT_CRASH, f'{self.prog}: error: {message}\n')


class Checks(upgradecheck.UpgradeCommands):
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args

    def check(self) -> upgradecheck.Code:
        self._upgrade_checks = tuple(
            (result.title, (_row, {'result': result}))
            for result in self._results()
        )
        return super().check()

    def _results(self) -> list[runner.Result]:
        with progress_bar.Progress() as progress:
            try:
                cloud = live_cloud.connect(self._args, progress).read()
            except errors.Error as error:
                gap = model.Gap('config', 'nova.conf', str(error))
                cloud = model.Cloud(gaps=(gap,))
            progress('Checking', 0, 0)
            results = runner.run(cloud)
        live_cloud.warn(runner.caveats(cloud))
        return results

    def _get_details(self, result: upgradecheck.Result) -> str | None:
        # The inherited method joins all lines, and wraps inside UUIDs.
        if result.details is None:
            return None
        return '\n  '.join(
            '\n'.join(wrapping.lines(line, 0, hanging=4, width=_WIDTH))
            for line in result.details.splitlines()
        )


def _row(checks: Checks, result: runner.Result) -> upgradecheck.Result:
    if not result.checked:
        details = ' '.join(('Not checked.', *result.unseen))
        return upgradecheck.Result(
            upgradecheck.Code.WARNING, output.text(details)
        )
    lines = []
    for code, group in itertools.groupby(result.findings, lambda f: f.code):
        first, *others = alike = list(group)
        subjects = list(dict.fromkeys(finding.label for finding in alike))
        # One finding's message would mislead about the others.
        message = '' if others else f' {first.message.rstrip(".")}.'
        remedies = ' '.join(dict.fromkeys(f.remedy for f in alike[:5]))
        lines.append(
            f'{code}: {base.first_few(subjects)}.{message} {remedies}'
        )
    return upgradecheck.Result(
        _CODES.get(result.severity, upgradecheck.Code.FAILURE),
        '\n'.join(map(output.text, lines)) or None,
    )


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog=PROGRAM, description='Is this cloud ready for nova-sched-ext?'
    )
    parser.add_argument('category', choices=['upgrade'])
    parser.add_argument('action', choices=['check'])
    parser.add_argument(
        '--json', action='store_true', help='print JSON in place of a table'
    )
    main_command.add_config_options(parser, '')
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return stdout.guarded(PROGRAM, lambda: _run(argv), _EXIT_CRASH)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED


def _run(argv: Sequence[str] | None) -> int:
    args = _parse(argv)
    # oslo.upgradecheck is given no nova.conf to read, so that a broken file
    # is a failed check and not a traceback.
    return int(
        upgradecheck.main(
            cfg.ConfigOpts(),
            PROGRAM,
            Checks(args),
            ['upgrade', 'check', *(['--json'] if args.json else [])],
            default_config_files=[],
        )
    )


if __name__ == '__main__':
    sys.exit(main())
