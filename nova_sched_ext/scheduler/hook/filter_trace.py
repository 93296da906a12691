"""Which filter removed which hosts, noted while nova runs its filters."""

from collections.abc import Iterable, Iterator
import copy
from typing import Any

from nova_sched_ext.scheduler.request import Request


class FilterTrace:
    """It only keeps nova's lists. They are compared if the request fails."""

    def __init__(self, request: Request) -> None:
        self._steps: list[tuple[Any, list[Any], list[Any]]] = []

    def watch(self, original: Any) -> Any:
        """A stand-in for a filter, of the same class, for one pass."""

        def filter_all(states: Iterable[Any], spec: Any) -> Any:
            before = list(states)
            after = original.filter_all(list(before), spec)
            # None is a filter's way to refuse every host.
            kept = [] if after is None else list(after)
            if len(kept) < len(before):
                self._steps.append((original, before, kept))
            return None if after is None else kept

        # Threads share the original, so the stand-in must be a copy.
        watched = copy.copy(original)
        watched.filter_all = filter_all
        return watched

    def removals(self) -> Iterator[tuple[Any, Any]]:
        """Each filter, with each HostState that it removed."""
        for each, before, after in self._steps:
            kept = {state.uuid for state in after}
            for state in before:
                if state.uuid not in kept:
                    yield each, state
