"""What a request has seen and claimed so far.

This is the part of a ``Request`` that its facts are read from. Keeping it
apart lets ``Request`` import the facts without their importing it back.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.placement import Placement
from nova_sched_ext.scheduler.usage import Usage

T = TypeVar('T')
P = TypeVar('P', bound='RequestState')


class Pick(NamedTuple):
    """A guest, and the host and candidate that nova chose for it."""

    guest: str | None
    host: Host
    candidate: candidates.Candidate


class RequestState(abc.ABC):
    def __init__(
        self, spec: Any, context: Any, host_manager: Any, guests: Sequence[str]
    ) -> None:
        self.spec = spec
        self.host_manager = host_manager
        self.guests = guests
        self.placement = Placement(getattr(context, 'global_id', None))
        self.picks: list[Pick] = []
        self._hosts: dict[Any, Host] = {}
        self._known: dict[Callable[..., Any], Any] = {}

    @property
    def guest(self) -> str | None:
        """The UUID of the guest that nova is placing now."""
        uuid: str | None = field(self.spec, 'instance_uuid')
        return uuid

    @property
    @abc.abstractmethod
    def usage(self) -> Usage:
        """Traits, capacity and usage, with this request's claims."""

    def once(self: P, compute: Callable[[P], T]) -> T:
        """``compute(self)``, worked out at most once for this request."""
        if compute not in self._known:
            self._known[compute] = compute(self)
        known: T = self._known[compute]
        return known

    def seen_hosts(self) -> list[Host]:
        """Every host that has reached one of our filters or weighers."""
        return list(self._hosts.values())
