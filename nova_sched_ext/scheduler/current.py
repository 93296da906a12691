"""Finds the Request that a filter or a weigher is being called for."""

from collections.abc import Iterator, Sequence
import contextlib
import contextvars
from typing import Any

from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.request_state import Pick

# A context variable is private to a thread and to a greenthread alike.
_SERVED: contextvars.ContextVar[Request | None] = contextvars.ContextVar(
    'nova_sched_ext_request', default=None
)
_SPEC_ATTRIBUTE = '_nova_sched_ext_passes'


def request() -> Request | None:
    """The request that the hook or the evaluator serves in this thread."""
    return _SERVED.get()


@contextlib.contextmanager
def serving(served: Request | None) -> Iterator[None]:
    token = _SERVED.set(served)
    try:
        yield
    finally:
        _SERVED.reset(token)


def request_for(spec: Any, states: Sequence[Any], caller: str) -> Request:
    """The Request for a spec, which is made now if the hook is off.

    :param caller: the name of the filter or weigher that asks.
    """
    served = request()
    if served is not None and served.spec is spec:
        return served
    # Without the hook, nothing tells us when a request starts or ends. So its
    # state is stored on nova's request spec, and is freed with it.
    passes: _FilterPasses | None = getattr(spec, _SPEC_ATTRIBUTE, None)
    if passes is None or not passes.continue_with(caller, states):
        passes = _FilterPasses(Request(spec, getattr(spec, '_context', None)))
        setattr(spec, _SPEC_ATTRIBUTE, passes)
    passes.note_call(caller, states)
    return passes.request


class _FilterPasses:
    """With the hook off, infers a request's picks from the filters' calls."""

    def __init__(self, followed: Request) -> None:
        self.request = followed
        self._placing = followed.guest
        self._callers: set[str] = set()
        self._states: set[Any] = set()

    def note_call(self, caller: str, states: Sequence[Any]) -> None:
        self._callers.add(caller)
        self._states.update(states)
        self.request.hosts(states)

    def continue_with(self, caller: str, states: Sequence[Any]) -> bool:
        """False if this call is the start of another request."""
        if states[0] not in self._states:
            return False
        if caller in self._callers:
            # Nova calls a filter again for the same request only after it has
            # chosen a host for a guest.
            if not self._notice_pick():
                return False
            self._callers.clear()
            self._placing = self.request.guest
        return True

    def _notice_pick(self) -> bool:
        """Record the host that nova has just chosen, if there is one."""
        for host in self.request.seen_hosts():
            if host.state.num_instances > host.instances_at_start + host.picks:
                claimed = self._claimed_candidate(host)
                self.request.record_pick(Pick(self._placing, host, claimed))
                return True
        return False

    def _claimed_candidate(self, host: Host) -> candidates.Candidate:
        # A filter after ours may have dropped candidates, so the first that we
        # saw may not be the one claimed. Nova writes the claimed providers
        # into the spec's request groups, and those identify it.
        noted = {
            group.requester_id: field(group, 'provider_uuids')
            for group in field(self.request.spec, 'requested_resources') or ()
        }
        for candidate in host.last_candidates:
            mappings = candidate.get('mappings', {})
            if all(mappings.get(k) == v for k, v in noted.items()):
                return candidate
        return next(iter(host.last_candidates), {'allocations': {}})
