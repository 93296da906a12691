from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler.facts.base import PLACEMENT
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.group import Group
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.weights import base

_APART = ('anti-affinity', 'soft-anti-affinity')
# Nova's affinity filter misses members that are still building, and load
# alone would send the next one elsewhere.
_TOGETHER = ('affinity', 'soft-affinity')


class GroupSpreadWeigher(base.RankWeigher):
    """Spread a group over hosts and racks, or gather it on one host."""

    multiplier_name = 'group_spread_weight_multiplier'

    def score(self, request: Request, hosts: list[Host]) -> list[float] | None:
        asked = field(request.spec, 'instance_group')
        policy = field(asked, 'policy') if asked else None
        if policy not in _APART + _TOGETHER:
            return None
        group = request.once(Group)
        if PLACEMENT in group.members.unreadable:
            return None
        tally = group.tally(inflight.members(request, group.members.read_at))
        if policy in _TOGETHER:
            return ranking.scores([-tally.per_host[h.name] for h in hosts])
        return ranking.scores([tally.crowding(h.name) for h in hosts])
