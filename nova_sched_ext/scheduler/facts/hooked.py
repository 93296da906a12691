"""Live facts with the hook, which passes on Placement's replies to nova."""

from collections.abc import Iterable
from typing import Any

from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.facts import live
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.request_state import RequestState
from nova_sched_ext.scheduler.usage import Usage


class HookedFacts(live.LiveFacts):
    supervised = True

    def __init__(self, request: RequestState) -> None:
        super().__init__(request)
        self._usage = Usage()
        self._metadata_keys: set[str] | None = None

    @property
    def usage(self) -> Usage:
        return self._usage

    def note_claim(self, candidate: Candidate) -> None:
        self._usage.claim(candidate)

    def may_have_metadata(self, key: str) -> bool:
        if self._metadata_keys is None:
            self._metadata_keys = set().union(
                *(field(a, 'metadata') or () for a in self._all_aggregates())
            )
        return key in self._metadata_keys

    def _all_aggregates(self) -> Iterable[Any]:
        return list(self._request.host_manager.aggs_by_id.values())
