"""Nova's API database and its cells' databases, loaded in bulk."""

import collections
from collections.abc import Iterable, Iterator, Sequence
import contextlib
import dataclasses
import datetime
import json
import pathlib
import shutil
from typing import Any

from nova import objects
from nova.db.api import api as api_db
from nova.db.api import models as api_models
from nova.db.main import api as cell_db
from nova.db.main import models as cell_models
from nova.objects import service as service_object
from oslo_utils import timeutils

from nova_sched_ext.cloud import host_columns
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.progress import Progress
from nova_sched_ext.simulator.embedded import guest_rows
from nova_sched_ext.simulator.embedded import sqlite

CELL0 = 'cell0'

_API = None
_LONG_AGO = datetime.datetime(2000, 1, 1)
_GUESTS_AT_ONCE = 2000

#: The cell (None for the API database), the model and the row.
_Entry = tuple[str | None, Any, sqlite.Row]


class Databases:
    def __init__(self, cloud: model.Cloud, directory: pathlib.Path) -> None:
        self._cloud = cloud
        cells = dict.fromkeys([CELL0, *(host.cell for host in cloud.hosts)])
        if len(cells) == 1:
            cells['cell1'] = None
        self._cell_ids = {name: i for i, name in enumerate(cells, 1)}
        self.api_path = directory / 'nova_api.sqlite'
        self.cell_paths = {
            name: directory / f'nova_cell{i}.sqlite'
            for i, name in enumerate(cells)
        }
        self._engines: dict[str | None, Any] = {}
        self._cell_of_host = {h.name: h.cell for h in cloud.hosts}
        self._index = index.Index(cloud)
        self._cell_of_provider = {h.uuid: h.cell for h in cloud.hosts}
        self._compute_ids = {
            (host.name, host.node): i for i, host in enumerate(cloud.hosts, 1)
        }
        self._service_ids = {n: i for i, n in enumerate(self._cell_of_host, 1)}
        self._rows = guest_rows.GuestRows(cloud.groups)

    @contextlib.contextmanager
    def opened(self, progress: Progress) -> Iterator[None]:
        """Create and fill the files, and have nova use them."""
        with contextlib.ExitStack() as stack:

            def create(cell: str | None, *args: Any) -> None:
                self._engines[cell] = stack.enter_context(sqlite.opened(*args))

            create(_API, self.api_path, api_db.context_manager)
            create(CELL0, self.cell_paths[CELL0], cell_db.context_manager)
            for cell, models in ((_API, api_models), (CELL0, cell_models)):
                models.BASE.metadata.create_all(self._engines[cell])
            for cell, path in list(self.cell_paths.items())[1:]:
                shutil.copyfile(self.cell_paths[CELL0], path)
                create(cell, path)
            progress('Loading hosts', 0, 0)
            self._insert(self._cloud_entries())
            guests = self._cloud.guests
            for start in range(0, len(guests), _GUESTS_AT_ONCE):
                progress('Loading guests', start, len(guests))
                self.add_guests(guests[start : start + _GUESTS_AT_ONCE])
            yield

    def cell_uuid(self, name: str) -> str:
        if name == CELL0:
            return str(objects.CellMapping.CELL0_UUID)
        return names.uuid_of('cell', name)

    def add_guests(self, guests: Sequence[model.Guest]) -> None:
        self._insert(self._guest_entries(guests))

    def remove_guest(self, guest: model.Guest) -> None:
        sqlite.delete(self._engines[_API], guest_rows.API_COLUMNS, guest.uuid)
        if cell := self._cell_of(guest):
            columns = guest_rows.CELL_COLUMNS
            sqlite.delete(self._engines[cell], columns, guest.uuid)

    def update_host(self, host: model.Host, guests: int) -> None:
        nodes = cell_models.ComputeNode.__table__
        services = cell_models.Service.__table__
        with self._engines[host.cell].begin() as connection:
            connection.execute(
                nodes.update().where(nodes.c.uuid == host.uuid),
                self._compute_node(host, guests),
            )
            connection.execute(
                services.update().where(services.c.host == host.name),
                self._service(host),
            )

    def _insert(self, entries: Iterable[_Entry]) -> None:
        by_cell = collections.defaultdict(list)
        for cell, mapped, row in entries:
            by_cell[cell].append((mapped, row))
        for cell, rows in by_cell.items():
            sqlite.insert(self._engines[cell], rows)

    def _cell_of(self, guest: model.Guest) -> str | None:
        """None for a guest that the scheduler has not placed yet."""
        if guest.host in self._cell_of_host:
            return self._cell_of_host[guest.host]
        for provider in guest.allocations:
            if provider in self._cell_of_provider:
                return self._cell_of_provider[provider]
        if not guest.host and guest.vm_state in ('building', 'error'):
            return CELL0 if guest.vm_state == 'error' else None
        return list(self._cell_ids)[1]

    def _guest_entries(
        self, guests: Sequence[model.Guest]
    ) -> Iterator[_Entry]:
        now = timeutils.utcnow()
        for guest in guests:
            cell = self._cell_of(guest)
            cell_id = self._cell_ids[cell] if cell else None
            for mapped, row in self._rows.in_api_database(guest, cell_id):
                yield _API, mapped, row
            if cell:
                node = guest.host or '', guest.node or ''
                # An instance's row has the zone of its host, and only its
                # request spec has the zone that it is bound to.
                if guest.host in self._cell_of_host:
                    zone = self._index.zone_of(guest.host)
                    guest = dataclasses.replace(guest, zone=zone)
                for mapped, row in self._rows.in_cell_database(
                    guest, self._compute_ids.get(node), now
                ):
                    yield cell, mapped, row

    def _cloud_entries(self) -> Iterator[_Entry]:
        cloud = self._cloud
        for name, path in self.cell_paths.items():
            cell = {
                'id': self._cell_ids[name],
                'uuid': self.cell_uuid(name),
                'name': name,
                'transport_url': 'none:///',
                'database_connection': sqlite.url(path),
                'disabled': name in cloud.disabled_cells,
            }
            yield _API, api_models.CellMapping, cell
        for host in {host.name: host for host in cloud.hosts}.values():
            mapping = {'cell_id': self._cell_ids[host.cell], 'host': host.name}
            if host.name not in cloud.unmapped_hosts:
                yield _API, api_models.HostMapping, mapping
            yield host.cell, cell_models.Service, self._service(host)
        for host in cloud.hosts:
            row = self._compute_node(host, len(self._index.guests_on(host)))
            yield host.cell, cell_models.ComputeNode, row
        for mapped, row in _api_rows(cloud):
            yield _API, mapped, row

    def _service(self, host: model.Host) -> sqlite.Row:
        version = host.service_version
        return {
            'id': self._service_ids[host.name],
            'uuid': names.uuid_of('service', host.name),
            'host': host.name,
            'binary': 'nova-compute',
            'topic': 'compute',
            'disabled': host.disabled,
            'disabled_reason': host.disabled_reason,
            'last_seen_up': timeutils.utcnow() if host.up else _LONG_AGO,
            'version': service_object.SERVICE_VERSION
            if version is None
            else version,
        }

    def _compute_node(self, host: model.Host, guests: int) -> sqlite.Row:
        copied = {
            column.name: getattr(host, field)
            for field, column in host_columns.COLUMNS.items()
        }
        return copied | {
            'id': self._compute_ids[host.name, host.node],
            'uuid': host.uuid,
            'service_id': self._service_ids[host.name],
            'host': host.name,
            'updated_at': timeutils.utcnow(),
            'mapped': 1,
            'free_ram_mb': host.memory_mb - host.memory_mb_used,
            'free_disk_gb': host.disk_gb - host.disk_gb_used,
            'supported_instances': json.dumps(host.supported_instances),
            'stats': json.dumps(convert.stats(host, guests)),
            'metrics': json.dumps(convert.metrics(host).to_list()),
            'pci_stats': convert.to_json(convert.pci_pools(host.pci_pools)),
            'numa_topology': convert.to_json(
                convert.host_topology(host.numa_cells)
            ),
        }


