"""Whether a guest fits a host's NUMA nodes, decided by counting.

A "node" here is a NUMA node. The names say "cell", as nova's objects do.

Nova tries every ordering of the host's nodes. As it goes it rewrites the
guest's nodes (their ids and page size) and caches results by those ids, so
its answer can depend on the order of its walk. Two bounds hold for any order:

* a *sure* host node fits every guest node, whatever nova rewrote;
* a *possible* host node fits some guest node in some such state.

Enough sure nodes mean yes, and too few possible ones mean no. Between the
bounds only nova's own walk gives nova's answer.
"""

from collections.abc import Sequence, Set
from typing import NamedTuple, Protocol

from nova_sched_ext.policy import cpu

# How nova encodes hw:mem_page_size = small, large and any.
SMALL_PAGES = -1
LARGE_PAGES = -2
ANY_PAGES = -3
# Kernels have base pages of 4 to 64 KiB.
_LARGEST_SMALL_KB = 64


class Pages(Protocol):
    """A host node's memory pages of one size."""

    @property
    def size_kb(self) -> int: ...
    @property
    def free_kb(self) -> int: ...
    @property
    def total_kb(self) -> int: ...


class HostCell(cpu.Cell, Protocol):
    """A host's NUMA node with its usage. Memory is in MiB."""

    @property
    def pinned_cpus(self) -> Set[int]: ...
    @property
    def cpu_usage(self) -> int: ...
    @property
    def memory(self) -> int: ...
    @property
    def memory_usage(self) -> int: ...
    @property
    def mempages(self) -> Sequence[Pages]: ...


class GuestCell(NamedTuple):
    """What one node of a guest asks of a host node."""

    #: ``dedicated``, ``mixed``, ``shared`` or None.
    cpu_policy: str | None
    thread_policy: str | None
    pinned_cpus: int
    shared_cpus: int
    #: CPUs for an isolated emulator thread, which the first node carries.
    emulator_cpus: int
    memory_mb: int
    #: In KiB, or one of the ``*_PAGES`` values, or None.
    page_size: int | None


class Ratios(NamedTuple):
    cpu: float
    ram: float


class Count(NamedTuple):
    """What counting tells of whether a guest fits a host."""

    #: None if only nova's own walk can tell.
    fits: bool | None
    #: Whether each host node fits or not regardless of what nova tried first.
    order_free: bool


class _NoSiblings(Exception):
    """A node has CPUs to pin but lists no cores. Nova raises on it."""


def count(
    guest: Sequence[GuestCell],
    host: Sequence[HostCell],
    ratios: Ratios,
    networks: Sequence[Set[int]] = (),
) -> Count:
    """Judge CPUs, memory and network affinity, but not PCI devices.

    :param networks: for each of the guest's networks that the host ties to
        nodes, the positions of those nodes. The guest must use one of each.
    """
    wanted = len(guest)
    if len(host) < wanted:
        return Count(False, True)

    try:
        first = guest[0]
        if guest.count(first) == wanted and not (networks or _is_open(first)):
            return Count(_has_room(first, wanted, host, ratios), True)
        return _bounds(guest, host, ratios, networks)
    except _NoSiblings:
        return Count(None, False)


def _has_room(
    asked: GuestCell, wanted: int, host: Sequence[HostCell], ratios: Ratios
) -> bool:
    """A short cut for the usual guest: equal nodes and a fixed page size."""
    for cell in host:
        wanted -= _cell_fits(asked, cell, ratios)
        if not wanted:
            return True
    return False


def _bounds(
    guest: Sequence[GuestCell],
    host: Sequence[HostCell],
    ratios: Ratios,
    networks: Sequence[Set[int]],
) -> Count:
    sure = set(range(len(host)))
    possible: set[int] = set()
    for asked in dict.fromkeys(guest):
        for state in _states(asked, host):
            fitting = {
                position
                for position, cell in enumerate(host)
                if _cell_fits(state, cell, ratios)
            }
            sure &= fitting
            possible |= fitting
        if not possible:
            # Every ordering stops at the guest's first node.
            return Count(False, True)

    wanted = len(guest)
    order_free = sure == possible
    if len(sure) >= wanted and _reach(networks, sure, wanted):
        return Count(True, order_free)
    if len(possible) < wanted or not _reach(networks, possible, wanted):
        return Count(False, order_free)
    return Count(None, False)


def _reach(networks: Sequence[Set[int]], cells: Set[int], most: int) -> bool:
    """Whether ``most`` of these nodes, or fewer, can reach every network."""
    if not networks:
        return True
    return most > 0 and any(
        _reach([n for n in networks if cell not in n], cells, most - 1)
        for cell in networks[0] & cells
    )


def _is_open(asked: GuestCell) -> bool:
    """Whether the page size is left for the host to settle."""
    return asked.page_size in (SMALL_PAGES, LARGE_PAGES, ANY_PAGES)


def _states(asked: GuestCell, host: Sequence[HostCell]) -> list[GuestCell]:
    """A guest node as it is, and as nova may rewrite it on this host.

    The first host node with suitable pages fixes the size of "small",
    "large" or "any", even if the guest then does not fit that node.
    """
    if not _is_open(asked):
        return [asked]
    sizes = {page_size(asked, cell.mempages) for cell in host}
    return [asked, *(asked._replace(page_size=s) for s in sizes if s)]


def is_huge(size_kb: int | None) -> bool:
    return (size_kb or 0) > _LARGEST_SMALL_KB


