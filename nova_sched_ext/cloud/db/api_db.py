"""What nova's API database knows."""

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
import json
from typing import Any

from nova.db.api import models
import sqlalchemy as sa

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.cloud.db import stored

_BATCH = 500


def batches(uuids: Collection[str]) -> Iterator[Sequence[str]]:
    """Lists that are short enough for ``IN``."""
    ordered = sorted(uuids)
    for start in range(0, len(ordered), _BATCH):
        yield ordered[start : start + _BATCH]


def _rows(connection: sa.Connection, table: Any) -> Sequence[sa.Row[Any]]:
    return connection.execute(sa.select(table.__table__)).all()


def _pairs(
    connection: sa.Connection, table: Any, owner: str
) -> dict[int, dict[str, str]]:
    pairs: dict[int, dict[str, str]] = collections.defaultdict(dict)
    for row in _rows(connection, table):
        pairs[getattr(row, owner)][row.key] = row.value
    return pairs


def aggregates(connection: sa.Connection) -> tuple[model.Aggregate, ...]:
    metadata = _pairs(connection, models.AggregateMetadata, 'aggregate_id')
    hosts = collections.defaultdict(list)
    for row in _rows(connection, models.AggregateHost):
        hosts[row.aggregate_id].append(row.host)
    return tuple(
        replies.aggregate(
            dict(row._mapping, hosts=hosts[row.id], metadata=metadata[row.id])
        )
        for row in _rows(connection, models.Aggregate)
    )


def flavors(connection: sa.Connection) -> tuple[model.Flavor, ...]:
    specs = _pairs(connection, models.FlavorExtraSpecs, 'flavor_id')
    return tuple(
        stored.flavor(row._mapping, specs[row.id])
        for row in _rows(connection, models.Flavors)
    )


def groups(
    connection: sa.Connection,
) -> tuple[tuple[model.Group, ...], dict[str, str]]:
    """The server groups, and each member's group, by their UUIDs."""
    policies = {
        row.group_id: row
        for row in _rows(connection, models.InstanceGroupPolicy)
    }
    by_id = {}
    for row in _rows(connection, models.InstanceGroup):
        if policy := policies.get(row.id):
            rules = json.loads(policy.rules or '{}')
            by_id[row.id] = replies.group(
                dict(
                    row._mapping,
                    id=row.uuid,
                    policy=policy.policy,
                    rules=rules,
                )
            )
    group_of = {
        row.instance_uuid: by_id[row.group_id].uuid
        for row in _rows(connection, models.InstanceGroupMember)
        if row.group_id in by_id
    }
    return tuple(by_id.values()), group_of


def unscheduled(connection: sa.Connection) -> Sequence[str]:
    """The UUIDs of the new guests that may be in no cell yet."""
    column = models.BuildRequest.__table__.c.instance_uuid
    return connection.scalars(sa.select(column)).all()


def mapped_hosts(connection: sa.Connection) -> set[str]:
    column = models.HostMapping.__table__.c.host
    return set(connection.scalars(sa.select(column)))


def requests(
    connection: sa.Connection, guests: Sequence[str]
) -> dict[str, Mapping[str, Any]]:
    """The fields of each guest's stored request spec."""
    table = models.RequestSpec.__table__
    query = sa.select(table.c.instance_uuid, table.c.spec).where(
        table.c.instance_uuid.in_(guests)
    )
    return {
        uuid: stored.load(text) for uuid, text in connection.execute(query)
    }
