from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler.facts.base import PLACEMENT
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.group import Group
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.scheduler.weighing import multi_create_fit
from nova_sched_ext.scheduler.weighing.devices import Devices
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
        devices = request.once(Devices)
        if policy in _APART:
            return ranking.scores(
                [
                    (
                        h.contested or devices.would_fail(h),
                        tally.crowding(h.name),
                    )
                    for h in hosts
                ]
            )
        # The first member decides for all the others.
        guests = len(request.guests) or field(request.spec, 'num_instances')
        decides = bool(guests) and guests > 1 and not tally.per_host
        return ranking.scores(
            [
                (
                    h.contested or devices.would_fail(h),
                    -tally.per_host[h.name],
                    decides and not multi_create_fit.holds(request, h, guests),
                )
                for h in hosts
            ]
        )
