"""The hosts of a State as numpy arrays, to ask about all of them at once."""

from collections.abc import Callable, Hashable, Iterable
import functools
from typing import Any, TypeAlias

from nova.scheduler.filters import num_instances_filter
import numpy
from numpy.typing import NDArray

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.evaluator.offline_scheduler import OfflineScheduler
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.filters.overcommit import OvercommitFilter
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import overcommit

#: True or false for each host, in the order of ``State.hosts``.
Mask: TypeAlias = NDArray[numpy.bool_]
#: More than any host has, and small enough to be summed over all hosts.
UNLIMITED = 1 << 40
#: The name of the last column of ``free``, if a filter limits a host's guests.
GUESTS = 'guests'
_GUEST_COUNTERS = (
    num_instances_filter.NumInstancesFilter,
    num_instances_filter.AggregateNumInstancesFilter,
)


class Column:
    """A value or a row for each host. Call it for the array as it is now.

    Only the hosts that have changed since the last call are read again. The
    array is updated in place, so copy it to keep or to alter it.
    """

    def __init__(
        self, state: State, read: Callable[[model.Host], Any], kind: type
    ) -> None:
        self._state, self._read, self._kind = state, read, kind
        self._values: NDArray[Any] | None = None
        self._seen = 0

    def __call__(self) -> NDArray[Any]:
        state = self._state
        if self._values is None:
            rows = list(map(self._read, state.hosts))
            # Columns are compared whole, so each is kept in one piece.
            self._values = numpy.array(rows, self._kind, order='F')
        else:
            for uuid in set(state.changed_hosts[self._seen :]):
                row = self._read(state.nodes[uuid])
                self._values[state.positions[uuid]] = row
        self._seen = len(state.changed_hosts)
        return self._values


class HostTable:
    """The limits are those that the cloud's filters enforce."""

    def __init__(self, loaded: OfflineScheduler) -> None:
        state, filters = loaded.state, loaded.manager.enabled_filters
        self._state, self._host_states = state, loaded.host_states
        self._with_ratios = loaded.settings.enforcing and any(
            isinstance(each, OvercommitFilter) for each in filters
        )
        self._counters = [f for f in filters if type(f) in _GUEST_COUNTERS]
        self.uuids, self.position = list(state.nodes), state.positions
        #: The resource classes, in the order of the columns of ``free``.
        self.classes = sorted(
            {name for p in state.providers.values() for name in p.inventories}
        ) + [GUESTS] * bool(self._counters)
        #: What a host could still grant. A class that it gets from a sharing
        #: provider is unlimited here, since other hosts draw on that too.
        self.free = Column(state, self._free, int)
        #: The most CPUs that a guest could pin on one of its NUMA nodes.
        self.pinnable = Column(state, _pinnable, int)
        #: Whether only its sums can refuse a floating guest that it suits.
        self.is_plain = Column(state, self._is_plain, bool)
        #: ``State.versions``, cut to fit an array.
        self.versions = Column(
            state, lambda host: state.versions[host.uuid] % 2**62, int
        )
        #: Arrays that callers keep from one question to the next.
        self.kept: dict[Hashable, Any] = {}
        self._masks: dict[Hashable, Mask] = {}
        self._limits = functools.cache(self._find_limits)
        self._most_guests = functools.cache(self._find_most_guests)

    def mask(self, uuids: Iterable[str]) -> Mask:
        found = numpy.zeros(len(self.uuids), bool)
        found[[self.position[uuid] for uuid in uuids]] = True
        return found

    def listed(self, mask: Mask) -> list[str]:
        return [self.uuids[number] for number in numpy.flatnonzero(mask)]

    def where(self, key: Hashable, test: Callable[[model.Host], Any]) -> Mask:
        """The hosts that pass a test whose result no move changes.

        It is run once, and all callers that give this key share the result.
        """
        if key not in self._masks:
            passed = [bool(test(host)) for host in self._state.hosts]
            self._masks[key] = numpy.array(passed, bool)
            self._masks[key].flags.writeable = False
        return self._masks[key]

    def _find_limits(self, uuid: str) -> list[tuple[str, str, int, int]]:
        """Each inventory's provider, class, column and highest usage."""
        state, found = self._state, []
        host = state.nodes[uuid]
        ratios = state.ratios_of(host) if self._with_ratios else {}
        for provider in state.serving(uuid):
            for name, inventory in provider.inventories.items():
                most = index.capacity(inventory)
                if provider.root != uuid:
                    most = UNLIMITED
                elif provider.uuid == uuid and name in ratios:
                    usable = inventory.total - inventory.reserved
                    most = min(most, overcommit.limit(usable, ratios[name]))
                column = self.classes.index(name)
                found.append(
                    (provider.uuid, name, column, min(most, UNLIMITED))
                )
        return found

    def _free(self, host: model.Host) -> list[int]:
        row, usage = [0] * len(self.classes), self._state.usage
        for provider, name, column, most in self._limits(host.uuid):
            row[column] += max(0, most - usage[provider, name])
        if self._counters:
            present = sum(self._state.head_count(host).values())
            row[-1] = max(0, self._most_guests(host.uuid) - present)
        return row

    def _find_most_guests(self, uuid: str) -> int:
        host_state = self._host_states.of(self._state.nodes[uuid])
        return min(
            UNLIMITED,
            *(
                each._get_max_instances_per_host(host_state, None)
                for each in self._counters
            ),
        )

    def _is_plain(self, host: model.Host) -> bool:
        if host.disabled or not host.up:
            return False
        # A legacy host takes no floating guest beside a pinned one.
        return not cpu.is_legacy(host.numa_cells) or not (
            any(cell.pinned_cpus for cell in host.numa_cells)
            or any(
                guest.numa_cells or groups.is_on_its_way(guest)
                for guest in self._state.holders_of(host)
            )
        )


def _pinnable(host: model.Host) -> int:
    free = (len(cell.pcpuset - cell.pinned_cpus) for cell in host.numa_cells)
    return max(free, default=UNLIMITED)
