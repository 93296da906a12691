"""What one run of a maintenance did, or in a dry run would do."""

from collections.abc import Iterable
import dataclasses
from dataclasses import field
import math

from nova_sched_ext.cloud import plan
from nova_sched_ext.operations.maintain import skips


@dataclasses.dataclass
class Batch:
    #: Empty for moves after which no host was ready for the program.
    hosts: list[str] = field(default_factory=list)
    moves: list[plan.Move] = field(default_factory=list)
    #: How long it took, or in a dry run is expected to take.
    seconds: int = 0
    #: From 1. A real run is one window.
    window: int = 1


@dataclasses.dataclass
class Project:
    """The UUIDs of one project's guests that a window touches."""

    moved: set[str] = field(default_factory=set)
    stopped: set[str] = field(default_factory=set)


@dataclasses.dataclass
class Window:
    window: int
    hosts: list[str] = field(default_factory=list)
    seconds: int = 0
    #: By project ID.
    projects: dict[str, Project] = field(default_factory=dict)


@dataclasses.dataclass
class Outcome:
    dry_run: bool
    #: Every host to maintain.
    hosts: list[str]
    #: Those that are done, by this run or by an earlier one.
    done: list[str]
    batches: list[Batch] = field(default_factory=list)
    skipped: list[skips.Skip] = field(default_factory=list)
    #: The hosts that it has taken out of service and not brought back.
    held: list[str] = field(default_factory=list)
    #: Why it stopped.
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Whether it ended because no further batch would fit into its window.
    out_of_time: bool = False

    @property
    def left(self) -> list[str]:
        """The hosts that are neither done nor skipped."""
        settled = {*self.done, *(skip.host for skip in self.skipped)}
        if self.dry_run:
            settled.update(h for batch in self.batches for h in batch.hosts)
        return [host for host in self.hosts if host not in settled]

    @property
    def complete(self) -> bool:
        return not (self.skipped or self.problems or self.left)

    @property
    def windows(self) -> list[Window]:
        windows: dict[int, Window] = {}
        for batch in self.batches:
            window = windows.setdefault(batch.window, Window(batch.window))
            window.hosts += batch.hosts
            window.seconds += batch.seconds
            for move in batch.moves:
                name = move.project or 'unknown'
                project = window.projects.setdefault(name, Project())
                project.moved.add(move.server)
                if move.stops:
                    project.stopped.add(move.server)
        return list(windows.values())

    def took(self, seconds: float) -> None:
        """Adds to the time of the latest batch."""
        if self.batches:
            self.batches[-1].seconds += math.ceil(seconds)

    def moved(self, moves: list[plan.Move]) -> None:
        if moves:
            self._open_batch().moves += moves

    def emptied(self, hosts: Iterable[str]) -> None:
        self._open_batch().hosts += hosts

    def _open_batch(self) -> Batch:
        if not self.batches or self.batches[-1].hosts:
            self.batches.append(Batch())
        return self.batches[-1]
