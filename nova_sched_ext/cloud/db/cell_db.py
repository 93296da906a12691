"""What one cell's database knows."""

from collections.abc import Sequence
import functools
import json
import threading
from typing import Any

from nova import servicegroup
import nova.conf
from nova.db.main import api as main_db
from nova.db.main import models
import sqlalchemy as sa

from nova_sched_ext.cloud import host_columns
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import power
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.db import guest_tables
from nova_sched_ext.cloud.db import services
from nova_sched_ext.cloud.db import stored

CONF = nova.conf.CONF

CONNECT_SECONDS = 30.0

_ACCELERATED = '"accelerator-direct'
_INSTANCES = models.Instance.__table__
# A cross-cell move keeps a hidden copy in the other cell.
_PRESENT = sa.and_(
    _INSTANCES.c.deleted == 0,
    sa.or_(_INSTANCES.c.hidden.is_(None), _INSTANCES.c.hidden == sa.false()),
)


def await_answer(engine: sa.Engine) -> None:
    """Raise if a database is down. Drivers wait for ever on a silent one."""
    outcome: list[Exception | None] = []

    def connect() -> None:
        try:
            engine.connect().close()
        except Exception as error:
            outcome.append(error)
        else:
            outcome.append(None)

    thread = threading.Thread(target=connect, daemon=True)
    thread.start()
    thread.join(CONNECT_SECONDS)
    if not outcome:
        raise TimeoutError(f'no answer in {CONNECT_SECONDS:g} s')
    if outcome[0]:
        raise outcome[0]


class Cell:
    def __init__(self, name: str, mapping: Any) -> None:
        self.name = name
        #: The kind of gap that it leaves when it is down.
        self.kind: model.GapKind = 'cell0' if mapping.is_cell0() else 'cell'
        self._url = mapping.database_connection
        # Most guests share a few flavors.
        self._flavor = functools.lru_cache(4096)(stored.guest_flavor)
        self._cpu = functools.lru_cache(4096)(stored.guest_cpu)

    @functools.cached_property
    def _engine(self) -> sa.Engine:
        # Nova's target_cell() would set up the cell's message queue too.
        manager = main_db.create_context_manager(self._url)
        engine: sa.Engine = manager.writer.get_engine()
        await_answer(engine)
        return engine

    def hosts(self) -> list[model.Host]:
        nodes, computes = models.ComputeNode, models.Service
        with self._engine.connect() as connection:
            service_of = {
                row.host: row._mapping
                for row in connection.execute(
                    sa.select(computes.__table__).where(
                        computes.deleted == 0,
                        computes.binary == 'nova-compute',
                    )
                )
            }
            rows = connection.execute(
                sa.select(nodes.__table__).where(nodes.deleted == 0)
            ).all()
        heartbeats = servicegroup.API()
        return [
            self._host(row, service_of.get(row.host), heartbeats)
            for row in rows
        ]

    def _host(self, row: Any, service: Any, heartbeats: Any) -> model.Host:
        stats = json.loads(row.stats or '{}') or {}
        copied = {
            field: getattr(row, column.name)
            for field, column in host_columns.COLUMNS.items()
        }
        for name in host_columns.RATIOS:
            copied[name] = (
                copied[name] or CONF[name] or CONF[f'initial_{name}']
            )
        supported = json.loads(row.supported_instances or '[]') or ()
        reason = service and service['disabled_reason']
        return model.Host(
            uuid=row.uuid,
            name=row.host,
            cell=self.name,
            numa_cells=stored.host_cells(row.numa_topology),
            disabled=bool(service and service['disabled']),
            disabled_reason=redact.text(reason) if reason else None,
            up=bool(service and heartbeats.service_is_up(service)),
            service_version=service['version'] if service else None,
            supported_instances=tuple(map(tuple, supported)),
            pci_pools=stored.pci_pools(row.pci_stats),
            failed_builds=int(stats.get('failed_builds') or 0),
            io_workload=int(stats.get('io_workload') or 0),
            metrics=stored.metrics(row.metrics),
            **copied,
        )

    def guest_states(self) -> dict[str, tuple[object, ...]]:
        """By UUID, a value that changes when a guest's allocations may."""
        column = _INSTANCES.c
        query = sa.select(
            column.uuid,
            column.host,
            column.node,
            column.instance_type_id,
            column.vm_state,
            column.task_state,
        ).where(_PRESENT)
        with self._engine.connect() as connection:
            return {row.uuid: tuple(row) for row in connection.execute(query)}

    def guests(
        self, uuids: Sequence[str], segments: services.Segments | None = None
    ) -> list[model.Guest]:
        """The guests, without their groups, requests and allocations."""
        column, extra = _INSTANCES.c, models.InstanceExtra.__table__
        query = (
            sa.select(
                column.uuid,
                column.display_name,
                column.project_id,
                column.user_id,
                column.host,
                column.node,
                column.vm_state,
                column.task_state,
                column.power_state,
                column.launched_at,
                column.image_ref,
                column.vcpus,
                column.memory_mb,
                extra.c.flavor,
                extra.c.numa_topology,
                extra.c.migration_context,
                extra.c.pci_requests,
                extra.c.vcpu_model,
            )
            .outerjoin(extra, extra.c.instance_uuid == column.uuid)
            .where(_PRESENT, column.uuid.in_(uuids))
        )
        with self._engine.connect() as connection:
            rows = connection.execute(query).all()
            properties = guest_tables.image_properties(connection, uuids)
            moves = guest_tables.open_moves(connection, uuids)
            faults = guest_tables.faults(connection, uuids)
            caches = guest_tables.network_caches(connection, uuids)
            with_volumes = guest_tables.with_volumes(connection, uuids)
            sharing = guest_tables.with_shares(connection, uuids)
        policies = {r.uuid: stored.port_policies(r.pci_requests) for r in rows}
        return [
            model.Guest(
                uuid=row.uuid,
                name=redact.text(row.display_name or row.uuid),
                flavor=self._flavor(row.flavor)
                or model.Flavor('', row.vcpus or 0, row.memory_mb or 0),
                project_id=row.project_id or '',
                user_id=row.user_id or '',
                host=row.host,
                node=row.node,
                vm_state=row.vm_state or '',
                task_state=row.task_state,
                image_properties=redact.image_properties(properties[row.uuid]),
                volume_backed=not row.image_ref,
                accelerated_ports=_ACCELERATED in (caches.get(row.uuid) or ''),
                numa_cells=stored.guest_cells(row.numa_topology),
                migration=guest_tables.migration(moves[row.uuid], row)
                if row.uuid in moves
                else None,
                fault=faults.get(row.uuid),
                power_state=power.from_number(row.power_state, row.vm_state),
                launched=row.launched_at is not None,
                has_shares=row.uuid in sharing,
                pci_aliases=stored.pci_aliases(row.pci_requests),
                pci_ports=bool(policies[row.uuid]),
                cpu=self._cpu(row.vcpu_model),
                ports=stored.ports(
                    caches.get(row.uuid), policies[row.uuid], segments
                ),
                has_volumes=row.uuid in with_volumes,
            )
            for row in rows
        ]
