"""Joins nova's databases, Placement and Cyborg into one cloud."""

import collections
from collections.abc import Iterator, Sequence
import contextlib
import dataclasses
import functools

from nova import context as nova_context
from nova import objects
from nova import version as nova_version
from nova.db.api import api as nova_api_db
from nova.scheduler.client import report

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.live import api_db
from nova_sched_ext.cloud.live import cell_db
from nova_sched_ext.cloud.live import config
from nova_sched_ext.cloud.live import cyborg
from nova_sched_ext.cloud.live import providers
from nova_sched_ext.scheduler.hook import wrappers

_API_DATABASE = ('api-database', 'nova_api')
_PLACEMENT = ('placement', 'placement')


def read(progress: providers.Progress | None = None) -> model.Cloud:
    """Read the configured cloud. What is down becomes one of its gaps."""
    return Reader(progress).read()


class Reader:
    """One reading of a cloud, and fresh looks at single guests after it."""

    def __init__(self, progress: providers.Progress | None = None) -> None:
        objects.register_all()
        self._progress = progress or (lambda stage, done, total: None)
        self._cloud = model.Cloud()
        self._cells: dict[str, cell_db.Cell] = {}
        self._gaps: dict[tuple[str, str], model.Gap] = {}
        self._group_of: dict[str, str] = {}
        self._held: dict[str, model.Allocations] = {}

    @functools.cached_property
    def placement(self) -> placement.Client:
        return placement.Client(report.report_client_singleton())

    def read(self, *, with_guests: bool = True) -> model.Cloud:
        self._update(
            options=config.options(),
            config_problems=config.problems(),
            hook_mismatches=tuple(wrappers.mismatches()),
            nova_version=nova_version.version_string(),
        )
        self._progress('Reading hosts', 0, 0)
        with self._or_gap(*_API_DATABASE):
            self._read_api_database()
        self._read_hosts()
        before = self._guest_states() if with_guests else {}
        with self._or_gap(*_PLACEMENT):
            self._read_placement(with_allocations=with_guests)
        with self._or_gap('cyborg', 'cyborg'):
            self._read_cyborg()
        if with_guests:
            self._read_guests(before)
        self._update(gaps=tuple(self._gaps.values()))
        return self._cloud

    def guest_now(self, cell: str, uuid: str) -> model.Guest | None:
        """A guest as its cell has it at this moment; None if deleted."""
        try:
            return next(iter(self._cells[cell].guests([uuid])), None)
        except Exception as error:
            raise errors.Error(
                f'Cell {cell} cannot be read: {redact.cause(error)}'
            ) from error

    def _update(self, **fields: object) -> None:
        self._cloud = dataclasses.replace(self._cloud, **fields)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def _or_gap(self, kind: str, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Whatever the cause, the other parts are still worth reading.
            gap = model.Gap(kind, name, redact.cause(error))
            self._gaps.setdefault((kind, name), gap)

    def _cells_up(self) -> list[cell_db.Cell]:
        return [
            cell
            for name, cell in self._cells.items()
            if (cell.kind, name) not in self._gaps
        ]

    def _read_api_database(self) -> None:
        engine = nova_api_db.get_engine()
        cell_db.await_answer(engine)
        mappings = objects.CellMappingList.get_all(
            nova_context.get_admin_context()
        )
        if not mappings:
            raise errors.Error('it maps no cells')
        uses = collections.Counter(mapping.name for mapping in mappings)
        for mapping in mappings:
            # A cell's name is optional, and need not be unique.
            named = mapping.name and uses[mapping.name] == 1
            name = mapping.name if named else mapping.uuid
            self._cells[name] = cell_db.Cell(name, mapping)
        with engine.connect() as connection:
            groups, self._group_of = api_db.groups(connection)
            self._update(
                groups=groups,
                aggregates=api_db.aggregates(connection),
                flavors=api_db.flavors(connection),
            )

    def _read_hosts(self) -> None:
        hosts = []
        for cell in self._cells_up():
            with self._or_gap(cell.kind, cell.name):
                hosts.extend(cell.hosts())
        hosts.sort(key=lambda host: (host.name, host.node))
        self._update(hosts=tuple(hosts))

    def _guest_states(self) -> dict[str, dict[str, tuple[object, ...]]]:
        states = {}
        for cell in self._cells_up():
            with self._or_gap(cell.kind, cell.name):
                states[cell.name] = cell.guest_states()
        return states

    def _read_placement(self, *, with_allocations: bool) -> None:
        client = self.placement
        self._update(placement_version=providers.highest_version(client))
        reader = providers.ProviderReader(client, self._progress)
        found = reader.providers(a.uuid for a in self._cloud.aggregates)
        traits = providers.custom_traits(client)
        if with_allocations:
            self._held = reader.allocations(found)
        found.sort(key=lambda provider: provider.name)
        self._update(providers=tuple(found), custom_traits=traits)

    def _read_cyborg(self) -> None:
        if _PLACEMENT in self._gaps:
            return
        catalogue = cyborg.read()
        self._update(
            device_profiles=catalogue.profiles,
            providers=tuple(
                dataclasses.replace(provider, listed_by_cyborg=True)
                if provider.uuid in catalogue.providers
                else provider
                for provider in self._cloud.providers
            ),
        )

    def _read_guests(
        self, before: dict[str, dict[str, tuple[object, ...]]]
    ) -> None:
        guests: list[model.Guest] = []
        now = self._guest_states()
        total = sum(map(len, now.values()))
        for name, states in now.items():
            with self._or_gap(self._cells[name].kind, name):
                for uuids in api_db.batches(states):
                    batch = self._cells[name].guests(uuids)
                    for guest in batch:
                        if states[guest.uuid] != before[name].get(guest.uuid):
                            self._refresh_allocations(guest)
                    guests.extend(self._completed(batch))
                    self._progress('Reading guests', len(guests), total)
        guests.sort(key=lambda guest: guest.uuid)
        # What the guests and their moves did not take is left over.
        self._update(guests=tuple(guests), other_allocations=self._held)

    def _refresh_allocations(self, guest: model.Guest) -> None:
        """For a guest that came or moved while Placement was being read."""
        if _PLACEMENT in self._gaps:
            return
        with self._or_gap(*_PLACEMENT):
            move = guest.migration
            for uuid in (guest.uuid, move.uuid) if move else (guest.uuid,):
                self._held[uuid] = self.placement.allocations_of(uuid)

    def _completed(self, guests: Sequence[model.Guest]) -> list[model.Guest]:
        requests = {}
        if _API_DATABASE not in self._gaps:
            with (
                self._or_gap(*_API_DATABASE),
                nova_api_db.get_engine().connect() as connection,
            ):
                uuids = [guest.uuid for guest in guests]
                requests = dict(api_db.requests(connection, uuids))
        return [self._complete(g, requests.get(g.uuid)) for g in guests]

    def _complete(
        self, guest: model.Guest, request: api_db.Request | None
    ) -> model.Guest:
        request = request or api_db.Request(None, {}, None)
        move = guest.migration
        if move:
            held = self._held.pop(move.uuid, {})
            move = dataclasses.replace(move, allocations=held)
        return dataclasses.replace(
            guest,
            group=self._group_of.get(guest.uuid),
            zone=request.zone,
            hints=request.hints,
            volume_backed=guest.volume_backed or bool(request.volume_backed),
            allocations=self._held.pop(guest.uuid, {}),
            migration=move,
        )
