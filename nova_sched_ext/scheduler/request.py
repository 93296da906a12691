"""The state of one scheduling request.

Filter and weigher objects are shared by every thread, so whatever they learn
about a request is kept here.
"""

from collections.abc import Callable, Iterator, Sequence
import contextlib
import contextvars
import time
from typing import Any, NamedTuple, TypeVar

from nova import context as nova_context
import nova.conf
import os_resource_classes as orc

from nova_sched_ext import conf
from nova_sched_ext import model
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.placement import Placement
from nova_sched_ext.scheduler.usage import Usage

T = TypeVar('T')

# A context variable is private to a thread and to a greenthread alike.
_CURRENT: contextvars.ContextVar['Request | None'] = contextvars.ContextVar(
    'nova_sched_ext_request', default=None
)
_SPEC_ATTRIBUTE = '_nova_sched_ext_request'


class Pick(NamedTuple):
    guest: str | None
    host: Host
    candidate: candidates.Candidate


def field(nova_object: Any, name: str) -> Any:
    """A field of a nova object, or None if unset. Never lazy-loads."""
    return getattr(nova_object, name) if name in nova_object else None


class Request:
    """One call of ``select_destinations``.

    :param host_manager: nova's HostManager; given only by the hook.
    :param guests: the UUIDs of the guests to place, where they are known.
    """

    def __init__(
        self,
        spec: Any,
        context: Any,
        host_manager: Any = None,
        guests: Sequence[str] = (),
    ) -> None:
        self.spec = spec
        self.settings = conf.read(nova.conf.CONF)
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
        self._usage = Usage() if self.hooked else None
        self._placing = self.guest
        self._callers_this_pass: set[str] = set()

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
        """From nova's own queries with the hook, else from one of ours."""
        if self._usage is None:
            self._usage = self._read_usage()
        return self._usage

    def is_enabled(self, filter_name: str) -> bool:
        return filter_name in nova.conf.CONF.filter_scheduler.enabled_filters

    def once(self, compute: Callable[['Request'], T]) -> T:
        """``compute(self)``, worked out at most once for this request."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        known: T = self._known[compute]
        return known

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
        if self._usage is not None:
            self._usage.claim(pick.candidate)

    def _read_usage(self) -> Usage:
        """Summarise every host in one call.

        Only /allocation_candidates gives traits and usage in bulk. It lists
        the whole tree of each host that has one thing which we know these
        hosts have.
        """
        usage = Usage()
        hosts = [h for h in self._hosts.values() if h.last_candidates]
        if not hosts:
            return usage
        held = candidates.held_on(hosts[0].last_candidates[0], hosts[0].uuid)
        # CPUs may be VCPU here and PCPU there, and disk may be shared.
        varies = (orc.VCPU, orc.PCPU, orc.DISK_GB)
        common = min(
            held,
            key=lambda name: (name in varies, name != orc.MEMORY_MB),
            default=orc.MEMORY_MB,
        )
        amount = held.get(common, 1)
        url = f'/allocation_candidates?resources={common}:{amount}'
        if len(hosts) == 1:
            url += f'&in_tree={hosts[0].uuid}'
        asked_at = time.monotonic()
        if body := self.placement.get(url):
            summaries = body['provider_summaries']
            usage.absorb(summaries, asked_at, time.monotonic())
        return usage

    def _is_continued_by(self, caller: str, states: Sequence[Any]) -> bool:
        """Without the hook: is this call part of the same request?"""
        if states[0] not in self._hosts:
            return False
        if caller in self._callers_this_pass:
            # Nova goes over the hosts again only after a pick.
            if not self._notice_pick():
                return False
            self._callers_this_pass.clear()
            self._placing = self.guest
        return True

    def _notice_pick(self) -> bool:
        """Without the hook: find the host that nova has just consumed."""
        for host in self._hosts.values():
            if host.state.num_instances > host.instances_at_start + host.picks:
                claimed = self._claimed_candidate(host)
                self.record_pick(Pick(self._placing, host, claimed))
                return True
        return False

    def _claimed_candidate(self, host: Host) -> candidates.Candidate:
        # A later filter may have pruned the list, but only by the groups
        # whose providers nova then notes in the request spec.
        noted = {
            group.requester_id: field(group, 'provider_uuids')
            for group in field(self.spec, 'requested_resources') or ()
        }
        for candidate in host.last_candidates:
            mappings = candidate.get('mappings', {})
            if all(mappings.get(k) == v for k, v in noted.items()):
                return candidate
        return next(iter(host.last_candidates), {'allocations': {}})


def current() -> Request | None:
    """The request that the hook is serving in this thread, if any."""
    return _CURRENT.get()


@contextlib.contextmanager
def serving(request: Request | None) -> Iterator[None]:
    token = _CURRENT.set(request)
    try:
        yield
    finally:
        _CURRENT.reset(token)


def of(spec: Any, states: Sequence[Any], caller: str) -> Request:
    """The request that a filter or weigher is being called for.

    Without the hook nothing marks a request's start or end, so its state
    rides on the request spec and dies with it.
    """
    request = current()
    if request is not None and request.spec is spec:
        return request
    request = getattr(spec, _SPEC_ATTRIBUTE, None)
    if request is None or not request._is_continued_by(caller, states):
        request = Request(spec, getattr(spec, '_context', None))
        setattr(spec, _SPEC_ATTRIBUTE, request)
    request._callers_this_pass.add(caller)
    request.hosts(states)
    return request


def admin_context(request: Request) -> Any:
    """For database reads. A tenant's context would hide other projects."""
    return nova_context.get_admin_context()
