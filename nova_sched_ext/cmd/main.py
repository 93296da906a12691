"""The ``nova-sched-ext`` command."""

import argparse
from collections.abc import Sequence
import importlib
from importlib import metadata
import io
import os
import pkgutil
import sys
from typing import NoReturn

from nova_sched_ext import errors
from nova_sched_ext.cmd import commands

PROGRAM = 'nova-sched-ext'
_EXIT_ERROR = 1
_EXIT_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse exits with 2, which is a verdict of check-config.
        self.print_usage(sys.stderr)
        self.exit(_EXIT_ERROR, f'{self.prog}: error: {message}\n')


def add_config_options(parser: argparse.ArgumentParser, prefix: str) -> None:
    parser.add_argument(
        '--config-file',
        action='append',
        default=[],
        dest=f'{prefix}config_file',
        metavar='FILE',
        help='nova.conf of a live cloud; repeat it to merge several',
    )
    parser.add_argument(
        '--config-dir',
        action='append',
        default=[],
        dest=f'{prefix}config_dir',
        metavar='DIR',
        help='a directory of *.conf files, read after the files',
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
        add_config_options(command, '')
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    args.config_file = [*args.leading_config_file, *args.config_file]
    args.config_dir = [*args.leading_config_dir, *args.config_dir]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not lose the result.
        sys.stdout.reconfigure(errors='backslashreplace')
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except errors.Error as error:
        print(f'{PROGRAM}: error: {error}', file=sys.stderr)
        return _EXIT_ERROR
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again at exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_ERROR
    return status


if __name__ == '__main__':
    sys.exit(main())
