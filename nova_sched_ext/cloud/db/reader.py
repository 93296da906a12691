"""Joins nova's databases, Placement and Cyborg into one cloud."""

import collections
from collections.abc import Callable, Mapping, Sequence
import dataclasses
import functools
import itertools
from typing import Any, Final, TypeVar

from nova import context as nova_context
from nova import objects
from nova import version as nova_version
from nova.db.api import api as nova_api_db
from nova.scheduler.client import report

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import reading
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.db import api_db
from nova_sched_ext.cloud.db import cell_db
from nova_sched_ext.cloud.db import config
from nova_sched_ext.cloud.db import guest_tables
from nova_sched_ext.cloud.db import services
from nova_sched_ext.cloud.db import stored
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent
from nova_sched_ext.scheduler.hook import wrappers

T = TypeVar('T')

_API_DATABASE: Final = ('api-database', 'nova_api')


def read(progress: Progress = silent) -> model.Cloud:
    """Read the configured cloud. What is down becomes one of its gaps."""
    return Reader(progress).read()


class Reader(reading.Reader):
    """One reading of a cloud, and fresh looks at single guests after it."""

    def __init__(
        self,
        progress: Progress = silent,
        check_files: config.CheckFiles = lambda paths: (),
    ) -> None:
        super().__init__(progress)
        objects.register_all()
        self._check_files = check_files
        self._cells: dict[str, cell_db.Cell] = {}
        self._group_of: dict[str, str] = {}

    @property
    def target(self) -> str:
        return config.target()

    def guest_now(self, cell: str, uuid: str) -> model.Guest | None:
        """A guest as its cell has it at this moment; None if deleted."""
        try:
            return next(iter(self._cells[cell].guests([uuid])), None)
        except Exception as error:
            raise errors.Error(
                f'Cell {cell} cannot be read: {redact.cause(error)}'
            ) from error

    def _placement_transport(self) -> Any:
        return report.report_client_singleton()

    def _cyborg_adapter(self) -> Any:
        return services.cyborg_adapter()

    def _read(self, *, with_guests: bool) -> None:
        self._update(
            options=config.options(),
            config_problems=config.problems(self._check_files),
            hook_mismatches=tuple(wrappers.mismatches()),
            nova_version=nova_version.version_string(),
        )
        self._progress('Reading hosts', 0, 0)
        with self._or_gap(*_API_DATABASE):
            self._read_api_database()
        self._read_hosts()
        if with_guests:
            self._read_guests()
        else:
            self._read_providers(with_allocations=False)

    def _from_cells(self, query: Callable[[cell_db.Cell], T]) -> dict[str, T]:
        """By the name of each cell that is up."""
        found = {}
        for name, cell in self._cells.items():
            if (cell.kind, name) not in self._gaps:
                with self._or_gap(cell.kind, name):
                    found[name] = query(cell)
        return found

    def _read_api_database(self) -> None:
        engine = nova_api_db.get_engine()
        cell_db.await_answer(engine)
        mappings = objects.CellMappingList.get_all(
            nova_context.get_admin_context()
        )
        if not mappings:
            raise errors.Error('it maps no cells')
        uses = collections.Counter(mapping.name for mapping in mappings)
        disabled = set()
        for mapping in mappings:
            # A cell's name is optional, and need not be unique.
            named = mapping.name and uses[mapping.name] == 1
            name = mapping.name if named else mapping.uuid
            self._cells[name] = cell_db.Cell(name, mapping)
            if mapping.disabled:
                disabled.add(name)
        with engine.connect() as connection:
            groups, self._group_of = api_db.groups(connection)
            self._update(
                groups=groups,
                aggregates=api_db.aggregates(connection),
                flavors=api_db.flavors(connection),
                disabled_cells=frozenset(disabled),
            )

    def _read_hosts(self) -> None:
        by_cell = self._from_cells(cell_db.Cell.hosts)
        hosts = list(itertools.chain(*by_cell.values()))
        hosts.sort(key=lambda host: (host.name, host.node))
        self._update(hosts=tuple(hosts))
        # Read after the hosts, so that one mapped meanwhile does not count.
        if (
            mapped := self._from_api_database(api_db.mapped_hosts)
        ) is not None:
            names = frozenset(host.name for host in hosts)
            self._update(unmapped_hosts=names - mapped)

    def _from_api_database(
        self, query: Callable[..., T], *arguments: object
    ) -> T | None:
        """None if that database is down."""
        if _API_DATABASE not in self._gaps:
            with (
                self._or_gap(*_API_DATABASE),
                nova_api_db.get_engine().connect() as connection,
            ):
                return query(connection, *arguments)
        return None

    def _read_guests(self) -> None:
        before = self._from_cells(cell_db.Cell.guest_states)
        self._read_providers(with_allocations=True)
        # The build requests are read first, because a new guest gets its row
        # in a cell before its build request is deleted.
        unscheduled = self._from_api_database(api_db.unscheduled) or ()
        now = self._from_cells(cell_db.Cell.guest_states)
        total = sum(map(len, now.values()))
        guests: list[model.Guest] = []
        for name, states in now.items():
            with self._or_gap(self._cells[name].kind, name):
                for uuids in api_db.batches(states):
                    for guest in self._completed(self._cells[name], uuids):
                        was = before[name].get(guest.uuid)
                        changed = states[guest.uuid] != was
                        guests.append(
                            self._with_allocations(guest, changed=changed)
                        )
                    self._progress('Reading guests', len(guests), total)
        for uuid in unscheduled:
            # Its claim is no leak, though no cell knows the guest yet.
            self._held.pop(uuid, None)
        self._keep_guests(self._with_images_checked(guests))

    def _completed(
        self, cell: cell_db.Cell, uuids: Sequence[str]
    ) -> list[model.Guest]:
        guests = cell.guests(uuids, self._segments)
        requests = self._from_api_database(api_db.requests, uuids) or {}
        return [self._complete(g, requests.get(g.uuid, {})) for g in guests]

    @functools.cached_property
    def _segments(self) -> services.Segments | None:
        """Neutron is asked only if the cloud has routed networks."""
        return services.segments() if index.Index(self._cloud).segments else {}

    def _complete(
        self, guest: model.Guest, spec: Mapping[str, Any]
    ) -> model.Guest:
        """:param spec: its stored request, which binds its later moves."""
        image, requested = stored.image(spec)
        properties = guest.image_properties
        if spec.get('image'):
            properties = guest_tables.as_requested(properties, requested)
        # Nova drops a forced host at the first move, so it binds only a boot.
        forced = spec if not guest.host or guest.vm_state == 'building' else {}
        return dataclasses.replace(
            guest,
            group=self._group_of.get(guest.uuid),
            zone=spec.get('availability_zone'),
            hints=redact.hints(spec.get('scheduler_hints')),
            volume_backed=guest.volume_backed or bool(spec.get('is_bfv')),
            image=image,
            image_properties=properties,
            forced_host=next(iter(forced.get('force_hosts') or ()), None),
            forced_node=next(iter(forced.get('force_nodes') or ()), None),
        )

    def _with_images_checked(
        self, guests: list[model.Guest]
    ) -> list[model.Guest]:
        """Notes for each guest whether Glance still has its image."""
        self._progress('Reading images', 0, 0)
        exists = services.existing(
            {
                guest.image.id
                for guest in guests
                if guest.image.id and guest.host and not guest.volume_backed
            }
        )
        return [
            dataclasses.replace(
                guest,
                image=dataclasses.replace(guest.image, exists=exists[image]),
            )
            if (image := guest.image.id or '') in exists
            else guest
            for guest in guests
        ]
