"""What the evaluator says of a host."""

import dataclasses
from typing import Any

from nova_sched_ext.model import Depends
from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler.candidates import Candidate

#: The parts of a request in which the guests of one Shape are the same.
SHAPE = Depends.FLAVOR | Depends.IMAGE | Depends.PROJECT | Depends.HINTS


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Fit:
    """The scheduler would accept the host."""

    #: The compute node's UUID.
    host: str
    #: What it would claim.
    candidate: Candidate
    #: Nova's HostState, as the filters left it.
    host_state: Any


@dataclasses.dataclass(frozen=True, slots=True)
class Stop:
    """The first thing that keeps the guest off the host."""

    #: ``request``, ``placement``, a filter's name or ``claim``
    stage: str
    refusal: Refusal
    #: The parts of the request that led to it.
    depends_on: Depends = Depends.ANYTHING

    @property
    def code(self) -> str:
        return self.refusal.code

    @property
    def lasting(self) -> bool:
        """Whether it would stand even after every other guest had left."""
        return self.refusal.lasting


Verdict = Fit | Stop


def request_refused(fault: object) -> Stop:
    facts = {'fault': str(fault)}
    return Stop('request', Refusal('request-refused', facts, lasting=True))


def claim_refused(cause: object) -> Stop:
    return Stop(
        'claim', Refusal('claim-refused', {'cause': str(cause)}), SHAPE
    )
