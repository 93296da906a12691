"""Python's garbage collector, in a command that holds a whole cloud."""

from collections.abc import Iterator
import contextlib
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


@contextlib.contextmanager
def sparing_the_cloud() -> Iterator[None]:
    """What has been read lives to the end, so it need not be scanned."""
    threshold = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*threshold)
        gc.unfreeze()
