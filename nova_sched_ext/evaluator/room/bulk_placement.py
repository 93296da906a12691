"""Many equal guests put on a host in one go."""

from collections.abc import Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator.placement_request import PlacementRequest
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.policy import overcommit
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import numa


class Batch:
    """Equal guests that all take the same allocation candidate of one host.

    ``likely`` is how many fit by arithmetic. The caller has the filters
    confirm that number. Raises resource_claim.Refused if not even one fits.
    """

    def __init__(self, question: PlacementRequest, fit: Fit) -> None:
        self._question = question
        self._state = state = question.shape.loaded.state
        self.fit = fit
        self._host = state.nodes[fit.host]
        self._claim = resource_claim.Claim((), None)
        self._asked: Sequence[numa_fit.GuestCell] = ()
        #: How many of the guests' NUMA nodes each of the host's takes.
        self._cell_room: list[int] = []
        #: The page size that nova would pick on each of them.
        self._page_sizes: list[int | None] = []
        self.likely = max(1, self._by_amounts())
        spec = question.shape.spec
        if spec.numa_topology or spec.pci_requests.requests:
            by_cells = self._by_cells()
            if not by_cells:
                self._asked, self._claim = (), question.shape.claim(fit)
            self.likely = min(self.likely, by_cells or 1)

    def place(self, count: int) -> None:
        """Add from 0 to ``likely`` of them to the State."""
        if not count:
            return
        host, state = self._host, self._state
        guest = dataclasses.replace(
            self._question.guest,
            uuid=f'{state.mark():032x}',
            host=host.name,
            node=host.node,
            vm_state='active',
            numa_cells=self._cells(count) or self._claim.numa_cells,
            allocations={
                uuid: {n: a * count for n, a in share['resources'].items()}
                for uuid, share in self.fit.candidate['allocations'].items()
            },
        )
        state.place(guest, self._claim.pci_pools, count)

    def _by_amounts(self) -> int:
        state, host = self._state, self._host
        ratios, bounds = state.ratios_of(host), []
        for uuid, name, amount in candidates.amounts(self.fit.candidate):
            free = state.free(uuid, name)
            if uuid == host.uuid and name in ratios:
                inventory = state.providers[uuid].inventories[name]
                usable = inventory.total - inventory.reserved
                limit = overcommit.limit(usable, ratios[name])
                free = min(free, limit - state.usage[uuid, name])
            bounds.append(free // amount)
        return min(bounds)

    def _by_cells(self) -> int | None:
        """How many the NUMA nodes take. None if only nova's fit can tell."""
        spec, host_state = self._question.shape.spec, self.fit.host_state
        # If no NUMA filter has set limits on the host state, the compute
        # applies no ratios to NUMA nodes, so this arithmetic does not hold.
        if spec.pci_requests.requests or 'numa_topology' not in (
            host_state.limits
        ):
            return None
        self._asked = asked = numa.guest_cells(spec.numa_topology)
        cells = host_state.numa_topology.cells
        if len(set(asked)) > 1 or len(asked) not in (1, len(cells)):
            return None
        host = self._host
        ratios = numa_fit.Ratios(
            host.cpu_allocation_ratio, host.ram_allocation_ratio
        )
        for cell in cells:
            room = numa_fit.cell_room(asked[0], cell, ratios)
            if room is None:
                return None
            self._cell_room.append(room)
            self._page_sizes.append(
                numa_fit.page_size(asked[0], cell.mempages)
            )
        # For "large" or "any" pages, nova gives every NUMA node of a guest the
        # size that it picked on the first.
        if len(set(self._page_sizes) - {None}) > 1:
            return None
        return (sum if len(asked) == 1 else min)(self._cell_room)

    def _cells(self, count: int) -> tuple[model.GuestCell, ...]:
        """For each NUMA node, one record of what all the guests take there."""
        if not self._asked:
            return ()
        asked, parts, left = self._asked[0], [], count
        for cell, room, page_size in zip(
            self._host.numa_cells,
            self._cell_room,
            self._page_sizes,
            strict=True,
        ):
            here = min(room, left)
            if len(self._asked) == 1:
                left -= here
            if here:
                pins = here * (asked.pinned_cpus + asked.emulator_cpus)
                parts.append(
                    model.GuestCell(
                        cell.id,
                        here * asked.memory_mb,
                        frozenset(range(here * asked.shared_cpus)),
                        dict(enumerate(_free_cpus(cell)[:pins])),
                        pagesize_kb=page_size,
                    )
                )
        return tuple(parts)


def _free_cpus(cell: model.HostCell) -> list[int]:
    """A NUMA node's free dedicated CPUs, those of wholly free cores first."""
    free = cell.pcpuset - cell.pinned_cpus
    cores = sorted((core & free for core in cell.siblings), key=len)
    return [cpu for core in reversed(cores) for cpu in core]
