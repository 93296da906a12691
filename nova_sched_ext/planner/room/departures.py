"""How many guests must leave, at the least, before some new ones fit."""

from collections.abc import Mapping
import itertools

import os_resource_classes as orc

from nova_sched_ext.planner.state import State

# Of other classes, a guest may find more on another provider.
_CLASSES = orc.MEMORY_MB, orc.VCPU, orc.PCPU


class Bound:
    """Goes by sums alone, so the true number may be higher.

    :param needs: what one new guest takes, by the UUID of each possible host.
    """

    def __init__(
        self, state: State, needs: Mapping[str, Mapping[str, int]], count: int
    ) -> None:
        self._state = state
        self._needs = needs
        self._count = count
        self._by_version: dict[int, int] = {}
        self._by_host: dict[tuple[str, int], list[int]] = {}

    def least(self) -> int:
        version = self._state.version
        if version not in self._by_version:
            # For each number of departures, the most room that they give.
            most = [0]
            for uuid in self._needs:
                rooms = self._rooms(uuid)
                both = [0] * (len(most) + len(rooms) - 1)
                for (i, there), (j, here) in itertools.product(
                    enumerate(most), enumerate(rooms)
                ):
                    both[i + j] = max(both[i + j], there + here)
                most = both
            self._by_version[version] = sum(n < self._count for n in most)
        return self._by_version[version]

    def _rooms(self, uuid: str) -> list[int]:
        """The most new guests on a host after 0, 1, 2... have left it."""
        state = self._state
        key = uuid, state.versions[uuid]
        if key not in self._by_host:
            held = [
                guest.allocations.get(uuid, {})
                for guest in state.guests_on(state.nodes[uuid])
            ]
            rooms = [self._count] * (len(held) + 1)
            for name in _CLASSES:
                if need := self._needs[uuid].get(name):
                    freed = itertools.accumulate(
                        sorted((h.get(name, 0) for h in held), reverse=True),
                        initial=state.free(uuid, name),
                    )
                    rooms = [
                        min(room, max(0, free) // need)
                        for room, free in zip(rooms, freed, strict=True)
                    ]
            self._by_host[key] = rooms
        return self._by_host[key]
