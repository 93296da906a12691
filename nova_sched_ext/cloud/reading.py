"""What reading a cloud's databases and reading its APIs have in common."""

import abc
from collections.abc import Iterator
import contextlib
import dataclasses
import datetime
import functools
from typing import Any, Final

from nova_sched_ext.cloud import cyborg
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud import providers
from nova_sched_ext.cloud import redact
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent

_PLACEMENT: Final = ('placement', 'placement')
_CUSTOM_TRAITS = '/traits?name=startswith:CUSTOM_'


def timestamp(moment: datetime.datetime) -> str:
    """:param moment: in UTC."""
    return moment.strftime('%Y-%m-%dT%H:%M:%SZ')


class Reader(abc.ABC):
    """One reading of a cloud. A part that is down becomes one of its gaps."""

    def __init__(self, progress: Progress = silent) -> None:
        self._progress = progress
        self._began = datetime.datetime.now(datetime.timezone.utc)
        self._cloud = model.Cloud(read_at=timestamp(self._began))
        self._gaps: dict[tuple[str, str], model.Gap] = {}
        #: By consumer: the allocations that no guest has taken yet.
        self._held: dict[str, model.Allocations] = {}

    @property
    @abc.abstractmethod
    def target(self) -> str:
        """Which cloud and region this is, as a phrase for people."""

    @abc.abstractmethod
    def _read(self, *, with_guests: bool) -> None: ...

    @abc.abstractmethod
    def _placement_transport(self) -> Any: ...

    @abc.abstractmethod
    def _cyborg_adapter(self) -> Any: ...

    def read(self, *, with_guests: bool = True) -> model.Cloud:
        self._read(with_guests=with_guests)
        self._update(gaps=tuple(self._gaps.values()))
        return self._cloud

    def _update(self, **fields: Any) -> None:
        self._cloud = dataclasses.replace(self._cloud, **fields)

    def _add_gap(self, kind: model.GapKind, name: str, cause: str) -> None:
        self._gaps.setdefault((kind, name), model.Gap(kind, name, cause))

    @contextlib.contextmanager
    def _or_gap(self, kind: model.GapKind, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Whatever the cause, the other parts are still worth reading.
            self._add_gap(kind, name, redact.cause(error))

    def _read_providers(self, *, with_allocations: bool) -> None:
        """Reads Placement and Cyborg. The aggregates must be known by now."""
        with self._or_gap(*_PLACEMENT):
            self._read_placement(with_allocations=with_allocations)
        if _PLACEMENT not in self._gaps:
            with self._or_gap('cyborg', 'cyborg'):
                self._read_cyborg()

    def _read_placement(self, *, with_allocations: bool) -> None:
        client = self.placement
        version = client.get('/', '1.0')['versions'][0]['max_version']
        self._update(placement_version=str(version))
        reader = providers.ProviderReader(client, self._progress)
        found = reader.providers(a.uuid for a in self._cloud.aggregates)
        traits = frozenset(client.get(_CUSTOM_TRAITS)['traits'])
        if with_allocations:
            self._held = reader.allocations(found)
        found.sort(key=lambda provider: provider.name)
        self._update(providers=tuple(found), custom_traits=traits)

    def _read_cyborg(self) -> None:
        catalogue = cyborg.read(self._cyborg_adapter())
        self._update(
            device_profiles=catalogue.profiles,
            providers=tuple(
                dataclasses.replace(provider, listed_by_cyborg=True)
                if provider.uuid in catalogue.providers
                else provider
                for provider in self._cloud.providers
            ),
        )

    def _read_again(self, consumer: str) -> None:
        if _PLACEMENT not in self._gaps:
            with self._or_gap(*_PLACEMENT):
                self._held[consumer] = self.placement.allocations_of(consumer)

    def _with_allocations(
        self, guest: model.Guest, *, changed: bool
    ) -> model.Guest:
        """:param changed: whether it came or moved during the read."""

        def take(consumer: str) -> model.Allocations:
            if changed:
                self._read_again(consumer)
            return self._held.pop(consumer, {})

        move = guest.migration
        return dataclasses.replace(
            guest,
            allocations=take(guest.uuid),
            migration=move
            and dataclasses.replace(move, allocations=take(move.uuid)),
        )

    def _keep_guests(self, guests: list[model.Guest]) -> None:
        """Stores the guests, and the allocations that none of them holds."""
        # Each allocation that is left over is read again, so that a guest or a
        # move that has ended meanwhile does not look like a leak. With a cell
        # down, that would be one pointless request for each of its guests.
        if not any(kind == 'cell' for kind, _ in self._gaps):
            for consumer in list(self._held):
                self._read_again(consumer)
        self._update(
            guests=tuple(sorted(guests, key=lambda guest: guest.uuid)),
            other_allocations={c: a for c, a in self._held.items() if a},
        )

    @functools.cached_property
    def placement(self) -> placement.Client:
        return placement.Client(self._placement_transport())
