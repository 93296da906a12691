from collections.abc import Callable, Mapping, Sequence
import random
import zlib

import nova.conf

from nova_sched_ext.policy import load
from nova_sched_ext.policy import multipliers
from nova_sched_ext.policy import ranking
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.weighing import inflight
from nova_sched_ext.scheduler.weighing.fullness import Fullness
from nova_sched_ext.weights import base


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
        if group and field(group, 'policy') == 'soft-affinity':
            return None
        # A group's policy outvotes load, so its pick cannot be foreseen here.
        announce = _has_parallel_requests(request) and not (
            group or request.choosing_alternates
        )
        by_state = self._multipliers(request)
        scores: dict[Host, float] = {}
        fullness = request.once(Fullness)
        with inflight.LOCK:
            keys = fullness.of(hosts, by_state)
            for pack, ranked, their_keys in _by_goal(hosts, keys, by_state):
                ranks = _rank(request, ranked, their_keys, pack)
                if ranks and announce:
                    announce = False
                    _announce(request, ranked[ranks.index(max(ranks))])
                if pack:
                    # A negative multiplier favours the lowest score.
                    ranks = [1 - rank for rank in ranks]
                if ranked is hosts:
                    return ranks
                scores.update(zip(ranked, ranks, strict=False))
        return [scores.get(host, 0.0) for host in hosts]


def _has_parallel_requests(request: Request) -> bool:
    """False in the tools and in report mode, where our pick is not used."""
    return request.facts.parallel and request.settings.enforcing


Keys = list[load.Key | None]


def _by_goal(
    hosts: list[Host], keys: Keys, by_state: aggregates.PerHost[float]
) -> list[tuple[bool, list[Host], Keys]]:
    """Splits the hosts to spread over from those to pack, by multiplier."""
    if by_state.everywhere is not None:
        same = by_state.everywhere
        return [(same < 0, hosts, keys)] if same else []
    goals: list[tuple[bool, list[Host], Keys]] = [
        (False, [], []),
        (True, [], []),
    ]
    for host, key in zip(hosts, keys, strict=True):
        if multiplier := by_state[host.state]:
            _, their_hosts, their_keys = goals[multiplier < 0]
            their_hosts.append(host)
            their_keys.append(key)
    return goals


def _rank(
    request: Request, hosts: list[Host], keys: Keys, pack: bool
) -> list[float]:
    """Scores with 1 for the best host, or none if no host's load is known."""
    known = [key for key in keys if key is not None]
    if not known:
        return []
    if len(known) < len(keys):
        middle = sorted(known)[len(known) // 2]
        known = [middle if key is None else key for key in keys]
    lots = _tie_breakers(request, hosts, pack)
    return ranking.scores_without_ties(known, lots)


def _announce(request: Request, best: Host) -> None:
    """Tell other threads of the likely pick before they can weigh."""
    if best.candidates:
        inflight.begin(request, best, best.candidates[0])


def _tie_breakers(
    request: Request, hosts: list[Host], pack: bool
) -> Sequence[float]:
    """Random numbers, so that parallel workers do not all pick the same host.

    Packing and an affinity group do want the same host, and get fixed ones.
    """
    if not _has_parallel_requests(request):
        return range(len(hosts), 0, -1)
    group = field(request.spec, 'instance_group')
    together = group and field(group, 'policy') == 'affinity'
    if pack or together:
        seed = field(group, 'uuid') if together else ''
        return [zlib.crc32(f'{seed}{host.uuid}'.encode()) for host in hosts]
    return [random.random() for _ in hosts]
