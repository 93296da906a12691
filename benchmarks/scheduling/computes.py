"""What the computes write to the database between two requests."""

import json
import random
from typing import Any

from nova.db.main import models
from oslo_utils import timeutils
import sqlalchemy

_NODES = models.ComputeNode.__table__
_SERVICES = models.Service.__table__


class Computes:
    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._random = random.Random(0)

    def report(self, changing: float) -> None:
        """Every service reports, and this share of the nodes changes."""
        now = timeutils.utcnow()
        with self._engine.begin() as connection:
            connection.execute(
                _SERVICES.update().values(
                    report_count=_SERVICES.c.report_count + 1,
                    last_seen_up=now,
                    updated_at=now,
                )
            )
            ids = connection.scalars(
                sqlalchemy.select(_NODES.c.id).order_by(_NODES.c.id)
            ).all()
            count = max(1, round(len(ids) * changing))
            for node in self._random.sample(ids, count):
                _use_a_mebibyte(connection, node)


def _use_a_mebibyte(connection: Any, node: int) -> None:
    """Like a boot, it changes the NUMA text, so nothing can be reused."""
    this = _NODES.c.id == node
    topology = json.loads(
        connection.scalar(
            sqlalchemy.select(_NODES.c.numa_topology).where(this)
        )
    )
    cell = topology['nova_object.data']['cells'][0]
    cell['nova_object.data']['memory_usage'] += 1
    connection.execute(
        _NODES.update()
        .where(this)
        .values(
            numa_topology=json.dumps(topology),
            memory_mb_used=_NODES.c.memory_mb_used + 1,
            free_ram_mb=_NODES.c.free_ram_mb - 1,
            updated_at=timeutils.utcnow(),
        )
    )
