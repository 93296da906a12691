"""The ``nova-sched-ext-status`` command."""

import argparse
from collections.abc import Sequence
import itertools
import sys

from oslo_config import cfg
from oslo_upgradecheck import upgradecheck

from nova_sched_ext import errors
from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import model
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import flags
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.cmd.printing import stdout

PROGRAM = 'nova-sched-ext-status'

_EXIT_CRASH = 255
_CODES = {
    None: upgradecheck.Code.SUCCESS,
    'warning': upgradecheck.Code.WARNING,
    'failure': upgradecheck.Code.FAILURE,
}
_WIDTH = 68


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
        try:
            cloud = source.connect(self._args).read()
        except errors.Error as error:
            gap = model.Gap('config', 'nova.conf', str(error))
            cloud = model.Cloud(gaps=(gap,))
        progress.show('Checking')
        results = runner.run(cloud)
        output.warn(runner.caveats(cloud))
        return results

    def _get_details(self, result: upgradecheck.Result) -> str | None:
        # The inherited method joins all lines, and wraps inside UUIDs.
        if result.details is None:
            return None
        return '\n  '.join(
            '\n'.join(output.wrapped(line, 0, hanging=4, width=_WIDTH))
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
    parser = arguments.Parser(
        prog=PROGRAM, description='Is this cloud ready for nova-sched-ext?'
    )
    parser.error_status = _EXIT_CRASH
    parser.add_argument('category', choices=['upgrade'])
    parser.add_argument('action', choices=['check'])
    parser.switch('--json', 'print JSON in place of a table')
    flags.add_config(parser)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    return stdout.guarded(PROGRAM, lambda: _run(argv), _EXIT_CRASH)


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
