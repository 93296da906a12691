"""Scores whose order survives nova's sum of weighers.

Nova scales each weigher to 0..1. Two hosts that differ by one vCPU in a
thousand would then differ by less than any other weigher's noise. Scoring by
rank keeps every difference as large as every other.
"""

from collections.abc import Sequence
from typing import Any

#: Neighbours among the best and the worst ranks differ by 1/STEPS or more.
STEPS = 100


def scores(keys: Sequence[Any]) -> list[float]:
    """Score the lowest key 1 and the highest 0. Equal keys score the same.

    With more ranks than steps, those in the middle share one step. Both ends
    keep theirs, because a negative multiplier picks from the far end.
    """
    ranked = sorted(set(keys), reverse=True)
    last = len(ranked) - 1
    if last <= STEPS:
        by_rank = [rank / (last or 1) for rank in range(last + 1)]
    else:
        low = STEPS // 2 - 1
        high = STEPS - low - 1
        middle = last - low - high
        steps = [
            *range(low),
            *(low + i / middle for i in range(middle)),
            *range(low + 1, STEPS + 1),
        ]
        by_rank = [step / STEPS for step in steps]
    score = dict(zip(ranked, by_rank, strict=True))
    return [score[key] for key in keys]
