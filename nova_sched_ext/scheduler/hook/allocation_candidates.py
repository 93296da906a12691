"""The queries of one request, and what Placement offered."""

from collections.abc import Callable, Sequence
import time
from typing import Any

from oslo_log import log as logging

from nova_sched_ext.scheduler import amending
from nova_sched_ext.scheduler import log_lines
from nova_sched_ext.scheduler import placement
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


class Candidates:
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
        try:
            self._note(reply, asked_at)
        except Exception:
            # The rules then refuse the hosts that they cannot prove safe.
            LOG.exception("Reading Placement's reply %s", log_lines.CRASHED)
            return reply
        if self._is_failure(reply):
            # Nova raises a TypeError if its fallback query fails, so it gets
            # an empty answer instead.
            return nothing if request.settings.enforcing else reply
        return reply

    def _note(self, reply: Any, asked_at: float) -> None:
        if self._is_failure(reply):
            self.failed = True
            return
        self._request.usage.absorb(reply[1], asked_at, time.monotonic())
        # Another package's wrapper may give an iterator, which is nova's to
        # consume.
        if isinstance(reply[0], Sequence):
            self._candidates += reply[0]

    @staticmethod
    def _is_failure(reply: Any) -> bool:
        return not reply or reply[0] is None

    def by_host(self) -> dict[str, list[Candidate]]:
        """The candidates of each compute node, by its UUID."""
        usage = self._request.usage
        offered: dict[str, list[Candidate]] = {}
        for candidate in self._candidates:
            for uuid in candidate['allocations']:
                if usage.is_host(uuid):
                    offered.setdefault(uuid, []).append(candidate)
        return offered
