"""Stand-ins for parts of nova, for as long as a block runs."""

from collections.abc import Iterator
import contextlib


@contextlib.contextmanager
def replaced(owner: object, **values: object) -> Iterator[None]:
    """:param owner: a module or a class that has these attributes itself."""
    before = {name: vars(owner)[name] for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)
