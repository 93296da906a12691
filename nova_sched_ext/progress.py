"""How long work tells its caller how far it has come."""

from collections.abc import Callable

#: Is told a stage, how much of it is done, and its total or 0 if unknown.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """The progress of a caller that shows none."""


def part(whole: Progress, start: float, end: float) -> Progress:
    """For work that spans this share of the whole, from 0 to 1."""

    def report(stage: str, done: int, total: int) -> None:
        share = min(1, done / total) if total else 0
        whole(stage, int(100 * (start + (end - start) * share)), 100)

    return report


def forward(show: Progress, name: str) -> Progress:
    """Shows the furthest percentage so far, for work that may start over."""
    furthest = 0

    def report(stage: str, done: int, total: int) -> None:
        nonlocal furthest
        furthest = max(furthest, 100 * done // total if total else 0)
        show(name, furthest, 100)

    return report
