"""``keep_room``: whether a guest would take a larger guest's last room.

An even spread leaves every host with a little room and none with enough for a
large guest. So each host gets a *loss*: the sum of the weights of the larger
sizes that fit it now and would not fit beside this guest. The host with the
least loss is preferred. These are estimates, and no refusal rests on them.
"""

import collections
from collections.abc import Iterable, Mapping, Sequence
import enum
import math
import operator
from typing import Any, NamedTuple

import nova.conf
import os_resource_classes as orc

from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.scheduler import sizes
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.sizes import Size
from nova_sched_ext.scheduler.weighing.devices import Devices

#: How many larger sizes one request looks at, which bounds its work.
MOST_SIZES = 8
# Room for a size is kept on this many hosts for each running guest of that
# size, so a rare flavor costs the cloud little evenness.
_HOSTS_PER_GUEST = 2
# Keeping more than half of a host free unbalances a cloud far more.
_HOSTS_PER_GUEST_OVER_HALF = 0.5

_NO_INVENTORY = 0, 0
_UNLIMITED = 0, math.inf


class Amounts(NamedTuple):
    vcpus: float
    pcpus: float
    memory_mb: float
    disk_gb: float


class NodeRoom(NamedTuple):
    """What is free in one of a host's NUMA nodes."""

    pcpus: float
    memory_mb: float
    huge_mb: float = 0


class Room(NamedTuple):
    free: Amounts
    capacity: Amounts
    #: The most vCPUs of one guest. The allocation ratio does not raise it.
    widest: float
    nodes: Sequence[NodeRoom] = ()
    has_free_device: bool = False


class Effect(enum.IntEnum):
    """What becomes of a host's room for one size if the guest goes there."""

    #: Not even the empty host would hold that size.
    TOO_SMALL = enum.auto()
    FULL_ALREADY = enum.auto()
    KEPT = enum.auto()
    #: It has room for two such guests now, and would have room for one.
    HALVED = enum.auto()
    LOST = enum.auto()
    #: It is lost, and the size takes more than half of this host.
    LOST_OVER_HALF = enum.auto()


#: The effect on each of ``LargerGuests.sizes``.
Effects = tuple[Effect, ...]
_NO_ROOM = Effect.TOO_SMALL, Effect.FULL_ALREADY


class LargerGuests:
    """The sizes that one guest should leave room for.

    :param running: how many guests of each size the cloud runs.
    :param packs_nodes: whether computes fill a host's fullest NUMA node first.
    """

    def __init__(
        self, guest: Size, running: Mapping[Size, int], packs_nodes: bool
    ) -> None:
        self._guest = guest
        self._running = running
        self._packs_nodes = packs_nodes
        cpus = sum((s.vcpus + s.pcpus) * n for s, n in running.items()) or 1
        memory = sum(s.memory_mb * n for s, n in running.items()) or 1
        # A size weighs as much as its guests' share of what the cloud runs.
        self._weights = {
            size: count
            * max((size.vcpus + size.pcpus) / cpus, size.memory_mb / memory)
            for size, count in running.items()
            if count and _is_larger(size, guest)
        }
        self.sizes = sorted(
            self._weights, key=lambda s: (self._weights[s], s), reverse=True
        )[:MOST_SIZES]
        #: The effects on a host that has ``plenty`` free.
        self.all_kept = (Effect.KEPT,) * len(self.sizes)
        #: Enough for the guest and two of any size. Most hosts have that, and
        #: need no look at each size.
        self.plenty = Amounts(
            *(
                2 * max((getattr(s, name) for s in self.sizes), default=0)
                + getattr(guest, name)
                for name in Amounts._fields
            )
        )
        parts = [_per_node(size) for size in self.sizes if size.numa_nodes]
        own = _per_node(guest) if guest.numa_nodes else (0, 0, 0)
        #: Enough in one NUMA node for the guest's part and that of any size.
        self.plenty_in_a_node = NodeRoom(
            *(
                max((part[n] for part in parts), default=0) + own[n]
                for n in range(len(own))
            )
        )

    def effects(self, room: Room) -> Effects:
        guest, free = self._guest, room.free
        left = Amounts(
            free.vcpus - guest.vcpus,
            free.pcpus - guest.pcpus,
            free.memory_mb - guest.memory_mb,
            free.disk_gb - guest.disk_gb,
        )
        nodes_left = _nodes_after(room.nodes, guest, self._packs_nodes)
        return tuple(
            [_effect(size, room, left, nodes_left) for size in self.sizes]
        )

    def lost(self, of_hosts: Iterable[Effects]) -> dict[Effects, list[Size]]:
        """For each distinct ``Effects``, the sizes whose loss matters.

        A loss does not matter while enough of these hosts have such room.
        """
        hosts = collections.Counter(of_hosts)
        lost: dict[Effects, list[Size]] = {effects: [] for effects in hosts}
        for position, size in enumerate(self.sizes):
            counts = collections.Counter[Effect]()
            for effects, count in hosts.items():
                counts[effects[position]] += count
            with_room = sum(n for f, n in counts.items() if f not in _NO_ROOM)
            matter = set()
            if with_room <= _HOSTS_PER_GUEST * self._running[size]:
                matter.add(Effect.LOST)
                # Some hosts suit this guest but are too small for that size.
                # So those that can hold the size keep room for two of it.
                if counts[Effect.TOO_SMALL]:
                    matter.add(Effect.HALVED)
            if with_room <= _HOSTS_PER_GUEST_OVER_HALF * self._running[size]:
                matter.add(Effect.LOST_OVER_HALF)
            for effects, found in lost.items():
                if effects[position] in matter:
                    found.append(size)
        return lost

    def loss(self, lost: Iterable[Size]) -> float:
        return sum(self._weights[size] for size in lost)

    def possible_on(self, of_hosts: Iterable[Effects]) -> set[Size]:
        """The sizes that one of these hosts would hold if it were empty."""
        return {
            size
            for effects in of_hosts
            for size, effect in zip(self.sizes, effects, strict=True)
            if effect is not Effect.TOO_SMALL
        }


