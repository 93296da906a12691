"""A cell's services and compute nodes, as plain tuples."""

from collections.abc import Collection
from typing import Any, NamedTuple

from nova.db.main import api as db
from nova.db.main import models

Row = tuple[Any, ...]

NODE_COLUMNS: tuple[str, ...] = tuple(models.ComputeNode.__table__.c.keys())
SERVICE_COLUMNS: tuple[str, ...] = tuple(models.Service.__table__.c.keys())
NODE_UUID = NODE_COLUMNS.index('uuid')


class Rows(NamedTuple):
    services: list[Row]
    nodes: list[Row]
    #: Those of the known nodes that the cell no longer has.
    gone: set[str]


def read(context: Any, uuids: Collection[str] | None, known: set[str]) -> Rows:
    """Nova's two queries, in one transaction.

    :param uuids: the nodes to read; None for all.
    """
    with db.get_context_manager(context).reader.using(context):
        services = _all_columns(context, models.Service).filter(
            models.Service.binary == 'nova-compute'
        )
        nodes = _all_columns(context, models.ComputeNode)
        if uuids is None:
            nodes = nodes.order_by(models.ComputeNode.id)
        else:
            nodes = nodes.filter(models.ComputeNode.uuid.in_(uuids))
        service_rows = list(map(tuple, services.all()))
        node_rows = list(map(tuple, nodes.all()))
        gone = known.difference(row[NODE_UUID] for row in node_rows)
        if gone:
            # A node that this request did not ask for may be deleted or merely
            # full, so check which still exist.
            column = models.ComputeNode.uuid
            existing = db.model_query(context, models.ComputeNode, [column])
            gone.difference_update(uuid for (uuid,) in existing.all())
    return Rows(service_rows, node_rows, gone)


def _all_columns(context: Any, model: Any) -> Any:
    return db.model_query(context, model, list(model.__table__.c))
