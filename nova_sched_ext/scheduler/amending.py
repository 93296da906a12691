"""Runs the prefilters on a query."""

from collections.abc import Iterable
from typing import Any, Protocol

from oslo_log import log as logging

from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


class Amender(Protocol):
    """What is needed of a ``prefilters.base.Prefilter``."""

    def acts_on(self, request: Request) -> bool: ...
    def amend(self, query: Query, request: Request) -> None: ...


def amend(
    resources: Any, prefilters: Iterable[Amender], request: Request
) -> Query:
    """An amended copy of nova's ResourceRequest, noted in the facts."""
    query = Query(resources)
    for prefilter in prefilters:
        try:
            if prefilter.acts_on(request):
                prefilter.amend(query, request)
        except Exception:
            # The request can go on, because the prefilter's filter still
            # judges every host that Placement offers.
            LOG.exception('%s failed', type(prefilter).__name__)
    request.facts.queries.append(query)
    return query
