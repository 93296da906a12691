"""How many guests of each size the cloud runs.

Each worker counts them in the cells' databases, so all workers agree, and a
worker that has just started knows as much as an old one. Only flavors give
sizes, and only operators make flavors. A tenant can therefore add weight to a
size only by running guests of it, within the project's quota.
"""

import collections
from collections.abc import Mapping
import threading
import time
from typing import Any

from nova import context as nova_context
from nova import objects
from oslo_log import log as logging
import sqlalchemy

from nova_sched_ext.scheduler import sizes
from nova_sched_ext.scheduler.sizes import Size

LOG = logging.getLogger(__name__)

# Counting takes longer in a larger cloud, whose mix also changes more slowly.
_FEWEST_REQUESTS_BETWEEN_COUNTS = 10
_GUESTS_PER_REQUEST_BETWEEN_COUNTS = 50
# The count only improves the ranking, so a request does not wait long for it.
_LONGEST_WAIT_SECONDS = 2.0
# After a count that took longer, the databases rest this many times as long.
_REST_AFTER_A_SLOW_COUNT = 20


#: How many guests there are, by availability zone and size.
Counts = Mapping[tuple[str | None, Size], int]


class _Census:
    def __init__(self) -> None:
        self.by_cell: dict[str, Counts] = {}
        #: Other threads read it, so it is replaced and never changed.
        self.total: Counts = {}
        self.requests_until_count = 0
        self.counting = threading.Lock()
        #: After a slow count, the ``time.monotonic()`` of the next one.
        self.resting_until: float | None = None


_census = _Census()


def forget() -> None:
    """A new scheduler in this process may serve another cloud."""
    global _census
    _census = _Census()


def guests_by_size(flavor: Any, zone: str | None = None) -> Mapping[Size, int]:
    """Call it once for each request that reaches the weighers.

    :param flavor: the request's. If no running guest has its size, that size
        counts as one guest until the next count.
    :param zone: the request's. Without one, the guests of all zones count.
    """
    census = _census
    census.requests_until_count -= 1
    if census.requests_until_count <= 0:
        total = collections.Counter[tuple[str | None, Size]]()
        for counts in count_cells().values():
            total.update(counts)
        census.total = total
        census.requests_until_count = max(
            _FEWEST_REQUESTS_BETWEEN_COUNTS,
            total.total() // _GUESTS_PER_REQUEST_BETWEEN_COUNTS,
        )
    found, size = in_zone(census.total, zone), sizes.of_flavor(flavor)
    if size not in found:
        census.total = {**census.total, (zone, size): 1}
    return found


def in_zone(counts: Counts, zone: str | None) -> Mapping[Size, int]:
    """A guest whose zone is unknown counts in every zone."""
    found = collections.Counter[Size]()
    for (its_zone, size), count in counts.items():
        if zone == its_zone or not (zone and its_zone):
            found[size] += count
    return found


def count_cells() -> Mapping[str, Counts]:
    """The latest count of each enabled cell, by its UUID.

    A slow count goes on in the background, and a later call returns it.
    """
    census, rest = _census, _census.resting_until
    if time.monotonic() >= (rest or 0) and census.counting.acquire(False):
        thread = threading.Thread(target=_count, args=[census], daemon=True)
        thread.start()
        thread.join(0 if rest else _LONGEST_WAIT_SECONDS)
    return census.by_cell


def _count(census: _Census) -> None:
    started = time.monotonic()
    try:
        context = nova_context.get_admin_context()
        cells = objects.CellMappingList.get_by_disabled(context, False)
        answers = nova_context.scatter_gather_cells(
            context,
            [cell for cell in cells if not cell.is_cell0()],
            nova_context.CELL_TIMEOUT,
            _count_cell,
        )
        failed = nova_context.is_cell_failure_sentinel
        census.by_cell = {
            uuid: census.by_cell.get(uuid, {}) if failed(counts) else counts
            for uuid, counts in answers.items()
        }
    except Exception:
        LOG.exception('Cannot count the guests; keep_room uses its last count')
    finally:
        took, census.resting_until = time.monotonic() - started, None
        if took > _LONGEST_WAIT_SECONDS:
            census.resting_until = started + took * _REST_AFTER_A_SLOW_COUNT
        census.counting.release()


def _count_cell(context: Any) -> Counts:
    """Counts the guests of each flavor, and loads one of them for its size."""
    # Imported here so that a nova which has moved its tables still starts.
    from nova.db.main import api as db
    from nova.db.main import models

    table = models.Instance
    columns = sqlalchemy.func.min(table.uuid), sqlalchemy.func.count()
    alike = (
        table.availability_zone,
        table.instance_type_id,
        table.vcpus,
        table.memory_mb,
    )
    with db.get_context_manager(context).reader.using(context):
        query = db.model_query(context, table, columns, read_deleted='no')
        like_it = dict(
            query.filter(table.host.is_not(None)).group_by(*alike).all()
        )
    counts = collections.Counter[tuple[str | None, Size]]()
    if like_it:
        for sample in objects.InstanceList.get_by_filters(
            context, {'uuid': list(like_it)}, expected_attrs=['flavor']
        ):
            if sample.flavor:
                key = sample.availability_zone, sizes.of_flavor(sample.flavor)
                counts[key] += like_it[sample.uuid]
    return counts
