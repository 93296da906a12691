"""How many guests of each size the cloud runs.

Each worker counts them in the cells' databases, so all workers agree, and a
worker that has just started knows as much as an old one. Only flavors give
sizes, and only operators make flavors. A tenant can therefore add weight to a
size only by running guests of it, within the project's quota.
"""

import collections
from collections.abc import Mapping
import threading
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
_TIMEOUT_SECONDS = 2


#: How many guests there are, by availability zone and size.
Counts = Mapping[tuple[str | None, Size], int]


class _Census:
    def __init__(self) -> None:
        self.by_cell: dict[str, Counts] = {}
        #: Other threads read it, so it is replaced and never changed.
        self.total: Counts = {}
        self.requests_until_count = 0
        self.counting = threading.Lock()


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
    if census.requests_until_count <= 0 and census.counting.acquire(False):
        try:
            _count_again(census)
        finally:
            census.counting.release()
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


def count_cells() -> Mapping[str, Counts | None]:
    """By the UUID of each enabled cell; None for one that did not answer."""
    context = nova_context.get_admin_context()
    cells = objects.CellMappingList.get_by_disabled(context, False)
    answers = nova_context.scatter_gather_cells(
        context,
        [cell for cell in cells if not cell.is_cell0()],
        _TIMEOUT_SECONDS,
        _count_cell,
    )
    return {
        uuid: None if nova_context.is_cell_failure_sentinel(answer) else answer
        for uuid, answer in answers.items()
    }


def _count_again(census: _Census) -> None:
    try:
        census.by_cell = {
            uuid: census.by_cell.get(uuid, {}) if counts is None else counts
            for uuid, counts in count_cells().items()
        }
    except Exception:
        LOG.exception('Cannot count the guests; keep_room uses its last count')
    total = collections.Counter[tuple[str | None, Size]]()
    for counts in census.by_cell.values():
        total.update(counts)
    census.total = total
    census.requests_until_count = max(
        _FEWEST_REQUESTS_BETWEEN_COUNTS,
        total.total() // _GUESTS_PER_REQUEST_BETWEEN_COUNTS,
    )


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