class Estimator:
    """Reads a host's room from nova's objects, for ``LargerGuests``."""

    def __init__(self, request: Request) -> None:
        spec = request.spec
        self._guest = sizes.of_guest(spec.flavor, field(spec, 'numa_topology'))
        # Computes read this option. Most clouds give the scheduler the same.
        options = nova.conf.CONF.compute
        self._packs_nodes = options.packing_host_numa_cells_allocation_strategy
        self.larger = LargerGuests(
            self._guest, request.facts.guests_by_size(), self._packs_nodes
        )
        kept = self.larger.sizes
        self._most_nodes = max((size.numa_nodes for size in kept), default=0)
        self._widest = max((size.vcpus for size in kept), default=0)
        self._reads_pages = any(s.huge_pages for s in (self._guest, *kept))
        self._reads_devices = any(size.devices for size in kept)
        self._devices = request.once(Devices)
        self._effects_by_room: dict[Room, Effects] = {}

    def effects(
        self,
        host: Host,
        pools: Mapping[str, tuple[int, int]],
        takes_disk: bool,
    ) -> Effects:
        """What the guest would do to the host's room for each larger size.

        :param pools: the host's used amount and capacity, by class.
        :param takes_disk: whether the guest would use the host's own disk.
        """
        if not self.larger.sizes:
            return ()
        floating = pools.get(orc.VCPU, _NO_INVENTORY)
        pinned = pools.get(orc.PCPU, _NO_INVENTORY)
        if self._guest.pcpus and host.legacy:
            # A legacy host counts its pinned guests as VCPU.
            pinned = floating[0], cpu.pinnable_cpus(host.cells)
            floating = _NO_INVENTORY
        memory = pools.get(orc.MEMORY_MB, _UNLIMITED)
        disk = pools[orc.DISK_GB] if takes_disk else _UNLIMITED
        vcpus, pcpus, memory_mb, disk_gb = self.larger.plenty
        if (
            memory[1] - memory[0] >= memory_mb
            and floating[1] - floating[0] >= vcpus
            and pinned[1] - pinned[0] >= pcpus
            and disk[1] - disk[0] >= disk_gb
            and host.state.vcpus_total >= self._widest
            and not self._reads_devices
            and self._nodes_have_plenty(host)
        ):
            return self.larger.all_kept
        amounts = floating, pinned, memory, disk
        room = Room(
            Amounts(*[total - used for used, total in amounts]),
            Amounts(*[total for _, total in amounts]),
            host.state.vcpus_total,
            tuple(map(self._free, host.cells)) if self._most_nodes else (),
            self._reads_devices and self._devices.has_free(host),
        )
        if room not in self._effects_by_room:
            self._effects_by_room[room] = self.larger.effects(room)
        return self._effects_by_room[room]

    def _nodes_have_plenty(self, host: Host) -> bool:
        """Whether the NUMA nodes have room for the guest and a larger one."""
        # NUMA nodes are slow to read, so skip them if the guest uses none.
        missing = self._most_nodes if self._guest.numa_nodes else 0
        plenty = self.larger.plenty_in_a_node
        for node in host.cells if missing else ():
            missing -= all(map(operator.ge, self._free(node), plenty))
            if not missing:
                break
        return not missing

    def unused_share(self, host: Host, shares: Iterable[float]) -> float:
        """How much the guest would leave unused, over all resources.

        For a guest that is bound to NUMA nodes, only those nodes count.

        :param shares: how full each of the host's resources would be.
        """
        if self._guest.numa_nodes and host.cells:
            before = list(map(self._free, host.cells))
            after = _nodes_after(before, self._guest, self._packs_nodes)
            if unused := _unused(host.cells, before, after):
                return math.hypot(*unused)
        return math.hypot(*[max(0.0, 1 - share) for share in shares])

    def _free(self, node: Any) -> NodeRoom:
        pages = node.mempages if self._reads_pages else ()
        huge_kb = sum(p.free_kb for p in pages if numa_fit.is_huge(p.size_kb))
        return NodeRoom(
            len(node.free_pcpus), node.avail_memory, huge_kb / 1024
        )


