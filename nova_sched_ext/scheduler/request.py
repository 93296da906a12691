"""The state of one scheduling request.

Filter and weigher objects are shared by every thread, so whatever they learn
about a request is kept here.
"""

from collections.abc import Callable, Sequence
import contextlib
from typing import Any

from nova_sched_ext import conf
from nova_sched_ext import model
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.facts import live
from nova_sched_ext.scheduler.facts.base import Facts
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request_state import Pick
from nova_sched_ext.scheduler.request_state import RequestState
from nova_sched_ext.scheduler.usage import Usage


class Request(RequestState):
    """One call of ``select_destinations``.

    :param host_manager: nova's HostManager; given only by the hook.
    :param guests: the UUIDs of the guests to place, where they are known.
    :param facts: makes this request's facts. By default they are the live
        cloud's.
    """

    def __init__(
        self,
        spec: Any,
        context: Any,
        host_manager: Any = None,
        guests: Sequence[str] = (),
        facts: Callable[['Request'], Facts] | None = None,
    ) -> None:
        super().__init__(spec, context, host_manager, guests)
        self.request_id: str | None = getattr(context, 'request_id', None)
        #: The first reason against each host, by compute node UUID.
        self.refusals: dict[str, model.Refusal] = {}
        #: The rules that have judged this request, by filter name.
        self.rules: dict[str, Any] = {}
        default = live.HookedFacts if self.hooked else live.LiveFacts
        self.facts: Facts = (facts or default)(self)
        self.settings: conf.Settings = self.facts.settings

    @property
    def hooked(self) -> bool:
        return self.host_manager is not None

    @property
    def choosing_alternates(self) -> bool:
        """Whether nova has placed every guest and now seeks alternates."""
        return bool(self.picks) and self.picks[-1].guest == self.guest

    @property
    def usage(self) -> Usage:
        return self.facts.usage

    def is_enabled(self, filter_name: str) -> bool:
        return filter_name in self.facts.enabled_filters

    def adopt(self, other: 'Request', *computes: Callable[..., Any]) -> None:
        """Take over what ``once`` has worked out for an equal request."""
        known = other._known
        self._known.update((c, known[c]) for c in computes if c in known)

    def hosts(self, states: Sequence[Any]) -> list[Host]:
        known = self._hosts
        with contextlib.suppress(KeyError):
            return list(map(known.__getitem__, states))
        enforcing = self.settings.enforcing
        known.update((s, Host(s, enforcing)) for s in states if s not in known)
        return list(map(known.__getitem__, states))

    def host_of(self, candidate: candidates.Candidate) -> Host | None:
        providers = candidate['allocations']
        for host in self._hosts.values():
            if host.uuid in providers:
                return host
        return None

    def record_pick(self, pick: Pick) -> None:
        self.picks.append(pick)
        pick.host.picks += 1
        self.facts.note_claim(pick.candidate)
