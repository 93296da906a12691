"""What the simulator hands back. Field names are those of the JSON output."""

from collections.abc import Mapping
import dataclasses
from dataclasses import field

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What became of one guest of a request."""

    #: The position in ``requests``, from 0.
    request: int
    action: str
    guest: str
    uuid: str
    #: Where it is afterwards.
    host: str | None
    #: The fault that its user would see; None if all went well.
    error: str | None = None
    #: The hosts that were chosen but could not claim it, and why.
    failed_claims: Mapping[str, str] = field(default_factory=dict)
    #: {provider name: {resource class: amount}}
    allocations: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Pool:
    used: int
    capacity: int


@dataclasses.dataclass(frozen=True)
class HostLoad:
    host: str
    node: str
    guests: int
    #: By resource class, summed over the host's providers.
    resources: Mapping[str, Pool]


@dataclasses.dataclass(frozen=True)
class Problem:
    """A broken rule that a guest of this run has a part in."""

    code: str
    #: A host or a server group.
    place: str
    message: str
    guests: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Run:
    #: ``stock`` or ``plugin``
    scheduler: str
    enabled_filters: tuple[str, ...]
    outcomes: tuple[Outcome, ...]
    hosts: tuple[HostLoad, ...]
    problems: tuple[Problem, ...]
    #: These cells take no boots, but guests can still move inside them.
    disabled_cells: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Stop:
    """The first thing that keeps a request off a host."""

    #: ``request``, ``placement``, a filter's name, ``claim`` or ``spawn``
    stage: str
    code: str
    facts: Mapping[str, object] = field(default_factory=dict)


NOT_JUDGED = Stop('unknown', mobility.NOT_JUDGED)


@dataclasses.dataclass(frozen=True)
class HostVerdict:
    host: str
    node: str
    #: None if the host fits.
    stop: Stop | None
    #: How many of the request's guests the scheduler put here.
    takes: int = 0
    #: In report mode, what ``enforce`` would hold against the host.
    reported: Stop | None = None
    #: Why the guest would not start here, though the scheduler may choose it.
    spawn_fails: Stop | None = None
    #: What would keep the request off the host even if it were empty.
    lasting: Stop | None = None


@dataclasses.dataclass(frozen=True)
class Ranked:
    host: str
    node: str
    weight: float
    #: What each weigher adds to the weight.
    shares: Mapping[str, float]
    #: The larger sizes whose last room on the host the guest would take.
    takes_last_room_for: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Group:
    uuid: str
    name: str
    policy: str
    #: How many are on each host.
    members: Mapping[str, int]


@dataclasses.dataclass(frozen=True)
class Server:
    """A server as nova has it stored."""

    uuid: str
    name: str
    project: str
    vm_state: str
    host: str | None
    zone: str | None
    fault: model.Fault | None
    group: Group | None


@dataclasses.dataclass(frozen=True)
class Explanation:
    fits: bool
    #: ``stock`` or ``plugin``
    scheduler: str
    #: ``boot``, or the move that was asked about.
    action: str
    flavor: str
    count: int
    #: How many guests found a host. A request gets all of them or none.
    placed: int
    #: The fault that the user would see.
    error: str | None
    #: What nova asked Placement.
    queries: tuple[str, ...]
    hosts: tuple[HostVerdict, ...]
    #: The hosts that fit the first guest, best first.
    ranking: tuple[Ranked, ...]
    server: Server | None = None
    #: How many are left out of ``hosts``, being outside the server's zone.
    hosts_in_other_zones: int = 0

    @property
    def judged(self) -> bool:
        """False if the answer depends on something that was not read."""
        return self.fits or self.error is not None
