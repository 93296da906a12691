"""What the conductor and the computes need of the cloud around them."""

from collections.abc import Sequence
from typing import Any, Protocol

from nova_sched_ext.cloud import model


class Records(Protocol):
    """Where the scheduler reads guests and hosts."""

    def add_guests(self, guests: Sequence[model.Guest]) -> None: ...

    def remove_guest(self, guest: model.Guest) -> None: ...

    def update_host(self, host: model.Host, guests: int) -> None: ...


class Backend(Protocol):
    """Real databases and Placement, or what ``--fast`` has in their place."""

    @property
    def cloud(self) -> model.Cloud: ...

    @property
    def databases(self) -> Records: ...

    @property
    def placement(self) -> Any:
        """Nova's report client."""

    def cell_mapping(self, name: str) -> Any: ...
