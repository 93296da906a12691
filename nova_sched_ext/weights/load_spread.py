from collections.abc import Callable, Mapping, Sequence
import random
import zlib

import nova.conf

from nova_sched_ext.policy import load
from nova_sched_ext.policy import multipliers
from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.scheduler.weighing.fullness import Fullness
from nova_sched_ext.weights import base

Keys = list[load.Key | None]


class LoadSpreadWeigher(base.RankWeigher):
    """Prefer the host whose fullest resource would be the least full."""

    multiplier_name = multipliers.LOAD
    _other_keys = multipliers.RESOURCES

    def _multiplier_rule(
        self, default: float
    ) -> Callable[[Sequence[Mapping[str, str]]], float]:
        options = multipliers.read(nova.conf.CONF)
        return lambda metadata: multipliers.load_in_force(options, metadata)

    def score(self, request: Request, hosts: list[Host]) -> list[float] | None:
        group = field(request.spec, 'instance_group')
        if field(group, 'policy') == 'soft-affinity':
            return None
        # Other threads are told of the likely pick before they can weigh. A
        # group's policy outvotes load, so its pick cannot be foreseen here.
        announce = _has_parallel_requests(request) and not (
            group or request.choosing_alternates
        )
        by_state = request.once(self._multipliers)
        scores = dict.fromkeys(hosts, 0.0)
        fullness = request.once(Fullness)
        with inflight.LOCK:
            keys = dict(zip(hosts, fullness.of(hosts, by_state), strict=True))
            # An aggregate may pack while the rest of the cloud spreads, so
            # the hosts of each sign of the multiplier are ranked apart.
            for sign in 1, -1:
                ranked = [h for h in hosts if sign * by_state[h.state] > 0]
                pack = sign < 0
                ranks = _rank(request, ranked, [keys[h] for h in ranked], pack)
                if ranks and announce:
                    announce = False
                    best = ranked[ranks.index(max(ranks))]
                    if best.candidates:
                        inflight.begin(request, best, best.candidates[0])
                if pack:
                    # A negative multiplier favours the lowest score.
                    ranks = [1 - rank for rank in ranks]
                scores.update(zip(ranked, ranks, strict=False))
        return list(scores.values())


def _has_parallel_requests(request: Request) -> bool:
    """The tools have none, and in report mode our pick is not used."""
    return request.facts.parallel and request.settings.enforcing


def _rank(
    request: Request, hosts: list[Host], keys: Keys, pack: bool
) -> list[float]:
    """Scores with 1 for the best host, or none if no host's load is known."""
    known = [key for key in keys if key is not None]
    if not known:
        return []
    if len(known) < len(keys):
        # A host whose load is not known is ranked in the middle.
        middle = sorted(known)[len(known) // 2]
        known = [middle if key is None else key for key in keys]
    lots = _tie_breakers(request, hosts, pack)
    return ranking.scores_without_ties(known, lots)


def _tie_breakers(
    request: Request, hosts: list[Host], pack: bool
) -> Sequence[float]:
    """Random numbers, so that parallel workers do not all pick the same host.

    Packing and an affinity group do want the same host, and get fixed ones.
    """
    if not _has_parallel_requests(request):
        return range(len(hosts), 0, -1)
    group = field(request.spec, 'instance_group')
    together = field(group, 'policy') == 'affinity'
    if pack or together:
        seed = field(group, 'uuid') if together else ''
        return [zlib.crc32(f'{seed}{host.uuid}'.encode()) for host in hosts]
    return [random.random() for _ in hosts]
