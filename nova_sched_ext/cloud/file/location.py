"""A mistake in a file, and where in the file it is."""

from collections.abc import Iterable, Iterator
import contextlib
import difflib
import reprlib

from nova_sched_ext import errors

#: The keys and list positions that lead to a value.
Place = tuple[str | int, ...]

_SHORT = reprlib.Repr()
_SHORT.maxstring = 80
_MOST_NAMES_TO_COMPARE = 5000


class Invalid(errors.Error):
    """A mistake at a place, or on a line, of a file that is not named yet."""

    def __init__(
        self, cause: str, place: Place = (), line: int | None = None
    ) -> None:
        super().__init__(cause, place, line)
        self.cause, self.place, self.line = cause, place, line

    def __str__(self) -> str:
        steps = ''.join(
            f'[{step}]' if isinstance(step, int) else f'.{step}'
            for step in self.place
        )
        return f'{steps.lstrip(".")}: {self.cause}' if steps else self.cause

    def under(self, *steps: str | int) -> 'Invalid':
        return Invalid(self.cause, (*steps, *self.place), self.line)


@contextlib.contextmanager
def under(*steps: str | int) -> Iterator[None]:
    """Puts these keys before the place of an Invalid raised in the block."""
    try:
        yield
    except Invalid as error:
        raise error.under(*steps) from None


def plain_key(key: str) -> str:
    """``CPU-Shared-Set`` and ``cpu_shared_set`` are one key."""
    return '_'.join(key.casefold().replace('-', ' ').split())


def quote(text: str) -> str:
    return _SHORT.repr(str(text))


def suggest(word: str, known: Iterable[str]) -> str:
    """Text to append to the message that rejects ``word``, with a hint."""
    names = {name.casefold(): name for name in known}
    if len(names) <= _MOST_NAMES_TO_COMPARE:
        for close in difflib.get_close_matches(word.casefold()[:255], names):
            return f'; did you mean {quote(names[close])}?'
    if 0 < len(names) <= 12:
        return f'; choose from {", ".join(names.values())}'
    return ''
