"""What a request has seen and claimed so far.

This is the part of a ``Request`` that its facts are read from. Keeping it
apart lets ``Request`` import the facts without their importing it back.
"""

import abc
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from nova import context as nova_context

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
        self._cells_down: set[str] = set()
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

    def ask_cells(
        self, cells: Collection[Any], read: Callable[[Any], Any]
    ) -> tuple[list[Any], list[Any]]:
        """The answers of the cells that are up, and the cells that are down.

        A cell that is down is asked only once, as each try takes a time-out.
        """
        answers, down = [], self._cells_down
        if up := [cell for cell in cells if cell.uuid not in down]:
            results = nova_context.scatter_gather_cells(
                nova_context.get_admin_context(),
                up,
                nova_context.CELL_TIMEOUT,
                read,
            )
            for uuid, result in results.items():
                if nova_context.is_cell_failure_sentinel(result):
                    down.add(uuid)
                else:
                    answers.append(result)
        return answers, [cell for cell in cells if cell.uuid in down]
