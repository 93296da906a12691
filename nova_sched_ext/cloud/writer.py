"""The only writes to a live cloud.

Each is one atomic request, guarded by a generation and then read back, so
that stopping at any point leaves the cloud consistent.
"""

from collections.abc import Callable, Iterator, Set
import contextlib
import random
import time

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement

ATTEMPTS = 20
_PAUSE_SECONDS = 0.02


class Contended(placement.PlacementError):
    """Others kept undoing or outrunning the write."""

    def __init__(self) -> None:
        super().__init__(f'another writer won {ATTEMPTS} times in a row')


def _attempts() -> Iterator[None]:
    for attempt in range(ATTEMPTS + 1):
        # The first round writes and the second reads back.
        if attempt > 1:
            time.sleep(random.uniform(0, _PAUSE_SECONDS * attempt))
        yield


def create_trait(client: placement.Client, name: str) -> None:
    client.put(f'/traits/{name}', None)


def update_traits(
    client: placement.Client,
    provider: str,
    change: Callable[[Set[str]], Set[str]],
) -> bool:
    """Write until ``change`` leaves the traits as they are.

    :returns: whether anything was written.
    """
    path = f'/resource_providers/{provider}/traits'
    written = False
    for _ in _attempts():
        reply = client.get(path)
        present = set(reply['traits'])
        wanted = change(present)
        if wanted == present:
            return written
        with contextlib.suppress(placement.Raced):
            client.put(path, {**reply, 'traits': sorted(wanted)})
            written = True
    raise Contended()


def update_allocations(
    client: placement.Client,
    consumer: str,
    change: Callable[[model.Allocations], model.Allocations],
) -> bool:
    """Write until ``change`` leaves a consumer's allocations as they are.

    It is called after the generation was read, so whatever it looks up
    cannot be older than that.

    :returns: whether anything was written.
    """
    path = f'/allocations/{consumer}'
    written = False
    for _ in _attempts():
        reply = client.get(path)
        present = placement.amounts(reply)
        wanted = change(present)
        if wanted == present:
            return written
        # The reply has the project, the user and the generation.
        body = {
            **reply,
            'allocations': {
                uuid: {'resources': dict(amounts)}
                for uuid, amounts in wanted.items()
            },
        }
        with contextlib.suppress(placement.Raced):
            client.put(path, body)
            written = True
    raise Contended()
