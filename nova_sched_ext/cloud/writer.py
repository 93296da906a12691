"""The only writes to a live cloud.

Each is one atomic request, guarded by a generation and then read back, so
that stopping at any point leaves the cloud consistent.
"""

from collections.abc import Callable, Set
import contextlib
import random
import time
from typing import Any

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement

ATTEMPTS = 20
_PAUSE_SECONDS = 0.02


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

    def changed(reply: Any) -> Any:
        wanted = change(present := set(reply['traits']))
        return wanted != present and {'traits': sorted(wanted)}

    return _update(client, f'/resource_providers/{provider}/traits', changed)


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

    def changed(reply: Any) -> Any:
        wanted = change(present := placement.amounts(reply))
        held = {uuid: {'resources': dict(wanted[uuid])} for uuid in wanted}
        return wanted != present and {'allocations': held}

    return _update(client, f'/allocations/{consumer}', changed)


def _update(
    client: placement.Client, path: str, changed: Callable[[Any], Any]
) -> bool:
    """:param changed: gives the keys of a reply to replace, or else False."""
    written = False
    for attempt in range(ATTEMPTS + 1):
        # The first round writes and the second reads back.
        if attempt > 1:
            time.sleep(random.uniform(0, _PAUSE_SECONDS * attempt))
        reply = client.get(path)
        if not (changes := changed(reply)):
            return written
        with contextlib.suppress(placement.Raced):
            # The reply's other keys include the generation.
            client.put(path, {**reply, **changes})
            written = True
    raise placement.PlacementError(
        f'another writer won {ATTEMPTS} times in a row'
    )
