"""One request's NUMA needs, fitted to nova's hosts."""

import dataclasses
from typing import Any

from nova import objects
from nova.virt import hardware

from nova_sched_ext.policy import empty_host
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.scheduler.fields import field

_MEMO = '_nova_sched_ext_numa_fit'


@dataclasses.dataclass(slots=True)
class _Memo:
    """Earlier results for one host, which are stored on its HostState."""

    #: The topology that the results are for. Nova replaces this object when it
    #: places a guest on the host.
    topology: Any
    question: tuple[object, ...]
    count: numa_fit.Count
    #: The answers of nova's own fit, by the free PCI devices and the
    #: candidates that it was given.
    fitted: dict[object, list[bool]]


class Request:
    """A RequestSpec, read once for one pass over the hosts.

    Nova rewrites the spec's topology after each guest of a multi-create, so
    every pass needs a new one.
    """

    def __init__(self, spec: Any) -> None:
        flavor, image = spec.flavor.extra_specs, spec.image.properties

        def asks(name: str, value: str) -> bool:
            return value in (flavor.get(f'hw:{name}'), image.get(f'hw_{name}'))

        self.needs_threads = asks('cpu_policy', 'dedicated') and asks(
            'cpu_thread_policy', 'require'
        )
        self.topology: Any = spec.numa_topology or None
        if self.topology is None:
            return

        self._guest = guest_cells(self.topology)
        pci = spec.pci_requests
        self._pci_requests = pci.requests if pci else None
        network = field(spec, 'network_metadata')
        self._network = network and network.obj_clone()
        self._physnets = frozenset(field(network, 'physnets') or ())
        self._tunneled = bool(field(network, 'tunneled'))
        self._needs = (
            self._guest,
            self._physnets,
            self._tunneled,
            self._pci_requests or None,
        )
        self._limits: dict[tuple[float, float], Any] = {}

    @property
    def fits_anywhere(self) -> bool:
        return self.topology is None and not self.needs_threads

    def limits(self, host: Any) -> Any:
        """The NUMATopologyLimits that the compute will claim with."""
        ratios = host.cpu_allocation_ratio, host.ram_allocation_ratio
        limits = self._limits.get(ratios)
        if limits is None:
            limits = self._limits[ratios] = objects.NUMATopologyLimits(
                cpu_allocation_ratio=ratios[0], ram_allocation_ratio=ratios[1]
            )
            if self._network is not None:
                limits.network_metadata = self._network
        return limits

    def fitting_candidates(self, host: Any, *, remember: bool) -> list[Any]:
        """The host's allocation candidates with which the guest fits.

        :param remember: reuse an earlier pass's work on an unchanged host.
        """
        cpu, ram = host.cpu_allocation_ratio, host.ram_allocation_ratio
        question = (self._needs, cpu, ram)
        memo = getattr(host, _MEMO, None) if remember else None
        if (
            memo is None
            or memo.topology is not host.numa_topology
            or memo.question != question
        ):
            count = self._count(host.numa_topology, numa_fit.Ratios(cpu, ram))
            memo = _Memo(host.numa_topology, question, count, {})
            if remember:
                setattr(host, _MEMO, memo)

        # The candidates are not remembered, because other filters drop and
        # replace them.
        fits = memo.count.fits
        if fits is False:
            return []
        if fits and not (self._pci_requests and host.pci_stats):
            return list(host.allocation_candidates)
        return self._ask_nova(host, memo)

    def _count(self, topology: Any, ratios: numa_fit.Ratios) -> numa_fit.Count:
        try:
            cells = topology.cells
            return numa_fit.count(
                self._guest, cells, ratios, self._networks(cells)
            )
        except NotImplementedError:
            # An old compute left a field unset, which nova's fit may not need.
            return numa_fit.Count(None, False)

    def _networks(self, cells: Any) -> list[set[int]]:
        """For each of the guest's networks, the NUMA nodes that reach it."""
        if not (self._physnets or self._tunneled):
            return []
        reached_by: dict[str | None, set[int]] = {}
        for position, cell in enumerate(cells):
            if 'network_metadata' not in cell:
                continue
            local = cell.network_metadata
            if self._physnets:
                for physnet in self._physnets & local.physnets:
                    reached_by.setdefault(physnet, set()).add(position)
            if self._tunneled and local.tunneled:
                reached_by.setdefault(None, set()).add(position)
        return list(reached_by.values())

    def _ask_nova(self, host: Any, memo: _Memo) -> list[Any]:
        candidates = host.allocation_candidates
        pools = host.pci_stats.pools if host.pci_stats else ()
        state: tuple[object, ...] = tuple(pool['count'] for pool in pools)
        if memo.count.order_free:
            batches = [[candidate] for candidate in candidates]
        else:
            # Nova's fit rewrites the guest's NUMA nodes, and its filter passes
            # them on to the next candidate's fit. So the answers hold only for
            # this sequence of candidates and these node ids.
            batches = [candidates]
            if len(self._guest) > 1:
                state = (state, *(cell.id for cell in self.topology.cells))

        verdicts = []
        for batch in batches:
            key = (state, *map(_frozen_mappings, batch))
            if key not in memo.fitted:
                memo.fitted[key] = self._fit(host, batch)
            verdicts += memo.fitted[key]
        return [c for c, ok in zip(candidates, verdicts, strict=True) if ok]

    def _fit(self, host: Any, candidates: list[Any]) -> list[bool]:
        guest = self.topology.obj_clone()  # The fit writes to it.
        return [
            bool(
                hardware.numa_fit_instance_to_host(
                    host.numa_topology,
                    guest,
                    limits=self.limits(host),
                    pci_requests=self._pci_requests,
                    pci_stats=host.pci_stats,
                    provider_mapping=candidate['mappings'],
                )
            )
            for candidate in candidates
        ]


def may_fit_when_empty(topology: Any, host: Any) -> bool:
    """False if a guest's NUMA topology, if any, could never fit a host."""
    if not topology:
        return True
    cells = host.numa_topology.cells if host.numa_topology else ()
    ratios = numa_fit.Ratios(
        host.cpu_allocation_ratio, host.ram_allocation_ratio
    )
    try:
        emptied = list(map(_emptied, cells))
        return empty_host.may_hold(emptied, guest_cells(topology), ratios)
    except NotImplementedError:
        # An old compute or request spec left a field unset.
        return True


def _emptied(cell: Any) -> empty_host.Cell:
    pages = [
        empty_host.Pages(
            each.size_kb,
            each.total_kb,
            each.free_kb + each.used * each.size_kb,
        )
        for each in cell.mempages
    ]
    return empty_host.Cell(
        cell.cpuset, cell.pcpuset, cell.siblings, cell.memory, pages
    )


def guest_cells(topology: Any) -> tuple[numa_fit.GuestCell, ...]:
    cells: list[numa_fit.GuestCell] = []
    for cell in topology.cells:
        pins = cell.cpu_policy in ('dedicated', 'mixed')
        emulator = pins and not cells and topology.emulator_threads_isolated
        cells.append(
            numa_fit.GuestCell(
                cpu_policy=cell.cpu_policy,
                thread_policy=cell.cpu_thread_policy if pins else None,
                pinned_cpus=len(cell.pcpuset) if pins else 0,
                shared_cpus=len(cell.cpuset),
                emulator_cpus=int(emulator),
                memory_mb=cell.memory,
                page_size=field(cell, 'pagesize'),
            )
        )
    return tuple(cells)


def _frozen_mappings(candidate: Any) -> object:
    mappings = candidate['mappings'] or {}
    return tuple((group, *uuids) for group, uuids in mappings.items())
