"""The hosts of each pool in order of their load, as a State changes."""

import bisect
from typing import NamedTuple

from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.evaluator.state import State


class Entry(NamedTuple):
    load: float
    name: str
    uuid: str


class ByLoad:
    def __init__(self, state: State) -> None:
        self._state = state
        self._seen = len(state.changed_hosts)
        #: The UUIDs of the hosts with free devices, as of the last ``of``.
        self.with_devices: set[str] = set()
        self._entries: dict[str, tuple[load.Pool, Entry]] = {}
        self._sorted: dict[load.Pool, list[Entry]] = {}
        for pool, hosts in load.pools(state).items():
            entries = sorted(self._entry(host.uuid) for host in hosts)
            self._sorted[pool] = entries
            self._entries.update((e.uuid, (pool, e)) for e in entries)
        #: The different sets of failure domains that each pool's hosts have.
        self.racks = {
            pool: list(dict.fromkeys(state.domains_of(e.name) for e in hosts))
            for pool, hosts in self._sorted.items()
        }

    def of(self, pool: load.Pool) -> list[Entry]:
        """Emptiest first. The list is changed in place by later calls."""
        changed = self._state.changed_hosts
        for uuid in set(changed[self._seen :]):
            if uuid not in self._entries:
                continue
            home, old = self._entries[uuid]
            entries, new = self._sorted[home], self._entry(uuid)
            del entries[bisect.bisect_left(entries, old)]
            bisect.insort(entries, new)
            self._entries[uuid] = home, new
        self._seen = len(changed)
        return self._sorted.get(pool, [])

    def _entry(self, uuid: str) -> Entry:
        host = self._state.nodes[uuid]
        if load.is_kept_for_devices(self._state, host):
            self.with_devices.add(uuid)
        else:
            self.with_devices.discard(uuid)
        return Entry(load.load(self._state, host), host.name, uuid)
