"""One host as one request sees it."""

from collections.abc import Callable, Sequence
import dataclasses
from typing import Any

from nova_sched_ext import model
from nova_sched_ext.policy import cpu
from nova_sched_ext.scheduler.candidates import Candidate


class Host:
    """Nova's HostState, and what the plugin has found out about it."""

    __slots__ = (
        'state',
        'uuid',
        'name',
        'picks',
        'instances_at_start',
        'last_candidates',
        'lost_race',
        'contested',
        'forgiven_builds',
        'would_drop',
        '_enforcing',
        '_legacy',
    )

    def __init__(self, state: Any, enforcing: bool) -> None:
        self.state = state
        self.uuid: str = state.uuid
        self.name: str = state.host
        #: How many of this request's guests were placed here.
        self.picks = 0
        self.instances_at_start: int = state.num_instances
        #: The candidates as our filters last left them.
        self.last_candidates: list[Candidate] = state.allocation_candidates
        #: Whether a parallel request took the room after our filters had
        #: passed the host.
        self.lost_race = False
        #: Whether the only obstacle is another request's claim, which that
        #: request may still give back.
        self.contested = False
        #: Failed builds that are hidden from nova's weigher for now.
        self.forgiven_builds = 0
        #: In report mode, the candidates that enforcing would have removed.
        self.would_drop: list[tuple[Candidate, model.Refusal]] = []
        self._enforcing = enforcing
        self._legacy: bool | None = None

    @property
    def cells(self) -> Sequence[Any]:
        """Nova's NUMACells, or none if the host reports no topology."""
        topology = self.state.numa_topology
        return () if topology is None else topology.cells

    @property
    def legacy(self) -> bool:
        if self._legacy is None:
            self._legacy = cpu.is_legacy(self.cells)
        return self._legacy

    @property
    def candidates(self) -> list[Candidate]:
        offered: list[Candidate] = self.state.allocation_candidates
        if not self.would_drop:
            return offered
        return [c for c in offered if self.objection_to(c) is None]

    def is_source_of(self, guest: str | None) -> bool:
        """Whether the guest is here already, as in a resize in place."""
        return guest in self.state.instances and not self.picks

    def objection_to(self, candidate: Candidate) -> model.Refusal | None:
        """In report mode, why ``enforce`` would have dropped a candidate."""
        for dropped, refusal in self.would_drop:
            if dropped is candidate:
                return refusal
        return None

    def prune(
        self, judge: Callable[['Host', Candidate], model.Refusal | None]
    ) -> model.Refusal | None:
        """Drop the candidates that ``judge`` refuses.

        :returns: the first refusal, if no candidate is left.
        """
        kept, dropped = [], []
        for candidate in self.candidates:
            refusal = judge(self, candidate)
            if refusal is None:
                kept.append(candidate)
            else:
                dropped.append((candidate, refusal))
        if not dropped:
            return None
        if self._enforcing:
            self._offer(kept)
        else:
            self.would_drop += dropped
        if kept:
            return None
        # When guests leave, Placement may offer other candidates on this host.
        return dataclasses.replace(dropped[0][1], lasting=False)

    def amend(self, change: Callable[['Host', Candidate], Candidate]) -> None:
        if self._enforcing:
            self._offer([change(self, c) for c in self.candidates])

    def _offer(self, candidates: list[Candidate]) -> None:
        self.state.allocation_candidates = self.last_candidates = candidates
