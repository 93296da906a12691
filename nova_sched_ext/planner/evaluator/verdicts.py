"""What the evaluator says of a host."""

import dataclasses
from typing import Any

from nova_sched_ext.model import Refusal
from nova_sched_ext.scheduler.candidates import Candidate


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

    @property
    def code(self) -> str:
        return self.refusal.code


Verdict = Fit | Stop


def request_refused(fault: object) -> Stop:
    return Stop('request', Refusal('request-refused', {'fault': str(fault)}))


def claim_refused(cause: object) -> Stop:
    return Stop('claim', Refusal('claim-refused', {'cause': str(cause)}))
