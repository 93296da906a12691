"""What the operator allows a plan to do."""

import dataclasses
import math
from typing import Literal

#: Which running guests a plan may stop, by moving them cold: none, those that
#: the goal itself must move, or also those that are merely in the way.
Stopping = Literal['none', 'required', 'any']


@dataclasses.dataclass(frozen=True)
class Limits:
    most_moves: float = math.inf
    stopping: Stopping = 'required'
    #: The UUIDs of the hosts that take no guest. A guest leaves one only if
    #: the operator asks for that host to be emptied.
    excluded_hosts: frozenset[str] = frozenset()
    #: The UUIDs of the guests that stay where they are.
    excluded_guests: frozenset[str] = frozenset()
