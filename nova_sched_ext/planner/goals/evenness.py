"""When hosts are evenly loaded, said to the evaluator and to the solver."""

from collections.abc import Sequence
import math
from typing import cast

import numpy

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import ideal_load
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.planner import capacity_constraints
from nova_sched_ext.planner.by_load import Numbers
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover.failover_reserve import SpareRoom
from nova_sched_ext.planner.formulation import Program
from nova_sched_ext.planner.goal import Goal
from nova_sched_ext.planner.milp import Terms
from nova_sched_ext.policy import load as policy

#: Keeps rounding from counting as a gap or a gain.
HAIR = 1e-9


def spares_devices(
    draft: Draft, guest: model.Guest, loads_after: Numbers | float
) -> Mask:
    """As in the scheduler, free devices keep most other guests off a host."""
    source, kept = draft.host_of(guest), draft.by_load.kept()
    if kept[draft.state.positions[source.uuid]] or guests.has_devices(guest):
        return numpy.ones_like(kept)
    here = load.load(draft.state, source) / 100
    # With one share the key needs no comparison, so it takes an array too.
    _, there = policy.key([cast(float, loads_after / 100)], scarce=1)
    spared: Mask = ~kept | (there < here)
    return spared


class Even(Goal):
    """All loads are under a ceiling, and ``within`` points of each other."""

    def __init__(
        self,
        draft: Draft,
        hosts: Sequence[str],
        ceiling: float,
        within: float = math.inf,
        spare: SpareRoom | None = None,
    ) -> None:
        self.draft, self._state, self.hosts = draft, draft.state, hosts
        self._ceiling, self._within, self._spare = ceiling, within, spare

    def shortfall(self) -> float:
        state = self._state
        loads = [load.load(state, state.nodes[uuid]) for uuid in self.hosts]
        return max(loads) > min(self._ceiling, min(loads) + self._within) or (
            bool(self._spare and not self._spare.holds())
        )

    def shortfall_in(self, program: Program) -> tuple[Terms, int]:
        top = program.variable(self._ceiling, whole=False)
        for uuid in self.hosts:
            host, reaching = self._state.nodes[uuid], Terms()
            for name, step in ideal_load.steps(self._state, host).items():
                row, share = (
                    capacity_constraints.Row(uuid, name),
                    step * self._state.usage[uuid, name],
                )
                amounts = program.change_in(row)
                terms = [
                    *((n, step * amount) for n, amount in amounts),
                    (top, -1),
                ]
                program.at_most(terms, -share)
                # One resource of each host must be near the fullest of all.
                if self._within < self._ceiling:
                    reaching.append((program.variable(1), 1))
                    slack = self._ceiling - self._within
                    terms = [*terms, (reaching[-1][0], -slack)]
                    program.at_least(terms, -share - self._ceiling)
            if reaching:
                program.at_least(reaching, 1)
        return [], 0

    def allows(self, guest: model.Guest, host: str) -> bool:
        layout = self.draft.layout(guest)
        name = self._state.nodes[host].name
        spared = spares_devices(self.draft, guest, self._ceiling)
        return bool(spared[self._state.positions[host]]) and (
            not layout or layout.is_no_worse(name)
        )
