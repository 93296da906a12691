"""A plan of moves. Field names are those of the JSON output and the file."""

from collections.abc import Mapping
import dataclasses
from dataclasses import field
from typing import Literal, NamedTuple

VERSION = 1
#: An evacuation has a version of its own, so that a program which knows only
#: live and cold moves refuses it.
EVACUATION_VERSION = 2

Kind = Literal['live', 'cold', 'evacuate']


class Names(NamedTuple):
    """What a kind of move is called elsewhere."""

    #: In a cloud file's requests, and in ``mobility``.
    action: Literal['live-migrate', 'migrate', 'evacuate']
    #: In nova's migration records.
    record: str
    #: In nova's list of a server's actions.
    history: str


KINDS: Mapping[Kind, Names] = {
    'live': Names('live-migrate', 'live-migration', 'live-migration'),
    'cold': Names('migrate', 'migration', 'migrate'),
    'evacuate': Names('evacuate', 'evacuation', 'evacuate'),
}
KIND_OF_ACTION: Mapping[str, Kind] = {
    names.action: kind for kind, names in KINDS.items()
}


def version_of(goal: str) -> int:
    return EVACUATION_VERSION if goal == 'evacuate' else VERSION


@dataclasses.dataclass(frozen=True)
class Move:
    #: The guest's UUID.
    server: str
    name: str
    source: str
    destination: str
    kind: Kind
    #: From 1. The moves of one step can run side by side.
    step: int = 1
    memory_mb: int = 0
    #: Whether the move stops a guest that is running. None in a plan saved by
    #: a release that did not record it.
    stops: bool | None = None
    #: The local disk that the move copies, or that an evacuation loses.
    disk_gb: int = 0
    #: The ID of the guest's project.
    project: str | None = None
    #: Whether it is an evacuation that erases the guest's local disks. None in
    #: a plan saved by a release that did not record it.
    loses_disk: bool | None = None

    @property
    def size_mb(self) -> int:
        return self.memory_mb + 1024 * self.disk_gb


@dataclasses.dataclass(frozen=True)
class Unplaced:
    """A guest that the goal wants moved, or booted, and that is not."""

    server: str
    name: str
    code: str
    #: Where it stays.
    host: str | None = None
    #: How many hosts refused it, by code.
    refusals: Mapping[str, int] = field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Load:
    """How full a host's fullest resource is, in percent."""

    host: str
    before: float
    after: float


@dataclasses.dataclass(frozen=True)
class Plan:
    version: int
    #: ``drain``, ``rebalance``, ``mend``, ``make-room``, ``consolidate`` or
    #: ``evacuate``
    goal: str
    complete: bool
    #: In an order that works, with steps that never fall.
    moves: tuple[Move, ...]
    unplaced: tuple[Unplaced, ...] = ()
    #: The hosts whose service is disabled before anything moves.
    disable: tuple[str, ...] = ()
    #: The compute node UUID of each host named above. It tells this cloud
    #: from another with the same host names.
    nodes: Mapping[str, str] = field(default_factory=dict)
    #: Of the hosts that the moves touch.
    loads: tuple[Load, ...] = ()
    #: What a person should know before applying it.
    notes: tuple[str, ...] = ()
    #: When the cloud was read.
    read_at: str | None = None
    #: Whether it is proven that no plan reaches the goal in fewer moves.
    fewest_possible: bool = False
    #: How long the moves are expected to take, one at a time.
    seconds: int | None = None
