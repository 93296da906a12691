"""The server group of one request, counted by host and failure domain."""

from collections.abc import Iterable

from oslo_log import log as logging

from nova_sched_ext.policy import spread
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler import members
from nova_sched_ext.scheduler.request import Request

LOG = logging.getLogger(__name__)


class Group:
    """Shared by the filter and the weigher, so the group is read once."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.domains = aggregates.FailureDomains(request)
        self.members = members.locate(request)
        # A Placement that is down has been logged already.
        if down := set(self.members.unreadable) - {members.PLACEMENT}:
            LOG.warning(
                'Cannot count every member of the server group: %s cannot '
                'be read. A failure domain cap refuses every host.',
                ', '.join(sorted(down)),
            )

    def refresh(self) -> bool:
        """Read the members again; False if that failed."""
        fresh = members.locate(self._request)
        if fresh.unreadable:
            return False
        self.members = fresh
        return True

    def tally(self, also_on: Iterable[str] = ()) -> spread.Tally:
        """The other members, this request's earlier picks included."""
        tally = spread.Tally(self.domains.of)
        for hosts in self.members.hosts.values():
            tally.add(hosts)
        for host in (*(p.host.name for p in self._request.picks), *also_on):
            tally.add([host])
        return tally
