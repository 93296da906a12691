"""The ``nova-sched-ext`` command."""

import argparse
from collections.abc import Sequence
import importlib
import sys
import traceback
from types import ModuleType

from nova_sched_ext import errors
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import flags
from nova_sched_ext.cmd.arguments import PROGRAM
from nova_sched_ext.cmd.printing import nagios
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.cmd.printing import progress
from nova_sched_ext.cmd.printing import stdout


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
    parser = flags.parser()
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
    status: int = _module_of(args.command).run(args)
    return status


def _module_of(command: str) -> ModuleType:
    name = f'{__package__}.commands.{command.replace("-", "_")}'
    try:
        with progress.show:
            progress.show('Starting')
            return importlib.import_module(name)
    except ModuleNotFoundError:
        from nova_sched_ext.simulator import launch

        # If it is nova that is missing, this says how to install it.
        launch.require_extra('nova')
        raise


def _run_for_nagios(argv: Sequence[str]) -> int:
    """Nagios shows only stdout, so the cause of an error goes there."""
    try:
        return _run(argv)
    except arguments.UsageError as error:
        cause = error.message
    except errors.Error as error:
        cause = str(error)
    except Exception as error:
        progress.show.wipe()
        traceback.print_exc()
        cause = f'{PROGRAM} crashed with {type(error).__name__}'
    nagios.print_line(nagios.UNKNOWN, cause)
    return nagios.UNKNOWN


if __name__ == '__main__':
    sys.exit(main())
