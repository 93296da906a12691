"""The time that a real run has left, and the speed that it has measured."""

from collections.abc import Iterable
import time

from nova_sched_ext.cloud import pace
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.maintain import state_file
from nova_sched_ext.operations.maintain.timing import Measured
from nova_sched_ext.operations.maintain.timing import Timing

_MOVES_KEPT, _HOSTS_KEPT = 100, 3


class Window:
    """:param given: the operator's estimates, for what is not yet measured.

    :param began: by ``time.monotonic``.
    """

    def __init__(
        self, given: Timing, state: state_file.StateFile, began: float
    ) -> None:
        self._given, self._state = given, state
        self.end = began + given.window_seconds
        self._has_had_a_batch = False

    @property
    def timing(self) -> Timing:
        return self._given.corrected_by(self._state.saved.measured)

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    @property
    def usable(self) -> float:
        """The seconds for the next batch. The first needs no margin."""
        return self.left - (self.timing.margin if self._has_had_a_batch else 0)

    def measure_moves(self, jobs: Iterable[migration.Job]) -> None:
        samples = [
            pace.Sample(job.move.size_mb, round(job.seconds, 1))
            for job in jobs
            if job.seconds
        ]
        old = self._state.saved.measured
        moves = (*old.moves, *samples)[-_MOVES_KEPT:]
        self._state.save(measured=Measured(moves, old.host_seconds))

    def measure_hosts(self, seconds: float) -> None:
        self._has_had_a_batch = True
        old = self._state.saved.measured
        hosts = (*old.host_seconds, round(seconds, 1))[-_HOSTS_KEPT:]
        self._state.save(measured=Measured(old.moves, hosts))
