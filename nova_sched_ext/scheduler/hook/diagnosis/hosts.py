"""The hosts of a failed request, and what the filters had against each."""

from collections.abc import Sequence
import dataclasses
import time
from typing import Any

from nova import context as nova_context

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.hook.filter_trace import FilterTrace
from nova_sched_ext.scheduler.request import Request

# A failing request must not cost much more than one that succeeds.
_MOST_HOSTS_RETRIED = 200


class Hosts:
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
        #: The reason that was left when ``any_fits`` skipped the first one.
        self.next_refusals: dict[str, model.Refusal] = {}
        #: The name of the filter that removed each host.
        self.removed_by: dict[str, str] = {}
        for each, state in request.once(FilterTrace).removals():
            self._states[state.uuid] = state
            self.removed_by[state.uuid] = type(each).__name__
            self.refusals[state.uuid] = self._reason(each, state)
        self._looked_for = set(self._states)
        self._cell_timed_out = False
        self._ignored = {
            name.lower() for name in field(request.spec, 'ignore_hosts') or ()
        }

    def states(self, uuids: Sequence[str]) -> dict[str, Any]:
        """Nova's HostStates. Those of a cell that is out of reach lack."""
        request = self._request
        unseen = [uuid for uuid in uuids if uuid not in self._looked_for]
        # A cell that is down makes every read wait for the whole time-out.
        if unseen and not self._cell_timed_out:
            self._looked_for.update(unseen)
            started = time.monotonic()
            for state in request.host_manager.get_host_states_by_uuids(
                nova_context.get_admin_context(), unseen, request.spec
            ):
                state.allocation_candidates = self.offered.get(state.uuid, [])
                self._states.setdefault(state.uuid, state)
            waited = time.monotonic() - started
            self._cell_timed_out = waited >= nova_context.CELL_TIMEOUT
        return {u: self._states[u] for u in uuids if u in self._states}

    def is_ignored(self, state: Any) -> bool:
        """Nova ignores the host that a moving guest is leaving."""
        return state.host.lower() in self._ignored

    def allowed_states(self, uuids: Sequence[str]) -> list[Any]:
        states = self.states(uuids).values()
        return [state for state in states if not self.is_ignored(state)]

    def any_fits(self, uuids: list[str], *but_for: str) -> bool:
        """Would one of these hosts do, without the filters named?"""
        others = [
            each
            for each in self._request.host_manager.enabled_filters
            if type(each).__name__ not in but_for
        ]
        has_room_for = self._request.usage.has_room_for
        for state in self.allowed_states(uuids[:_MOST_HOSTS_RETRIED]):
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
        except NotImplementedError:
            # The request spec of an old guest lacks a field.
            refusal = model.Refusal(reasons.OTHER_FILTER)
        return dataclasses.replace(refusal, facts={'filter': name})
