"""The ``nova-sched-ext`` command."""

import argparse
from collections.abc import Sequence
import importlib
from importlib import metadata
import pkgutil
import sys
import traceback

from nova_sched_ext import errors
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import commands
from nova_sched_ext.cmd.arguments import PROGRAM
from nova_sched_ext.cmd.printing import nagios
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import stdout


def build_parser() -> argparse.ArgumentParser:
    parser = arguments.Parser(
        prog=PROGRAM,
        description='Audit a cloud, explain and simulate its scheduling, and '
        'plan and carry out moves.',
    )
    parser.add_argument(
        '--version',
        action='version',
        version=f'{PROGRAM} {metadata.version(PROGRAM)}',
    )
    arguments.add_config(parser)
    arguments.add_login(parser)
    subparsers = parser.add_subparsers(
        action=arguments.Subcommands,
        dest='command',
        metavar='COMMAND',
        required=True,
    )
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f'{commands.__name__}.{name}')
        command = subparsers.add_parser(
            name.replace('_', '-'), help=module.HELP, description=module.HELP
        )
        module.add_arguments(command)
        if (formats := getattr(module, 'FORMATS', ())) is not None:
            arguments.add_format(command, formats)
        arguments.add_config(command, getattr(module, 'READS_CONFIG', True))
        command.set_defaults(run=module.run, format='table')
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Nagios would take a usage error's status 1 for a warning, so the format
    # is read before anything else can be wrong.
    early = argparse.ArgumentParser(add_help=False)
    early.add_argument(*arguments.FORMAT_FLAGS, nargs='?')
    if early.parse_known_args(words)[0].format == 'nagios':
        return stdout.guarded(
            PROGRAM, lambda: _run_for_nagios(words), nagios.UNKNOWN
        )
    return stdout.guarded(PROGRAM, lambda: _run(words), arguments.EXIT_ERROR)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = build_parser()
    args = parser.parse_args(argv)
    for flag, value in (
        ('--os-cloud', args.os_cloud),
        ('--os-region-name', args.os_region_name),
    ):
        if value is not None and 'logs_in' not in args:
            parser.error(f'{args.command} does not take {flag}')
    return args


def _run(argv: Sequence[str]) -> int:
    args = parse(argv)
    output.AS_YAML.set(args.format == 'yaml')
    if args.format == 'yaml':
        args.format = 'json'
    status: int = args.run(args)
    return status


def _run_for_nagios(argv: Sequence[str]) -> int:
    """Nagios shows only stdout, so the cause of an error goes there."""
    try:
        return _run(argv)
    except arguments.UsageError as error:
        cause = error.message
    except errors.Error as error:
        cause = str(error)
    except Exception as error:
        traceback.print_exc()
        cause = f'{PROGRAM} crashed with {type(error).__name__}'
    nagios.print_line(nagios.UNKNOWN, cause)
    return nagios.UNKNOWN


if __name__ == '__main__':
    sys.exit(main())
