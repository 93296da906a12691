"""What a cell's other tables say of a batch of guests."""

import collections
from collections.abc import Mapping, Sequence
import dataclasses
import functools
from typing import Any

from nova import objects
from nova.db.main import models
import sqlalchemy as sa

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import reading
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.cloud.db import stored
from nova_sched_ext.model import ENDED_MOVES

_IMAGE_PREFIX = 'image_'


@functools.cache
def _bears_on_placement(name: str) -> bool:
    known = objects.ImageMetaProps
    return (
        name.startswith(('trait:', 'hw_numa_cpus.', 'hw_numa_mem.'))
        or name in known.fields
        or name in known._legacy_property_map
    )


def image_properties(
    connection: sa.Connection, uuids: Sequence[str]
) -> dict[str, dict[str, str]]:
    column = models.InstanceSystemMetadata.__table__.c
    query = sa.select(column.instance_uuid, column.key, column.value).where(
        column.deleted == 0,
        column.instance_uuid.in_(uuids),
        column.key.startswith(_IMAGE_PREFIX),
    )
    properties: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for uuid, key, value in connection.execute(query):
        name = key.removeprefix(_IMAGE_PREFIX)
        if value is not None and _bears_on_placement(name):
            properties[uuid][name] = value
    return properties


def as_requested(
    properties: Mapping[str, str], requested: Mapping[str, Any]
) -> dict[str, str]:
    """A guest's image properties, as its stored request has them.

    The libvirt driver adds its defaults to the guest's own copy, such as
    ``hw_machine_type``. The scheduler never sees those.
    """
    return {
        name: asked if isinstance(asked := requested.get(name), str) else value
        for name, value in properties.items()
        if name in requested or name not in objects.ImageMetaProps.fields
    }


def open_moves(
    connection: sa.Connection, uuids: Sequence[str]
) -> dict[str, Any]:
    """Each guest's latest move, unless that has ended."""
    table = models.Migration.__table__
    query = (
        sa.select(table)
        .where(table.c.deleted == 0, table.c.instance_uuid.in_(uuids))
        .order_by(table.c.id)
    )
    # A crash can leave a record open for good. A later move proves it dead.
    latest = {row.instance_uuid: row for row in connection.execute(query)}
    return {
        guest: row
        for guest, row in latest.items()
        if row.uuid and row.status not in ENDED_MOVES
    }


def migration(move: Any, guest: Any) -> model.Migration:
    context = guest.migration_context
    old_flavor = new_flavor = None
    if move.migration_type == 'resize':
        # Nova sets the old flavor aside only when the guest has left.
        old_flavor = stored.guest_flavor(
            guest.flavor, 'old'
        ) or stored.guest_flavor(guest.flavor)
        new_flavor = stored.guest_flavor(guest.flavor, 'new')
    return dataclasses.replace(
        replies.migration(move._mapping),
        source_cells=stored.moving_cells(context, move.id, 'old'),
        dest_cells=stored.moving_cells(context, move.id, 'new'),
        old_flavor=old_flavor,
        new_flavor=new_flavor,
    )


def faults(
    connection: sa.Connection, uuids: Sequence[str]
) -> dict[str, model.Fault]:
    """Each guest's latest fault. A guest may have thousands."""
    column = models.InstanceFault.__table__.c
    latest = (
        sa.select(sa.func.max(column.id).label('id'))
        .where(column.deleted == 0, column.instance_uuid.in_(uuids))
        .group_by(column.instance_uuid)
        .subquery()
    )
    query = sa.select(
        column.instance_uuid, column.message, column.created_at
    ).join(latest, latest.c.id == column.id)
    return {
        uuid: model.Fault(redact.message(text or ''), reading.timestamp(time))
        for uuid, text, time in connection.execute(query)
        if time
    }


def with_shares(connection: sa.Connection, uuids: Sequence[str]) -> set[str]:
    column = models.ShareMapping.__table__.c.instance_uuid
    return set(connection.scalars(sa.select(column).where(column.in_(uuids))))


def with_volumes(connection: sa.Connection, uuids: Sequence[str]) -> set[str]:
    """The guests with a volume other than their root disk."""
    column = models.BlockDeviceMapping.__table__.c
    query = sa.select(column.instance_uuid).where(
        column.deleted == 0,
        column.instance_uuid.in_(uuids),
        column.destination_type == 'volume',
        sa.or_(column.boot_index.is_(None), column.boot_index != 0),
    )
    return set(connection.scalars(query))


def network_caches(
    connection: sa.Connection, uuids: Sequence[str]
) -> dict[str, str | None]:
    column = models.InstanceInfoCache.__table__.c
    query = sa.select(column.instance_uuid, column.network_info).where(
        column.instance_uuid.in_(uuids)
    )
    return dict(connection.execute(query).tuples().all())
