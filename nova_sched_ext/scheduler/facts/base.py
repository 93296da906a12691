"""Everything that a rule may ask of the cloud.

Rules do no I/O themselves, so the same rule judges a live request and a
what-if question.
"""

import collections
from collections.abc import Collection, Mapping, Sequence
import dataclasses
import time
from typing import Any, NamedTuple, Protocol

from nova_sched_ext import conf
from nova_sched_ext import model
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.sizes import Size
from nova_sched_ext.scheduler.usage import Usage

#: Placement's name in ``Members.unreadable``.
PLACEMENT = 'Placement'


class Occupants(NamedTuple):
    """A host's guests, without those of the request itself."""

    has_pinned: bool
    has_floating: bool
    #: The VCPU that all guests but the one being placed hold there. Leaked
    #: allocations are left out, because they pin no CPU.
    vcpu: int
    #: Whether all the pinned, or all the floating, guests have only just
    #: claimed the host, and may still give their claims back.
    pinned_unconfirmed: bool = False
    floating_unconfirmed: bool = False


@dataclasses.dataclass
class Members:
    #: Host names by guest, without this request's guests.
    hosts: dict[str, set[str]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(set)
    )
    #: Where the guest that is being moved is now.
    source: str | None = None
    #: What could not be read; if anything, ``hosts`` is incomplete.
    unreadable: list[str] = dataclasses.field(default_factory=list)
    read_at: float = dataclasses.field(default_factory=time.monotonic)


class Facts(Protocol):
    """The cloud as one request sees it."""

    settings: conf.Settings
    enabled_filters: Collection[str]
    #: The zone of hosts that no aggregate puts in one.
    default_zone: str
    #: Whether the hook will check each claim, drop unsafe alternate hosts
    #: and log the outcome.
    supervised: bool
    #: Whether other requests may be choosing hosts at the same time.
    parallel: bool
    #: The queries for candidates, as amended. Empty if they are not known.
    queries: list[Query]

    @property
    def usage(self) -> Usage:
        """Traits, capacity and usage, with this request's claims."""

    def note_claim(self, candidate: Candidate) -> None:
        """Add a candidate that this request has claimed to ``usage``."""

    def fresh_usage(self, host: Host) -> Mapping[str, int] | None:
        """The host's usage by resource class, read now. None if that fails."""

    def usable_bounds(
        self,
        host: Host,
        resource_class: str,
        capacity: int,
        *,
        thorough: bool = False,
    ) -> tuple[int, int | None]:
        """Bounds on the inventory's total less its reserve, without any I/O.

        The upper bound is None if it is not known.

        :param thorough: allow for a large reserve that a raised ratio hides.
            That would mean a read for every half-full host, so it suits only
            the host that was chosen.
        """

    def usable(
        self, host: Host, resource_class: str, capacity: int
    ) -> int | None:
        """The inventory's total less its reserve. None if the read fails."""

    def occupants(self, host: Host) -> Occupants | model.Refusal:
        """Who holds a legacy host's CPUs, or why that cannot be told."""

    def held_before(self, host: Host) -> Mapping[str, int]:
        """What a guest that is resized in place holds for its old flavor."""

    def members(self) -> Members:
        """Where the request's server group is, at this moment."""

    def guests_by_size(self) -> Mapping[Size, int]:
        """How many guests of each size the cloud runs, for the weigher."""

    def is_move(self) -> bool:
        """Whether the guest has run before."""

    def aggregates_of(self, host_name: str) -> Sequence[Any]:
        """Nova's aggregates of any host, offered by Placement or not."""

    def may_have_metadata(self, key: str) -> bool:
        """False if no aggregate has this key."""
