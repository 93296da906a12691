"""What a maintenance waits for. An outage of the API only delays it."""

from collections.abc import Callable, Iterable, Iterator
import contextlib
import time

from nova_sched_ext.cloud.api import compute
from nova_sched_ext.operations.apply import nova_api

POLL_SECONDS = 2.0
#: How long a build, a reboot or a like task of a guest is waited for.
TASK_SECONDS = 300.0


def until(seconds: float, is_over: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(compute.Unavailable):
            if is_over():
                return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(POLL_SECONDS)


class Tasks:
    """Waits for guests to come to rest, and only once for a stuck one."""

    def __init__(self, nova: nova_api.NovaAPI, timeout: float) -> None:
        self._nova = nova
        self._seconds = min(timeout, TASK_SECONDS)
        self._stuck: set[str] = set()

    def wait_for(
        self, guests: Iterable[str], say: Callable[[str], None]
    ) -> None:
        busy = {g for g in set(guests) - self._stuck if self._is_busy(g)}

        def at_rest() -> bool:
            busy.intersection_update([g for g in busy if self._is_busy(g)])
            return not busy

        if busy:
            say(f'waiting for the tasks of {len(busy)} server(s) to end')
            until(self._seconds, at_rest)
            self._stuck |= busy

    def _is_busy(self, uuid: str) -> bool:
        seen = self._nova.look(uuid)
        return bool(seen and (seen.task_state or seen.vm_state == 'building'))


def for_return(
    nova: nova_api.NovaAPI, hosts: Iterable[str], seconds: float
) -> Iterator[str]:
    """Yields each host as its compute service proves to be alive.

    Nova calls a service up for a minute after its last report. So the service
    must report once more, or be seen down and then up.
    """
    deadline = time.monotonic() + seconds
    absent, first_seen = list(hosts), dict[str, object]()

    def returned() -> list[str]:
        services = nova.services()
        found = []
        for host in absent:
            service = services.get(host, {})
            now = service.get('state'), service.get('updated_at')
            # A service in a cell that is down has no state.
            has_changed = now[0] and first_seen.setdefault(host, now) != now
            if has_changed and now[0] == 'up':
                found.append(host)
        return found

    while absent:
        with contextlib.suppress(compute.Unavailable):
            for host in returned():
                absent.remove(host)
                yield host
        if not absent or time.monotonic() >= deadline:
            return
        time.sleep(POLL_SECONDS)
