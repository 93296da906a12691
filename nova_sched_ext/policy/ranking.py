"""Scores whose order survives nova's sum of weighers.

Nova scales each weigher to 0..1. Two hosts that differ by one vCPU in a
thousand would then differ by less than any other weigher's noise. Scoring by
rank keeps every difference as large as every other.
"""

from collections.abc import Sequence
import functools
from typing import Any

#: Neighbours among the best and the worst ranks differ by 1/STEPS or more.
STEPS = 100


def scores(keys: Sequence[Any]) -> list[float]:
    """Score the lowest key 1 and the highest 0. Equal keys score the same."""
    ranked = sorted(set(keys), reverse=True)
    score = dict(zip(ranked, _ladder(len(ranked)), strict=True))
    return [score[key] for key in keys]


def scores_without_ties(
    keys: Sequence[Any], lots: Sequence[float]
) -> list[float]:
    """Like ``scores``, but the higher of two ``lots`` breaks a tie."""
    order = sorted(range(len(keys)), key=lots.__getitem__)
    order.sort(key=keys.__getitem__, reverse=True)
    result = [0.0] * len(keys)
    for index, score in zip(order, _ladder(len(keys)), strict=True):
        result[index] = score
    return result


def aligned(
    scores: Sequence[float], multipliers: Sequence[float]
) -> list[float]:
    """Shift scores so that a host whose multiplier is 0 ties with the best.

    Such a host weighs 0 whatever its score, so the best must weigh 0 too.
    """
    pairs = list(zip(scores, multipliers, strict=True))
    if min(multipliers) > 0:
        return list(scores)
    highest = max((s for s, m in pairs if m > 0), default=0.0)
    lowest = min((s for s, m in pairs if m < 0), default=0.0)
    return [s - (highest if m > 0 else lowest) for s, m in pairs]


@functools.lru_cache(maxsize=4)
def _ladder(ranks: int) -> tuple[float, ...]:
    """A score for each rank, rising from 0 to 1.

    With more ranks than steps, those in the middle share one step. The lowest
    ranks keep whole steps too, because a negative multiplier prefers them.
    """
    last = ranks - 1
    if last <= STEPS:
        return tuple(rank / (last or 1) for rank in range(ranks))
    low = STEPS // 2 - 1
    middle = last - (STEPS - 1)
    steps = (
        *range(low),
        *(low + i / middle for i in range(middle)),
        *range(low + 1, STEPS + 1),
    )
    return tuple(step / STEPS for step in steps)
