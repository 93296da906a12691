"""The kinds of flag that the commands take, and their exit statuses."""

import argparse
from collections.abc import Callable, Iterator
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
    """A flag is given as its help shows it, such as ``--state FILE``."""

    #: argparse exits with 2, which is a verdict in check-config and status.
    error_status = EXIT_ERROR

    def switch(self, flag: str, summary: str) -> None:
        self.add_argument(flag, action='store_true', help=summary)

    def value(self, usage: str, summary: str, **options: Any) -> None:
        flag, *names = usage.split()
        if len(names) > 1:
            options.update(nargs=len(names), metavar=tuple(names))
        elif names:
            options.update(metavar=names[0])
        if options.get('default'):
            summary += ' (default: %(default)s)'
        self.add_argument(flag, help=summary, **options)

    def repeated(self, usage: str, summary: str, **options: Any) -> None:
        summary += ' (repeatable)'
        self.value(usage, summary, action='append', default=[], **options)

    def count(self, usage: str, summary: str, **options: Any) -> None:
        self.value(usage, summary, type=positive, **options)

    def hide(self, *flags: str) -> None:
        """Leaves flags out of the help that scripts may still give."""
        for flag in flags:
            self._option_string_actions[flag].help = argparse.SUPPRESS

    def error(self, message: str) -> NoReturn:
        # The import is slow, and --help does not need it.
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


class Once(argparse.Action):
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


def number(least: float, most: int = 1_000_000) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise argparse.ArgumentTypeError(
            f'expected a number from {least:g} to {most}, found {text!r}'
        )

    return parse


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition('=')
    if not key.strip() or not equals:
        raise argparse.ArgumentTypeError(f'expected KEY=VALUE, found {text!r}')
    return key.strip(), value


@contextlib.contextmanager
def about(flag: str) -> Iterator[None]:
    """Start the message of an Error in the block with the flag at fault."""
    try:
        yield
    except errors.Error as error:
        raise errors.Error(f'{flag}: {error}') from None
