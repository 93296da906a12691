"""The queries of one request, and what Placement offered."""

from collections.abc import Callable, Sequence
import time
from typing import Any, Protocol

from oslo_log import log as logging

from nova_sched_ext.scheduler import fallback
from nova_sched_ext.scheduler import placement
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


class Amender(Protocol):
    """What is needed of a ``prefilters.base.Prefilter``."""

    def acts_on(self, request: Request) -> bool: ...
    def amend(self, query: Query, request: Request) -> None: ...


def amend(
    resources: Any, prefilters: Sequence[Amender], request: Request
) -> Query:
    """An amended copy of nova's ResourceRequest, noted in the facts."""
    query = Query(resources)
    for prefilter in prefilters:
        try:
            if prefilter.acts_on(request):
                prefilter.amend(query, request)
        except Exception:
            # The request can go on, because the prefilter's filter still
            # judges every host that Placement offers.
            LOG.exception('%s failed', type(prefilter).__name__)
    request.facts.queries.append(query)
    return query


class Candidates:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._candidates: list[Candidate] = []
        self.failed = False

    def ask(
        self,
        resources: Any,
        prefilters: Sequence[Amender],
        send: Callable[[Any], Any],
    ) -> Any:
        """Like nova's ``get_allocation_candidates``."""
        request = self._request
        query = amend(resources, prefilters, request)
        nothing: Any = [], {}, placement.VERSION
        if request.settings.enforcing and query.contradicts_itself:
            return nothing

        asked_at = time.monotonic()
        reply = send(query.resources)
        if not reply or (isinstance(reply, Sequence) and reply[0] is None):
            self.failed = True
            # Nova raises a TypeError if its fallback query fails, so it gets
            # an empty answer instead.
            return nothing if request.settings.enforcing else reply
        # If this fails, the rules refuse the hosts that they cannot judge.
        fallback.safely(self._read_reply, reply, asked_at)
        return reply

    def _read_reply(self, reply: Any, asked_at: float) -> None:
        self._request.usage.absorb(reply[1], asked_at, time.monotonic())
        # Another package's wrapper may give an iterator, which is nova's to
        # consume.
        if isinstance(reply[0], Sequence):
            self._candidates += reply[0]

    def by_host(self) -> dict[str, list[Candidate]]:
        """The candidates of each compute node, by its UUID."""
        usage = self._request.usage
        offered: dict[str, list[Candidate]] = {}
        for candidate in self._candidates:
            for uuid in candidate['allocations']:
                if usage.is_host(uuid):
                    offered.setdefault(uuid, []).append(candidate)
        return offered
