"""What a plan is for, and how two plans for it compare."""

import abc
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner import draft as drafts
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.formulation import Program
from nova_sched_ext.planner.milp import Terms


class Goal(abc.ABC):
    """A goal measures its shortfall on the State, and again for HiGHS."""

    draft: Draft
    #: The UUIDs of the hosts that may take guests.
    hosts: Sequence[str]
    #: A new guest, if the goal is to make room for some like it.
    boot: model.Guest | None = None
    #: Whether a plan that falls short is of no use.
    all_or_nothing = False

    @abc.abstractmethod
    def shortfall(self) -> float:
        """How far the State is from the goal.

        It is 0 once that is reached, and infinite if the State is unsafe.
        """

    @abc.abstractmethod
    def shortfall_in(self, program: Program) -> tuple[Terms, int]:
        """The same as terms and a constant. It may add to the program."""

    def at_fault(self) -> Iterable[str]:
        """The hosts where moves may bring it nearer, the likeliest first.

        On a cloud that is too large for one program, the search works only
        around these hosts.
        """
        return ()

    def near(self, host: str) -> Iterable[str]:
        """Those of its hosts that may help one that is at fault."""
        state, table = self.draft.state, self.draft.evaluator.table
        pool = load.pool_of(state, state.nodes[host])
        hosts = self.draft.by_load.in_pools([pool]) & table.mask(self.hosts)
        return table.listed(hosts)

    def waiting(self) -> Sequence[model.Guest]:
        """The guests of other hosts that are to move, the hardest first."""
        return ()

    def movers_on(self, host: str) -> Sequence[model.Guest]:
        state = self.draft.state
        return state.guests_on(state.nodes[host])

    def allows(self, guest: model.Guest, host: str) -> bool:
        return True


class Start(NamedTuple):
    """The point in a draft from which a plan may be replaced."""

    mark: int
    moves: int

    @classmethod
    def here(cls, draft: Draft) -> 'Start':
        return cls(draft.state.mark(), len(draft.moves))


class Cost(NamedTuple):
    """Of two plans, the one with the lower tuple is the better."""

    shortfall: float
    stops: int
    moves: int
    second_moves: int
    copied_mb: int


def cost(goal: Goal, start: Start) -> Cost:
    draft = goal.draft
    moves = draft.moves[start.moves :]
    return Cost(
        goal.shortfall(),
        sum(drafts.stops(made.before, made.action) for made in moves),
        len(moves),
        len(moves) - len({made.before.uuid for made in moves}),
        sum(draft.size_mb(made.before) for made in moves),
    )
