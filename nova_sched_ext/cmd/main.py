"""The ``nova-sched-ext`` command."""

import argparse
from collections.abc import Sequence
import importlib
from importlib import metadata
import pkgutil
import sys
import traceback
from typing import NoReturn

from nova_sched_ext import errors
from nova_sched_ext.cmd import commands
from nova_sched_ext.cmd.printing import nagios
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import stdout

PROGRAM = 'nova-sched-ext'
_EXIT_ERROR = 1
_EXIT_INTERRUPTED = 130


class _UsageError(SystemExit):
    def __init__(self, message: str) -> None:
        super().__init__(_EXIT_ERROR)
        self.message = message


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse exits with 2, which is a verdict of check-config.
        self.print_usage(sys.stderr)
        _complain(self.prog, message)
        raise _UsageError(message)


def add_config_options(
    parser: argparse.ArgumentParser, prefix: str, shown: bool = True
) -> None:
    parser.add_argument(
        '--config-file',
        action='append',
        default=[],
        dest=f'{prefix}config_file',
        metavar='FILE',
        help='nova.conf of a live cloud; repeat it to merge several'
        if shown
        else argparse.SUPPRESS,
    )
    parser.add_argument(
        '--config-dir',
        action='append',
        default=[],
        dest=f'{prefix}config_dir',
        metavar='DIR',
        help='a directory of *.conf files, read after the files'
        if shown
        else argparse.SUPPRESS,
    )


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        description="Simulate, explain, audit and mend nova's scheduling.",
    )
    parser.add_argument(
        '--version',
        action='version',
        version=f'{PROGRAM} {metadata.version(PROGRAM)}',
    )
    # A subcommand's values would replace these if they shared a name.
    add_config_options(parser, 'leading_')
    subparsers = parser.add_subparsers(
        dest='command', metavar='COMMAND', required=True
    )
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f'{commands.__name__}.{name}')
        command = subparsers.add_parser(
            name.replace('_', '-'), help=module.HELP, description=module.HELP
        )
        module.add_arguments(command)
        command.add_argument(
            '--format',
            choices=('table', 'json', *getattr(module, 'FORMATS', ())),
            default='table',
            help='how to print the result (default: table)',
        )
        add_config_options(command, '', getattr(module, 'READS_CONFIG', True))
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Known before parsing, since Nagios would take a usage error's status 1
    # for a warning.
    if '--format=nagios' in words or ('--format', 'nagios') in zip(
        words, words[1:], strict=False
    ):
        work, error_status = _run_for_nagios, nagios.UNKNOWN
    else:
        work, error_status = _run_for_people, _EXIT_ERROR
    try:
        return stdout.guarded(PROGRAM, lambda: work(words), error_status)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED


def _run(argv: Sequence[str]) -> int:
    args = build_parser().parse_args(argv)
    args.config_file = [*args.leading_config_file, *args.config_file]
    args.config_dir = [*args.leading_config_dir, *args.config_dir]
    status: int = args.run(args)
    return status


def _run_for_people(argv: Sequence[str]) -> int:
    try:
        return _run(argv)
    except errors.Error as error:
        _complain(PROGRAM, str(error))
        return _EXIT_ERROR


def _run_for_nagios(argv: Sequence[str]) -> int:
    """Nagios shows only stdout, so the cause of an error goes there."""
    try:
        return _run(argv)
    except _UsageError as error:
        cause = error.message
    except errors.Error as error:
        cause = str(error)
    except Exception as error:
        traceback.print_exc()
        cause = f'{PROGRAM} crashed with {type(error).__name__}'
    nagios.print_line(nagios.UNKNOWN, cause)
    return nagios.UNKNOWN


def _complain(program: str, message: str) -> None:
    lines = '\n'.join(map(output.text, message.split('\n')))
    print(f'{program}: error: {lines}', file=sys.stderr)


if __name__ == '__main__':
    sys.exit(main())
