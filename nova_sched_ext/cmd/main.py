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
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd.printing import nagios
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import stdout

PROGRAM = 'nova-sched-ext'
_EXIT_ERROR = 1
_EXIT_INTERRUPTED = 130
_FORMAT_FLAGS = '-f', '--format'
_LOGIN_OPTIONS = {'os_cloud': 'NAME', 'os_region_name': 'REGION'}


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


def add_format_option(
    parser: argparse.ArgumentParser, more: Sequence[str] = ()
) -> None:
    parser.add_argument(
        *_FORMAT_FLAGS,
        choices=('table', 'json', 'yaml', *more),
        help='how to print the result (default: table)',
    )


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        description='Audit a cloud, explain and simulate its scheduling, and '
        'plan and carry out moves.',
    )
    parser.add_argument(
        '--version',
        action='version',
        version=f'{PROGRAM} {metadata.version(PROGRAM)}',
    )
    # These may stand before the command too. They need names of their own
    # there, because the command's defaults would overwrite them.
    add_config_options(parser, 'leading_')
    for name, metavar in _LOGIN_OPTIONS.items():
        parser.add_argument(
            _flag(name),
            dest=f'leading_{name}',
            metavar=metavar,
            help='the same as after the command',
        )
    subparsers = parser.add_subparsers(
        dest='command', metavar='COMMAND', required=True
    )
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f'{commands.__name__}.{name}')
        command = subparsers.add_parser(
            name.replace('_', '-'), help=module.HELP, description=module.HELP
        )
        module.add_arguments(command)
        if (formats := getattr(module, 'FORMATS', ())) is not None:
            add_format_option(command, formats)
        add_config_options(command, '', getattr(module, 'READS_CONFIG', True))
        command.set_defaults(run=module.run, format='table')
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Nagios would take a usage error's status 1 for a warning, so the format
    # is read before anything else can be wrong.
    early = argparse.ArgumentParser(add_help=False)
    early.add_argument(*_FORMAT_FLAGS, nargs='?')
    if early.parse_known_args(words)[0].format == 'nagios':
        work, error_status = _run_for_nagios, nagios.UNKNOWN
    else:
        work, error_status = _run_for_people, _EXIT_ERROR
    try:
        return stdout.guarded(PROGRAM, lambda: work(words), error_status)
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED


def _flag(name: str) -> str:
    return f'--{name.replace("_", "-")}'


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The options before the command count as if they stood after it."""
    parser = build_parser()
    args = parser.parse_args(argv)
    args.config_file = [*args.leading_config_file, *args.config_file]
    args.config_dir = [*args.leading_config_dir, *args.config_dir]
    for name in _LOGIN_OPTIONS:
        if (leading := getattr(args, f'leading_{name}')) is None:
            continue
        if name not in args:
            parser.error(f'{args.command} does not take {_flag(name)}')
        if getattr(args, name) not in (None, leading):
            parser.error(f'{_flag(name)} is given twice, with two values')
        setattr(args, name, leading)
    return args


def _run(argv: Sequence[str]) -> int:
    args = parse(argv)
    output.AS_YAML.set(args.format == 'yaml')
    if args.format == 'yaml':
        args.format = 'json'
    live_cloud.hide_warnings()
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
