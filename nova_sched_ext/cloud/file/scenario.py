"""A cloud file with its short forms written out and its names resolved."""

import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import location

#: The extra spec that asks for Cyborg's devices.
DEVICE_PROFILE = 'accel:device_profile'


@dataclasses.dataclass(frozen=True)
class Boot:
    """New guests, which have no host yet."""

    place: location.Place
    guests: tuple[model.Guest, ...]
    mode: document.Mode


@dataclasses.dataclass(frozen=True)
class Change:
    """A move or a deletion of some guests, or of all on some hosts."""

    place: location.Place
    action: document.Action
    guest_uuids: tuple[str, ...] = ()
    host_names: tuple[str, ...] = ()
    #: The new flavor of a resize.
    flavor: model.Flavor | None = None
    #: The one host that the scheduler is asked about.
    to: model.Host | None = None


@dataclasses.dataclass(frozen=True)
class Residents:
    """The guests of one entry of ``guests``, which hold no resources yet.

    Nova's own code must work out their pins and their allocations.
    """

    place: location.Place
    guests: tuple[model.Guest, ...]


@dataclasses.dataclass(frozen=True)
class Scenario:
    cloud: model.Cloud
    description: str = ''
    #: Whether the options are a real cloud's, to be taken as they are.
    is_snapshot: bool = False
    residents: tuple[Residents, ...] = ()
    requests: tuple[Boot | Change, ...] = ()