def _api_rows(cloud: model.Cloud) -> Iterator[tuple[Any, sqlite.Row]]:
    row: sqlite.Row
    for i, aggregate in enumerate(cloud.aggregates, 1):
        row = {'id': i, 'uuid': aggregate.uuid, 'name': aggregate.name}
        yield api_models.Aggregate, row
        for host in aggregate.hosts:
            yield api_models.AggregateHost, {'aggregate_id': i, 'host': host}
        for key, value in aggregate.metadata.items():
            row = {'aggregate_id': i, 'key': key, 'value': value}
            yield api_models.AggregateMetadata, row
    for i, flavor in enumerate(cloud.flavors, 1):
        row = dict(convert.flavor(flavor, i))
        yield api_models.Flavors, row
        for key, value in flavor.extra_specs.items():
            row = {'flavor_id': i, 'key': key, 'value': value}
            yield api_models.FlavorExtraSpecs, row
    owner = {'project_id': 'project', 'user_id': 'user'}
    for i, group in enumerate(cloud.groups, 1):
        row = {'id': i, 'uuid': group.uuid, 'name': group.name, **owner}
        yield api_models.InstanceGroup, row
        limit = group.max_server_per_host
        rules = json.dumps({'max_server_per_host': limit}) if limit else None
        row = {'group_id': i, 'policy': group.policy, 'rules': rules}
        yield api_models.InstanceGroupPolicy, row
