"""The server group of one request, counted by host and failure domain."""

from collections.abc import Iterable

from oslo_log import log as logging

from nova_sched_ext.policy import spread
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler.facts.base import PLACEMENT
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


class Group:
    """The filter and the weigher share it, so the members are read once."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.domains = aggregates.FailureDomains(request)
        self.members = request.facts.members()
        # A Placement that is down has been logged already.
        if down := set(self.members.unreadable) - {PLACEMENT}:
            LOG.warning(
                'Cannot count every member of the server group: %s cannot '
                'be read. A failure domain cap refuses every host.',
                ', '.join(sorted(down)),
            )

    def refresh(self) -> bool:
        """Read the members again; False if that failed."""
        fresh = self._request.facts.members()
        if fresh.unreadable:
            return False
        self.members = fresh
        return True

    def tally(
        self, heading_for: Iterable[tuple[str, str]] = ()
    ) -> spread.Tally:
        """The other members, this request's earlier picks included.

        :param heading_for: (guest, host) for picks that are not claimed yet.
        """
        places = dict(self.members.hosts)
        for guest, host in heading_for:
            places[guest] = {*places.get(guest, ()), host}
        tally = spread.Tally(self.domains.of)
        for hosts in places.values():
            tally.add(hosts)
        for pick in self._request.picks:
            tally.add([pick.host.name])
        return tally
