import random
import statistics
import zlib

from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.scheduler.weighing.fullness import Fullness
from nova_sched_ext.weights import base


class LoadSpreadWeigher(base.RankWeigher):
    """Prefer the host whose CPU pool would be least full with the guest."""

    multiplier_name = 'load_spread_weight_multiplier'

    def score(self, request: Request, hosts: list[Host]) -> list[float] | None:
        group = field(request.spec, 'instance_group')
        if group and field(group, 'policy') == 'soft-affinity':
            return None
        fullness = request.once(Fullness)
        with inflight.LOCK:
            shares = fullness.of(hosts)
            known = [share for share in shares if share is not None]
            if not known:
                return None
            if len(known) < len(shares):
                neutral = statistics.median(known)
                known = [neutral if s is None else s for s in shares]
            scores = ranking.scores_without_ties(
                known, _tie_breakers(request, hosts)
            )
            # With a group, it is not load that decides.
            if request.facts.parallel and not (
                group or request.choosing_alternates
            ):
                self._announce(request, hosts, scores)
        return scores

    def _announce(
        self, request: Request, hosts: list[Host], scores: list[float]
    ) -> None:
        """Tell other threads of the likely pick before they can weigh."""
        best = hosts[scores.index(max(scores))]
        if self.weight_multiplier(best.state) > 0 and best.candidates:
            inflight.begin(request, best, best.candidates[0])


def _tie_breakers(request: Request, hosts: list[Host]) -> list[float]:
    """Left to nova's weighers, a tie would go the same way in every worker.

    That is a herd, which only the members of an affinity group want.
    """
    if not request.facts.parallel:
        return [-position for position in range(len(hosts))]
    group = field(request.spec, 'instance_group')
    if group and field(group, 'policy') == 'affinity':
        seed = field(group, 'uuid')
        return [zlib.crc32(f'{seed}{host.uuid}'.encode()) for host in hosts]
    return [random.random() for _ in hosts]