def page_size(asked: GuestCell, pages: Sequence[Pages]) -> int | None:
    """The largest allowed page size with room for the guest node."""
    allowed = sorted(pages, key=_size, reverse=True)
    if asked.page_size == SMALL_PAGES:
        allowed = allowed[-1:]
    elif asked.page_size == LARGE_PAGES:
        allowed = allowed[:-1]
    elif asked.page_size != ANY_PAGES:
        allowed = [p for p in allowed if p.size_kb == asked.page_size]
    for candidate in allowed:
        if _pages_hold(asked, candidate.size_kb, candidate.free_kb):
            return candidate.size_kb
    return None


def _size(pages: Pages) -> int:
    return pages.size_kb


def _pages_hold(asked: GuestCell, size_kb: int, room_kb: int) -> bool:
    memory_kb = asked.memory_mb * 1024
    return memory_kb <= room_kb and memory_kb % size_kb == 0


def _cell_fits(asked: GuestCell, cell: HostCell, ratios: Ratios) -> bool:
    pins = asked.cpu_policy in ('dedicated', 'mixed')
    floats = asked.cpu_policy != 'dedicated'
    if not _memory_fits(asked, cell, pins):
        return False
    if floats and asked.shared_cpus > len(cell.cpuset):
        return False
    if pins and not _pins_fit(asked, cell):
        return False
    return not floats or (
        cell.cpu_usage + asked.shared_cpus <= len(cell.cpuset) * ratios.cpu
        and cell.memory_usage + asked.memory_mb <= cell.memory * ratios.ram
    )


def _memory_fits(asked: GuestCell, cell: HostCell, pins: bool) -> bool:
    pages = cell.mempages
    if asked.page_size:
        return page_size(asked, pages) is not None
    # A floating guest may overcommit memory, though not against itself.
    if pages:
        small = min(pages, key=_size)
        room_kb = small.free_kb if pins else small.total_kb
        return _pages_hold(asked, small.size_kb, room_kb)
    return asked.memory_mb <= cell.memory - (cell.memory_usage if pins else 0)


def _pins_fit(asked: GuestCell, cell: HostCell) -> bool:
    vcpus = asked.pinned_cpus
    needed = vcpus + asked.emulator_cpus
    free = cell.pcpuset - cell.pinned_cpus
    if needed > len(free):
        return False
    cores = cell.siblings
    if not cores:
        raise _NoSiblings
    # Nova finds the emulator thread a CPU only beside pinned vCPUs.
    if not vcpus and (asked.emulator_cpus or not asked.shared_cpus):
        return False

    if asked.thread_policy not in ('isolate', 'require'):
        # Nova pins only CPUs that belong to a listed core.
        for core in reversed(cores):  # Nova fills them from the front.
            needed -= len(free & core)
            if needed <= 0:
                return True
        return False

    free_threads = [len(free & core) for core in cores]
    if asked.thread_policy == 'isolate':
        threads = cpu.threads_per_core([cell]) or 1
        if threads > 1 and cell.pcpuset != cell.cpuset:
            return False
        # vCPUs take whole cores; the emulator thread, any other free thread.
        return 0 < vcpus <= free_threads.count(threads) and needed <= len(
            free_threads
        ) - free_threads.count(0)
    # With 'require', the guest takes equally many threads of each core.
    return needed <= sum(free_threads) and any(
        vcpus <= threads * sum(n >= threads for n in free_threads)
        for threads in range(2, max(free_threads) + 1)
    )


def cell_room(asked: GuestCell, cell: HostCell, ratios: Ratios) -> int | None:
    """How many such guest nodes fit a host node, one after another.

    None if that depends on which CPUs or pages nova picks for each.
    """
    if _is_open(asked):
        sizes = {p.size_kb for p in cell.mempages if p.total_kb}
        if len(sizes) > {LARGE_PAGES: 2, ANY_PAGES: 1}.get(
            asked.page_size or 0, len(sizes)
        ):
            return None
        size = page_size(asked, cell.mempages)
        if size is None:
            return 0
        asked = asked._replace(page_size=size)
    if cell.pcpuset and not cell.siblings:
        return None
    if not _cell_fits(asked, cell, ratios):
        return 0
    pins = asked.cpu_policy in ('dedicated', 'mixed')
    bounds = []
    if pins:
        usable = _pinnable_in_bulk(asked, cell)
        if usable is None:
            return None
        bounds.append(usable // (asked.pinned_cpus + asked.emulator_cpus))
    if pins or asked.page_size:
        bounds.append(_free_mb(asked, cell) // asked.memory_mb)
    if asked.cpu_policy != 'dedicated':
        free_mb = cell.memory * ratios.ram - cell.memory_usage
        bounds.append(int(free_mb // asked.memory_mb))
        if asked.shared_cpus:
            free_cpus = len(cell.cpuset) * ratios.cpu - cell.cpu_usage
            bounds.append(int(free_cpus // asked.shared_cpus))
    return min(bounds)


def _pinnable_in_bulk(asked: GuestCell, cell: HostCell) -> int | None:
    """The free CPUs that can all be used up by such guest nodes."""
    if not asked.pinned_cpus:
        return None
    free = cell.pcpuset - cell.pinned_cpus
    free_threads = [len(free & core) for core in cell.siblings]
    threads = cpu.threads_per_core([cell])
    if asked.thread_policy == 'require':
        whole_cores = not (asked.pinned_cpus % 2 or asked.emulator_cpus)
        in_pairs = threads == 2 and whole_cores
        return 2 * free_threads.count(2) if in_pairs else None
    if asked.thread_policy == 'isolate' and threads > 1:
        return None
    return sum(free_threads)


def _free_mb(asked: GuestCell, cell: HostCell) -> int:
    if not cell.mempages:
        return cell.memory - cell.memory_usage
    size = asked.page_size or min(map(_size, cell.mempages))
    return sum(p.free_kb for p in cell.mempages if p.size_kb == size) // 1024
