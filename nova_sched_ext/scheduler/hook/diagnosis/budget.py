"""The one limit on what a worker reads in order to explain failed requests.

Any tenant can repeat a boot that fails, and nova itself spends little on it.
So in a large cloud all the failures of half a minute share one budget, and
reuse each other's reads. In a small cloud reading is cheap, and each failure
starts afresh.
"""

from collections.abc import Iterable, Iterator, Sequence
import copy
import dataclasses
import itertools
import time
from typing import Any

from nova import context as nova_context

from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.request import Request

# The unit is the work of reading one host from Placement in bulk. The whole
# budget is a little less than a successful boot costs on 1,000 hosts.
_BUDGET = 3000
_COST_OF_A_CALL = 30
_COST_OF_A_HOST_STATE = 4
_PERIOD_SECONDS = 30
_MOST_HOSTS_OF_A_SMALL_CLOUD = 200


class BudgetSpent(Exception):
    """The cause of the failure cannot be found at a reasonable cost."""


@dataclasses.dataclass
class _Period:
    started: float = dataclasses.field(default_factory=time.monotonic)
    spent: int = 0
    #: Placement's replies, by URL.
    bodies: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: By the cell that the request was limited to, and the compute node.
    states: dict[tuple[str | None, str], Any] = dataclasses.field(
        default_factory=dict
    )


_shared: _Period | None = None


def forget() -> None:
    """A new scheduler in this process may serve another cloud."""
    global _shared
    _shared = None


def batches(hosts: Iterable[str]) -> Iterator[list[str]]:
    """A few hosts first, since one of those usually settles the question."""
    remaining, size = iter(hosts), 10
    while batch := list(itertools.islice(remaining, size)):
        yield batch
        size = 300


class Reader:
    """All the I/O of one diagnosis. A read may raise ``BudgetSpent``."""

    def __init__(self, request: Request) -> None:
        self._request = request
        shared = _shared
        if shared and time.monotonic() < shared.started + _PERIOD_SECONDS:
            self._period = shared
        else:
            self._period = _Period()

    def get(self, url: str, hosts: int = 0) -> Any:
        """:param hosts: how many hosts the reply may describe."""
        bodies = self._period.bodies
        if url not in bodies:
            self._spend(hosts, hosts)
            body = self._request.placement.get(url)
            if body is None:
                return None
            bodies[url] = body
        return bodies[url]

    def host_states(self, uuids: Sequence[str]) -> dict[str, Any]:
        """Nova's HostStates, without those of a cell that is out of reach."""
        request, known = self._request, self._period.states
        destination = field(request.spec, 'requested_destination')
        cell = destination and field(destination, 'cell')
        scope = cell.uuid if cell else None
        if unread := [uuid for uuid in uuids if (scope, uuid) not in known]:
            self._spend(len(unread), len(unread) * _COST_OF_A_HOST_STATE)
            started = time.monotonic()
            states = request.host_manager.get_host_states_by_uuids(
                nova_context.get_admin_context(), unread, request.spec
            )
            loaded = {state.uuid: state for state in states}
            known.update(((scope, uuid), loaded.get(uuid)) for uuid in unread)
            # A cell that is down makes every read wait for the time-out.
            if time.monotonic() - started >= nova_context.CELL_TIMEOUT:
                self._period.spent = _BUDGET
        # Filters write to a HostState, and other threads may use the same one.
        return {u: copy.copy(s) for u in uuids if (s := known[scope, u])}

    def _spend(self, hosts: int, cost: int) -> None:
        global _shared
        if hosts > _MOST_HOSTS_OF_A_SMALL_CLOUD:
            _shared = self._period
        if self._period.spent + cost + _COST_OF_A_CALL > _BUDGET:
            raise BudgetSpent
        self._period.spent += cost + _COST_OF_A_CALL
