"""The values that the rules judge, and their verdict."""

from collections.abc import Collection, Mapping
import dataclasses
import enum
from typing import NamedTuple

#: The statuses of a migration that is no longer in progress.
ENDED_MOVES = (
    'cancelled',
    'completed',
    'confirmed',
    'done',
    'error',
    'failed',
    'reverted',
)


@dataclasses.dataclass(frozen=True)
class Refusal:
    """A rule's "no": a code from ``reasons`` and the facts behind it.

    A rule that has no objection returns None.
    """

    code: str
    facts: Mapping[str, object] = dataclasses.field(default_factory=dict)
    #: True if it would stand even after every other guest had left. The
    #: planner then does not move guests away to make room on that host.
    lasting: bool = dataclasses.field(default=False, compare=False)

    def __str__(self) -> str:
        facts = ', '.join(f'{k}={v}' for k, v in self.facts.items())
        return f'{self.code} ({facts})' if facts else self.code


class Depends(enum.Flag):
    """The parts of a request that a verdict depends on.

    Every verdict may also depend on the host and on the guests that it holds.
    """

    NOTHING = 0
    #: The flavor, and the devices and ports that the guest asks for.
    FLAVOR = enum.auto()
    IMAGE = enum.auto()
    #: The project and the user.
    PROJECT = enum.auto()
    #: The zone and the scheduler hints, except for ``group``.
    HINTS = enum.auto()
    #: The server group, and where its members are.
    GROUP = enum.auto()
    #: Anything else about this one guest, such as its UUID or its last host.
    GUEST = enum.auto()
    ANYTHING = FLAVOR | IMAGE | PROJECT | HINTS | GROUP | GUEST


@dataclasses.dataclass(frozen=True)
class CPUDemand:
    """What a guest asks of a host's CPUs."""

    pinned_vcpus: int = 0
    #: ``isolate``, ``require``, ``prefer`` or None.
    thread_policy: str | None = None
    emulator_isolated: bool = False

    @property
    def pinned(self) -> bool:
        return self.pinned_vcpus > 0


class Owner(enum.Enum):
    """The service that manages a device. The values are the traits."""

    NOVA = 'OWNER_NOVA'
    CYBORG = 'OWNER_CYBORG'


@dataclasses.dataclass(frozen=True)
class ProviderFacts:
    """What the ownership rule needs to know of a resource provider."""

    is_root: bool
    traits: Collection[str]
    resource_classes: Collection[str]


class FailureDomain(NamedTuple):
    """A rack. One name in two zones is two racks; None is the default zone."""

    zone: str | None
    name: str

    def __str__(self) -> str:
        return f'{self.zone}/{self.name}' if self.zone else self.name
