"""The state of one scheduling request.

Filter and weigher objects are shared by every thread, so whatever they learn
about a request is kept here.
"""

from collections.abc import Callable, Sequence
import contextlib
from typing import Any, NamedTuple, TypeVar

from nova_sched_ext import conf
from nova_sched_ext import model
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.facts.base import Facts
from nova_sched_ext.scheduler.facts.hooked import HookedFacts
from nova_sched_ext.scheduler.facts.unhooked import UnhookedFacts
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.placement import Placement
from nova_sched_ext.scheduler.usage import Usage

T = TypeVar('T')


class Pick(NamedTuple):
    guest: str | None
    host: Host
    candidate: candidates.Candidate


class Request:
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
        self.spec = spec
        self.host_manager = host_manager
        self.guests = guests
        self.request_id: str | None = getattr(context, 'request_id', None)
        self.placement = Placement(getattr(context, 'global_id', None))
        self.picks: list[Pick] = []
        #: The first reason against each host, by compute node UUID.
        self.refusals: dict[str, model.Refusal] = {}
        #: In report mode, what each pick went against, by host name.
        self.refused_picks: dict[str, model.Refusal] = {}
        #: The rules that have judged this request, by filter name.
        self.rules: dict[str, Any] = {}
        self._hosts: dict[Any, Host] = {}
        self._known: dict[Callable[..., Any], Any] = {}
        live = HookedFacts if self.hooked else UnhookedFacts
        self.facts: Facts = (facts or live)(self)
        self.settings: conf.Settings = self.facts.settings

    @property
    def hooked(self) -> bool:
        return self.host_manager is not None

    @property
    def guest(self) -> str | None:
        """The guest being placed now; nova steps it in a multi-create."""
        uuid: str | None = field(self.spec, 'instance_uuid')
        return uuid

    @property
    def choosing_alternates(self) -> bool:
        """Whether this is a multi-create's last pass, which claims nothing."""
        return bool(self.picks) and self.picks[-1].guest == self.guest

    @property
    def usage(self) -> Usage:
        return self.facts.usage

    def is_enabled(self, filter_name: str) -> bool:
        return filter_name in self.facts.enabled_filters

    def once(self, compute: Callable[['Request'], T]) -> T:
        """``compute(self)``, worked out at most once for this request."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        known: T = self._known[compute]
        return known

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

    def seen_hosts(self) -> list[Host]:
        """Every host that has reached one of our filters or weighers."""
        return list(self._hosts.values())

    def host_of(self, candidate: candidates.Candidate) -> Host | None:
        providers = candidate['allocations']
        for host in self._hosts.values():
            if host.uuid in providers:
                return host
        return None

    def record_pick(self, pick: Pick) -> None:
        self.picks.append(pick)
        refusal = self.refusals.get(pick.host.uuid)
        if refusal := refusal or pick.host.objection_to(pick.candidate):
            self.refused_picks[pick.host.name] = refusal
        pick.host.picks += 1
        self.facts.note_claim(pick.candidate)
