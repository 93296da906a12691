"""The hosts of a failed request, and what the filters had against each."""

from collections.abc import Iterable, Iterator, Sequence
import dataclasses
from typing import Any

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler import noop_filters
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.diagnosis import budget
from nova_sched_ext.scheduler.request import Request

# To run all filters on one host at a time is slower than nova's own pass.
_MOST_HOSTS_RETRIED = 310


class FilterTrace:
    """Which filter removed which hosts.

    While nova runs its filters this only keeps their lists, because most
    requests succeed. The lists are compared after a failure.
    """

    def __init__(self, request: Request) -> None:
        self._steps: list[tuple[Any, list[Any], list[Any]]] = []

    def watch(self, original: Any) -> Any:
        """A stand-in for a filter, of the same class, for one pass."""

        def filter_all(states: Iterable[Any], spec: Any) -> Any:
            before = list(states)
            after = original.filter_all(list(before), spec)
            # None is a filter's way to refuse every host.
            kept = [] if after is None else list(after)
            if len(kept) < len(before):
                self._steps.append((original, before, kept))
            return None if after is None else kept

        return noop_filters.stand_in(original, filter_all)

    def removals(self) -> Iterator[tuple[Any, Any]]:
        """Each filter, with each HostState that it removed."""
        for each, before, after in self._steps:
            kept = {state.uuid for state in after}
            for state in before:
                if state.uuid not in kept:
                    yield each, state


class FilterResults:
    """Every mapping here is by compute node UUID."""

    def __init__(
        self, request: Request, offered: dict[str, list[Candidate]]
    ) -> None:
        self._request = request
        self._states = {h.uuid: h.state for h in request.seen_hosts()}
        self.offered = offered
        #: The first reason against each host.
        self.refusals = {
            **dict.fromkeys(offered, model.Refusal(reasons.OTHER_FILTER)),
            **request.refusals,
        }
        #: What else ``any_fits`` found against a host that it tried again.
        self.next_refusals: dict[str, model.Refusal] = {}
        #: The name of the filter that removed each host.
        self.removed_by: dict[str, str] = {}
        for each, state in request.once(FilterTrace).removals():
            self._states[state.uuid] = state
            self.removed_by[state.uuid] = type(each).__name__
            self.refusals[state.uuid] = self._reason(each, state)
        #: The reasons as the filters gave them, before any was replaced.
        self.original_refusals = dict(self.refusals)
        self._ignored = {
            name.lower() for name in field(request.spec, 'ignore_hosts') or ()
        }

    def states(self, uuids: Sequence[str]) -> dict[str, Any]:
        """Nova's HostStates, without those of a cell that is out of reach."""
        known, reader = self._states, self._request.once(budget.Reader)
        unseen = [uuid for uuid in uuids if uuid not in known]
        for uuid, state in reader.host_states(unseen).items():
            state.allocation_candidates = self.offered.get(uuid, [])
            known[uuid] = state
        return {uuid: known[uuid] for uuid in uuids if uuid in known}

    def is_ignored(self, state: Any) -> bool:
        """Nova ignores the host that a moving guest is leaving."""
        return state.host.lower() in self._ignored

    def allowed_states(self, uuids: Sequence[str]) -> list[Any]:
        states = self.states(uuids).values()
        return [state for state in states if not self.is_ignored(state)]

    def any_fits(self, uuids: Iterable[str], *but_for: str) -> bool:
        """Would one of these hosts take the guest, but for these filters?"""
        others = [
            each
            for each in self._request.host_manager.enabled_filters
            if type(each).__name__ not in but_for
        ]
        has_room_for, tried = self._request.usage.has_room_for, 0
        for batch in budget.batches(uuids):
            tried += len(batch)
            if tried > _MOST_HOSTS_RETRIED:
                raise budget.BudgetSpent
            for state in self.allowed_states(batch):
                refusals = (self.judge(each, state) for each in others)
                refusal = next(filter(None, refusals), None)
                if refusal is None:
                    if any(map(has_room_for, state.allocation_candidates)):
                        return True
                    refusal = model.Refusal(reasons.PROVIDER_FULL)
                self.next_refusals[state.uuid] = refusal
        return False

    def judge(self, each: Any, state: Any) -> model.Refusal | None:
        """Run one filter on one host again."""
        request = self._request
        # A rule's filter records only the first reason against a host.
        request.refusals.pop(state.uuid, None)
        try:
            if list(each.filter_all([state], request.spec) or ()):
                return None
        except Exception:
            # Another package's filter may not expect a host with no candidate.
            name = type(each).__name__
            return model.Refusal(reasons.OTHER_FILTER, {'filter': name})
        return self._reason(each, state)

    def _reason(self, each: Any, state: Any) -> model.Refusal:
        """Why a filter has just removed a host."""
        if by_a_rule := self._request.refusals.get(state.uuid):
            return by_a_rule
        name = type(each).__name__
        try:
            refusal = filter_facts.describe(name, state, self._request.spec)
        except Exception:
            # An old guest's request spec or a new host's record may lack a
            # field. The other hosts can still show the cause.
            refusal = model.Refusal(reasons.OTHER_FILTER)
        return dataclasses.replace(refusal, facts={'filter': name})
