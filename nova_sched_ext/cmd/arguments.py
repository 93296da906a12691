"""The flags that several commands share, and how they are parsed."""

import argparse
from collections.abc import Iterator, Sequence
import contextlib
import sys
from typing import Any, NoReturn

from nova_sched_ext import errors
from nova_sched_ext.cmd.printing import output

PROGRAM = 'nova-sched-ext'
EXIT_ERROR = 1
#: The answer is no, or the command could not do all that was asked.
EXIT_SHORT = 3
FORMAT_FLAGS = '-f', '--format'


class UsageError(SystemExit):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(status)
        self.message = message


class Parser(argparse.ArgumentParser):
    #: argparse exits with 2, which is a verdict in check-config and status.
    error_status = EXIT_ERROR

    def error(self, message: str) -> NoReturn:
        from nova_sched_ext.cloud import redact

        # argparse quotes a misplaced URL, which may hold a password.
        message = redact.message(message)
        self.print_usage(sys.stderr)
        output.complain(self.prog, message)
        raise UsageError(self.error_status, message)


class Subcommands(argparse._SubParsersAction):  # type: ignore[type-arg]
    """Lets a flag stand before or after a subcommand.

    argparse parses a subcommand into a new namespace, whose defaults then
    overwrite the flags before it. This parses it into the same one.
    """

    def __call__(self, parser: Any, args: Any, words: Any, _: Any = 0) -> None:
        setattr(args, self.dest, words[0])
        self.choices[words[0]].parse_args(words[1:], args)


class _Once(argparse.Action):
    def __call__(self, parser: Any, args: Any, value: Any, _: Any = 0) -> None:
        if getattr(args, self.dest) not in (None, value):
            raise argparse.ArgumentError(self, 'given twice, with two values')
        setattr(args, self.dest, value)


def positive(text: str) -> int:
    if not text.strip().isdecimal() or len(text) > 9 or not int(text):
        raise argparse.ArgumentTypeError(
            f'expected a whole number from 1 to 999999999, found {text!r}'
        )
    return int(text)


@contextlib.contextmanager
def about(flag: str) -> Iterator[None]:
    """Start the message of an Error in the block with the flag at fault."""
    try:
        yield
    except errors.Error as error:
        raise errors.Error(f'{flag}: {error}') from None


def add_format(
    parser: argparse.ArgumentParser, more: Sequence[str] = ()
) -> None:
    parser.add_argument(
        *FORMAT_FLAGS,
        choices=('table', 'json', 'yaml', *more),
        default='table',
        help='how to print the result (default: table)',
    )


def add_config(parser: argparse.ArgumentParser, shown: bool = True) -> None:
    for flag, metavar, summary in (
        ('--config-file', 'FILE', 'nova.conf of a live cloud; repeatable'),
        ('--config-dir', 'DIR', 'a directory of *.conf files, read last'),
    ):
        parser.add_argument(
            flag,
            action='append',
            default=[],
            metavar=metavar,
            help=summary if shown else argparse.SUPPRESS,
        )


def add_login(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--os-cloud',
        action=_Once,
        metavar='NAME',
        help='use this entry of clouds.yaml and the APIs, and no database',
    )
    parser.add_argument(
        '--os-region-name',
        action=_Once,
        metavar='REGION',
        help='the region (default: OS_REGION_NAME, or else clouds.yaml)',
    )


def add_source(parser: argparse.ArgumentParser, snapshot: bool = True) -> None:
    """The flags that ``source`` reads.

    :param snapshot: whether the command also works on a cloud file.
    """
    if snapshot:
        parser.add_argument(
            '--snapshot',
            metavar='FILE',
            help='a cloud file, not the live cloud',
        )
    add_login(parser)
    parser.set_defaults(logs_in=True)
    parser.add_argument(
        '--hardware',
        metavar='SNAPSHOT',
        help='take what the APIs do not give from this earlier snapshot',
    )
    add_allow_class(parser)


def add_allow_class(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--allow-class',
        action='append',
        default=[],
        metavar='NAME',
        help='also load this filter or weigher that a cloud file names; '
        'repeatable',
    )
