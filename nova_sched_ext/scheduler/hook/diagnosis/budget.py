"""The one limit on what a worker reads in order to explain failed requests.

Any tenant can repeat a boot that fails, and nova itself spends little on it.
So in a large cloud all the failures of half a minute share one budget, and
reuse each other's reads. In a small cloud reading is cheap, and each failure
starts afresh.
"""

from collections.abc import Iterable, Iterator, Sequence
import copy
import itertools
import threading
import time
from typing import Any

from nova import context as nova_context

from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.request import Request

# The unit is the work of reading one host from Placement in bulk. The whole
# budget is about what a successful boot costs on 1,000 hosts.
_BUDGET = 3000
_COST_OF_A_CALL = 30
_COST_OF_A_HOST_STATE = 4
_PERIOD_SECONDS = 30
_MOST_HOSTS_OF_A_SMALL_CLOUD = 200
FIRST_BATCH = 10


class BudgetSpent(Exception):
    """The cause of the failure cannot be found at a reasonable cost."""


class _Period:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.spent = 0
        #: Parallel failures wait for a read, so that it is made only once.
        self.reading = threading.Lock()
        #: Placement's replies, by URL.
        self.bodies: dict[str, Any] = {}
        #: By the cell that the request was limited to, and the compute node.
        self.states: dict[tuple[str | None, str], Any] = {}


_shared: _Period | None = None


def forget() -> None:
    """A new scheduler in this process may serve another cloud."""
    global _shared
    _shared = None


def batches(hosts: Iterable[str]) -> Iterator[list[str]]:
    """A few hosts first, since one of those usually settles the question."""
    remaining, size = iter(hosts), FIRST_BATCH
    while batch := list(itertools.islice(remaining, size)):
        yield batch
        size = 300


class Reader:
    """All the I/O of one diagnosis. A read may raise ``BudgetSpent``."""

    def __init__(self, request: Request) -> None:
        global _shared
        self._request = request
        if _shared and time.monotonic() >= _shared.started + _PERIOD_SECONDS:
            _shared = _Period()
        self._period = _shared or _Period()

    def get(self, url: str) -> Any:
        """Like ``Placement.get``."""
        global _shared
        period = self._period
        with period.reading:
            if url not in period.bodies:
                self._spend(_COST_OF_A_CALL)
                if (body := self._request.placement.get(url)) is None:
                    return None
                period.bodies[url] = body
                hosts = len(body.get('allocation_requests', ()))
                period.spent += hosts
                if hosts > _MOST_HOSTS_OF_A_SMALL_CLOUD:
                    _shared = period
        return period.bodies[url]

    def host_states(self, uuids: Sequence[str]) -> dict[str, Any]:
        """Nova's HostStates, without those of a cell that is out of reach."""
        cell = field(self._request.spec, 'requested_destination', 'cell')
        scope, known = cell.uuid if cell else None, self._period.states
        with self._period.reading:
            if unread := [u for u in uuids if (scope, u) not in known]:
                loaded = self._load(unread)
                known.update(((scope, u), loaded.get(u)) for u in unread)
        # Filters write to a HostState, and other threads may use the same one.
        return {u: copy.copy(s) for u in uuids if (s := known[scope, u])}

    def _load(self, uuids: list[str]) -> dict[str, Any]:
        self._spend(_COST_OF_A_CALL + len(uuids) * _COST_OF_A_HOST_STATE)
        started = time.monotonic()
        states = self._request.host_manager.get_host_states_by_uuids(
            nova_context.get_admin_context(), uuids, self._request.spec
        )
        # A cell that is down would make every read wait for the time-out.
        if time.monotonic() - started >= nova_context.CELL_TIMEOUT:
            self._period.spent = _BUDGET
        return {state.uuid: state for state in states}

    def _spend(self, cost: int) -> None:
        if self._period.spent + cost > _BUDGET:
            raise BudgetSpent
        self._period.spent += cost
