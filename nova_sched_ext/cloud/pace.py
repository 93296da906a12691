"""How long moves are expected to take."""

from collections.abc import Iterable, Sequence
import contextlib
import dataclasses
import heapq
import itertools
import statistics

from nova_sched_ext.cloud import plan

#: In megabytes a second.
COPY_RATE = 200
_LIKELY_FIXED_SECONDS = 30.0


@dataclasses.dataclass(frozen=True)
class Sample:
    """A move that was timed."""

    size_mb: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class Pace:
    copy_rate: float = COPY_RATE
    #: What a move takes besides its copying.
    fixed_seconds: float = 0.0

    def of_move(self, move: plan.Move) -> float:
        return self.fixed_seconds + move.size_mb / self.copy_rate

    def of_moves(self, moves: Iterable[plan.Move], parallel: int = 1) -> float:
        """Each step begins when the one before it has ended."""
        total = 0.0
        for _, step in itertools.groupby(moves, key=lambda move: move.step):
            ends: list[float] = []
            for move in step:
                start = heapq.heappop(ends) if len(ends) >= parallel else 0.0
                heapq.heappush(ends, start + self.of_move(move))
            total += max(ends)
        return total

    def fitted_to(self, samples: Sequence[Sample]) -> 'Pace':
        """The pace that the timed moves show, or this one without any."""
        sizes = [sample.size_mb for sample in samples]
        times = [sample.seconds for sample in samples]
        if not (sum(sizes) > 0 and sum(times) > 0):
            return self
        with contextlib.suppress(statistics.StatisticsError):
            slope, fixed = statistics.linear_regression(sizes, times)
            if slope > 0 and fixed >= 0:
                return Pace(1 / slope, fixed)
        # These samples do not separate the copying from the fixed time. So the
        # time that the present rate leaves unexplained counts as fixed, up to
        # a plausible limit.
        size, seconds = statistics.mean(sizes), statistics.mean(times)
        fixed = seconds - size / self.copy_rate
        fixed = min(max(fixed, 0.0), _LIKELY_FIXED_SECONDS)
        return Pace(size / (seconds - fixed), fixed)