def _unused(
    nodes: Sequence[Any],
    before: Sequence[NodeRoom],
    after: Sequence[NodeRoom],
) -> list[float]:
    """The shares of CPUs and memory left in the guest's NUMA nodes."""
    shares = []
    for node, old, new in zip(nodes, before, after, strict=True):
        if new.pcpus != old.pcpus:
            shares.append(new.pcpus / len(node.pcpuset))
        if new.memory_mb != old.memory_mb:
            shares.append(new.memory_mb / node.memory)
    return shares


def _nodes_after(
    nodes: Sequence[NodeRoom], guest: Size, packs_nodes: bool
) -> Sequence[NodeRoom]:
    """The NUMA nodes after the compute has placed the guest in them.

    Like nova, it goes by free CPUs and then by free memory.
    """
    if not (guest.numa_nodes and nodes):
        return nodes
    pcpus, memory_mb, huge_mb = _per_node(guest)
    left, missing = list(nodes), guest.numa_nodes
    order = sorted(
        range(len(nodes)), key=nodes.__getitem__, reverse=not packs_nodes
    )
    for position in order:
        node = nodes[position]
        if missing and _node_holds(node, pcpus, memory_mb, huge_mb):
            missing -= 1
            left[position] = NodeRoom(
                node.pcpus - pcpus,
                node.memory_mb - memory_mb,
                node.huge_mb - huge_mb,
            )
    return left


def _is_larger(size: Size, guest: Size) -> bool:
    """Whether it needs more of any resource than the guest does."""
    return (
        size.vcpus > guest.vcpus
        or size.pcpus > guest.pcpus
        or size.memory_mb > guest.memory_mb
        or size.disk_gb > guest.disk_gb
    )


def _effect(
    size: Size, room: Room, left: Amounts, nodes_left: Sequence[NodeRoom]
) -> Effect:
    capacity = room.capacity
    if size.vcpus > room.widest or not _holds(capacity, size):
        return Effect.TOO_SMALL
    if size.devices and not room.has_free_device:
        return Effect.FULL_ALREADY
    if _holds(left, size) and _nodes_hold(nodes_left, size):
        halved = not _holds(left, size, 2) and _holds(room.free, size, 2)
        return Effect.HALVED if halved else Effect.KEPT
    if not (_holds(room.free, size) and _nodes_hold(room.nodes, size)):
        return Effect.FULL_ALREADY
    return Effect.LOST if _holds(capacity, size, 2) else Effect.LOST_OVER_HALF


def _holds(amounts: Amounts, size: Size, guests: int = 1) -> bool:
    vcpus, pcpus, memory_mb, disk_gb = amounts
    return (
        guests * size.memory_mb <= memory_mb
        and guests * size.vcpus <= vcpus
        and guests * size.pcpus <= pcpus
        and guests * size.disk_gb <= disk_gb
    )


def _nodes_hold(nodes: Sequence[NodeRoom], size: Size) -> bool:
    if not size.numa_nodes:
        return True
    part = _per_node(size)
    return sum([_node_holds(node, *part) for node in nodes]) >= size.numa_nodes


def _per_node(size: Size) -> tuple[float, float, float]:
    memory_mb = size.memory_mb / size.numa_nodes
    pcpus = size.pcpus // size.numa_nodes
    return pcpus, memory_mb, memory_mb * size.huge_pages


def _node_holds(
    node: NodeRoom, pcpus: float, memory_mb: float, huge_mb: float
) -> bool:
    return (
        pcpus <= node.pcpus
        and memory_mb <= node.memory_mb
        and huge_mb <= node.huge_mb
    )
