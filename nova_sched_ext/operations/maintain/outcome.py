"""What one run of a maintenance did, or in a dry run would do."""

from collections.abc import Iterable
import dataclasses
from dataclasses import field

from nova_sched_ext.cloud import plan
from nova_sched_ext.operations.maintain import skips


@dataclasses.dataclass
class Batch:
    #: Empty for moves after which no host was ready for the program.
    hosts: list[str] = field(default_factory=list)
    moves: list[plan.Move] = field(default_factory=list)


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

    def moved(self, moves: list[plan.Move]) -> None:
        if moves:
            self._open_batch().moves += moves

    def emptied(self, hosts: Iterable[str]) -> None:
        self._open_batch().hosts += hosts

    def _open_batch(self) -> Batch:
        if not self.batches or self.batches[-1].hosts:
            self.batches.append(Batch())
        return self.batches[-1]
