"""A plan of moves. Field names are those of the JSON output and the file."""

from collections.abc import Mapping
import dataclasses
from dataclasses import field
from typing import Literal

VERSION = 1

Kind = Literal['live', 'cold']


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
    #: ``drain``, ``rebalance``, ``mend`` or ``make-room``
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
