"""How long batches are expected to take, and how long a window is."""

from collections.abc import Iterable
import dataclasses
import math

from nova_sched_ext.cloud import pace
from nova_sched_ext.cloud import plan

# A host's return is noticed at its next report, which may be a minute away.
_REPORT_SECONDS = 60.0
_VARIATION = 0.1


@dataclasses.dataclass(frozen=True)
class Measured:
    """The latest times of one maintenance."""

    moves: tuple[pace.Sample, ...] = ()
    #: From the start of a batch's programs until its last host was back.
    host_seconds: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True)
class Timing:
    window_seconds: float = math.inf
    host_seconds: float = 0.0
    moves: pace.Pace = pace.Pace()
    parallel: int = 1

    @property
    def margin(self) -> float:
        """The spare seconds that a run needs before it takes another batch."""
        return _REPORT_SECONDS + _VARIATION * self.host_seconds

    def of_batch(self, moves: Iterable[plan.Move]) -> float:
        return self.moves.of_moves(moves, self.parallel) + self.host_seconds

    def corrected_by(self, measured: Measured) -> 'Timing':
        return dataclasses.replace(
            self,
            host_seconds=max(measured.host_seconds, default=self.host_seconds),
            moves=self.moves.fitted_to(measured.moves),
        )
