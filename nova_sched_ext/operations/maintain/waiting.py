"""What a maintenance waits for. An outage of the API only delays it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
import contextlib
import time

from nova_sched_ext.cloud import http
from nova_sched_ext.operations.apply import nova_api

POLL_SECONDS = 2.0
#: How long a build, a reboot or a like task of a guest is waited for.
TASK_SECONDS = 300.0
#: How long a host is given to come back, unless the operator says otherwise.
RETURN_SECONDS = 3600.0
#: Likewise for its report on its hypervisor, which is due every minute.
HYPERVISOR_SECONDS = 330.0


class Tasks:
    """Waits for guests' tasks to end. A stuck guest is waited for only once.

    :param end: when the window ends, by ``time.monotonic``.
    """

    def __init__(
        self, nova: nova_api.NovaAPI, timeout: float | None, end: float
    ) -> None:
        self._nova, self._end = nova, end
        self._seconds = min(timeout or TASK_SECONDS, TASK_SECONDS)
        self._stuck: set[str] = set()

    def wait_for(
        self, guests: Iterable[str], say: Callable[[str], None]
    ) -> None:
        busy = set(filter(self._is_busy, set(guests) - self._stuck))
        if busy:
            say(f'waiting for the tasks of {len(busy)} server(s) to end')
        deadline = min(time.monotonic() + self._seconds, self._end)
        while busy and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            with contextlib.suppress(http.Outage):
                busy = set(filter(self._is_busy, busy))
        self._stuck |= busy

    def _is_busy(self, uuid: str) -> bool:
        seen = self._nova.look(uuid)
        return bool(seen and (seen.task_state or seen.vm_state == 'building'))


def for_return(
    nova: nova_api.NovaAPI, nodes: Mapping[str, str], timeout: float | None
) -> Iterator[tuple[str, str | None]]:
    """Yields each host as it proves to work, or with the reason why not.

    Nova calls a service up for a minute after its last report. So the service
    must report once more, or be seen down and then up. It also reports while
    libvirtd is dead. But it renews the host's uptime only after it has asked
    libvirt for the host's resources.

    :param nodes: the compute node UUID of each host.
    """
    began = time.monotonic()
    limit, absent = timeout or RETURN_SECONDS, list(nodes)
    first_seen: dict[str, object] = {}
    first_uptime: dict[str, str | None] = {}
    reporting_since: dict[str, float] = {}

    def works(host: str, service: Mapping[str, object]) -> bool:
        if not service.get('state'):
            # Its cell is down.
            return False
        now = service['state'], service['updated_at']
        if host not in first_seen:
            first_uptime[host] = nova.uptime(nodes[host])
        if first_seen.setdefault(host, now) == now or now[0] != 'up':
            return False
        reporting_since.setdefault(host, time.monotonic())
        uptime = nova.uptime(nodes[host])
        # Some drivers report no uptime, and then give no other sign either.
        return uptime is None or uptime != first_uptime[host]

    def why_given_up(host: str) -> str | None:
        if host not in reporting_since:
            if time.monotonic() - began < limit:
                return None
            return (
                f'nova-compute on {host} did not come back within {limit:g} s.'
            )
        seconds = timeout or HYPERVISOR_SECONDS
        if time.monotonic() - reporting_since[host] < seconds:
            return None
        return (
            f'nova-compute on {host} is up, but has not reported on its '
            f'hypervisor within {seconds:g} s. Check its libvirtd.'
        )

    while absent:
        with contextlib.suppress(http.Outage):
            services = nova.services()
            for host in [h for h in absent if works(h, services.get(h, {}))]:
                absent.remove(host)
                yield host, None
        for host in list(absent):
            if reason := why_given_up(host):
                absent.remove(host)
                yield host, reason
        if absent:
            time.sleep(POLL_SECONDS)
