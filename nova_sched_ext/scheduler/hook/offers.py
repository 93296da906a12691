"""The queries of one request, and what Placement offered."""

from collections.abc import Callable, Sequence
import time
from typing import Any

from nova_sched_ext.scheduler import amending
from nova_sched_ext.scheduler import placement
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request


class Offers:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._candidates: list[Candidate] = []
        self.failed = False

    def ask(
        self,
        resources: Any,
        prefilters: Sequence[amending.Amender],
        send: Callable[[Any], Any],
    ) -> Any:
        """Like nova's ``get_allocation_candidates``."""
        request = self._request
        query = amending.amend(resources, prefilters, request)
        nothing: Any = [], {}, placement.VERSION
        if request.settings.enforcing and query.contradicts_itself:
            return nothing

        asked_at = time.monotonic()
        reply = send(query.resources)
        if not reply or reply[0] is None:
            self.failed = True
            # Nova meets a failed fallback query with a TypeError.
            return nothing if request.settings.enforcing else reply
        self._candidates += reply[0]
        request.usage.absorb(reply[1], asked_at, time.monotonic())
        return reply

    def probe(self, query: Query) -> dict[str, list[Candidate]]:
        """What Placement would have offered to another query, by host."""
        request, asked_at = self._request, time.monotonic()
        body = request.placement.get(
            f'/allocation_candidates?{query.resources.to_querystring()}'
        )
        if body is None:
            return {}
        summaries = body['provider_summaries']
        request.usage.absorb(summaries, asked_at, time.monotonic())
        return self._by_host(body['allocation_requests'])

    def by_host(self) -> dict[str, list[Candidate]]:
        """The candidates of each compute node, by its UUID."""
        return self._by_host(self._candidates)

    def _by_host(
        self, candidates: list[Candidate]
    ) -> dict[str, list[Candidate]]:
        usage = self._request.usage
        offered: dict[str, list[Candidate]] = {}
        for candidate in candidates:
            for uuid in candidate['allocations']:
                if usage.is_host(uuid):
                    offered.setdefault(uuid, []).append(candidate)
        return offered
