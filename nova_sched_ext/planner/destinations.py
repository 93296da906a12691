"""Where a guest can go, best first. Hosts are judged only as far as needed."""

from collections.abc import Callable, Iterable, Iterator
import dataclasses
import heapq
import itertools

import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator.question import Question
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option

#: How many hosts the weighers compare at a time, unless the caller says.
SHORTLIST = 32
_LARGEST_BATCH = 64
#: More hosts than this take too long to rank anew for every guest.
_MOST_RANKED_EACH_TIME = 128

#: For a member of a server group: is the host of this name of any use?
Wanted = Callable[[groups.Layout, str], bool]


def hosts_for(draft: Draft, guest: model.Guest) -> list[str]:
    """The UUIDs of the open hosts that it may move to, emptiest first."""
    return list(_each_host_for(draft, guest))


def _each_host_for(draft: Draft, guest: model.Guest) -> Iterator[str]:
    """Most guests take one of the first hosts, so the rest are not visited."""
    # These are copies, since trying an option reorders the originals.
    pools = [list(draft.by_load.of(pool)) for pool in pools_for(draft, guest)]
    entries = pools[0] if len(pools) == 1 else heapq.merge(*pools)
    closed = draft.closed
    return (entry.uuid for entry in entries if entry.uuid not in closed)


def pools_for(draft: Draft, guest: model.Guest) -> list[load.Pool]:
    """Only an evacuation leaves the zone, and only if the guest named none."""
    zone, cell = load.pool_of(draft.state, draft.host_of(guest))
    if not guest.zone and (draft.evacuating or guest.host in draft.dead):
        return [pool for pool in draft.by_load.racks if pool[1] == cell]
    return [(zone, cell)]


def emptiest(
    draft: Draft,
    guest: model.Guest,
    wanted: Wanted | None = None,
    hosts: Iterable[str] | None = None,
) -> Iterator[Option]:
    """A guest without devices is offered the hosts with free devices last."""
    hosts = _each_host_for(draft, guest) if hosts is None else hosts
    if draft.by_load.with_devices and not guests.has_devices(guest):
        kept = set(draft.by_load.with_devices)
        tiers = _tiers(iter(hosts), lambda uuid: (uuid in kept,))
        hosts = itertools.chain.from_iterable(tiers)
    return options(draft, guest, hosts, wanted)


def weighed(
    draft: Draft,
    guest: model.Guest,
    wanted: Wanted | None = None,
    shortlist: int = SHORTLIST,
) -> Iterator[Option]:
    """In the order of the cloud's weighers, a shortlist at a time.

    The first shortlist has the emptiest hosts or, if the cloud packs, the
    fullest.
    """
    state, hosts = draft.state, hosts_for(draft, guest)
    if hosts and load.packs(state, state.nodes[hosts[0]]):
        hosts.reverse()
    if shortlist >= len(hosts) > _MOST_RANKED_EACH_TIME:
        hosts, shortlist = _as_lately_ranked(draft, guest, hosts), SHORTLIST
    if draft.preferred:
        hosts.sort(key=draft.preferred.__contains__, reverse=True)
    return options(draft, guest, hosts, wanted, shortlist)


def _as_lately_ranked(
    draft: Draft, guest: model.Guest, hosts: list[str]
) -> list[str]:
    """The hosts in an order that is at most half a shortlist of moves old."""
    if not (actions := draft.actions(guest)):
        return hosts
    question = _ask_alone(draft, guest, actions[-1])
    key = question.shape, pools_for(draft, guest)
    now = key, 2 * len(draft.moves) // SHORTLIST
    if draft.ranking[0] != now:
        fits = enumerate(question.ranked(hosts))
        draft.ranking = now, {fit.host: place for place, fit in fits}
    places = draft.ranking[1]
    return sorted(hosts, key=lambda uuid: places.get(uuid, len(places)))


def options(
    draft: Draft,
    guest: model.Guest,
    hosts: Iterable[str],
    wanted: Wanted | None = None,
    shortlist: int = 0,
) -> Iterator[Option]:
    """Live before cold, then by ``dislike``, then in the order given.

    Between two options, the State must be as it was at the first.
    """
    state, actions = draft.state, draft.actions(guest)
    if not actions:
        return
    question, layout = draft.ask(guest, actions[-1]), draft.layout(guest)
    setting, refused = draft.refused.get(question.shape, (None, {}))
    if setting != (now := question.beyond_hosts()):
        refused = {}
        draft.refused[question.shape] = now, refused
    versions = state.versions
    left = (uuid for uuid in hosts if refused.get(uuid) != versions[uuid])
    # On a full cloud this spares the evaluator most hosts. It is not worth it
    # if the weighers ask about every host anyway.
    if shortlist < len(state.nodes):
        own = guest.allocations.get(draft.host_of(guest).uuid, {})
        memory_mb = own.get(orc.MEMORY_MB, 0)
        left = (u for u in left if state.free(u, orc.MEMORY_MB) >= memory_mb)
    if wanted and layout:
        left = (u for u in left if wanted(layout, state.nodes[u].name))
    cold = []
    for tier in _tiers(left, dislike(draft, guest, layout)):
        if shortlist:
            tier = _by_weight(draft, guest, actions[-1], tier, shortlist)
        size = 1
        while batch := list(itertools.islice(tier, size)):
            size = min(4 * size, _LARGEST_BATCH)
            for uuid, found in draft.judge(guest, batch, layout).items():
                if isinstance(found, Stop):
                    if found.holds_for_shape:
                        refused[uuid] = versions[uuid]
                elif found.action == actions[0]:
                    yield found
                else:
                    cold.append(found)
    yield from cold


def dislike(
    draft: Draft, guest: model.Guest, layout: groups.Layout | None
) -> Callable[[str], tuple[int, ...]] | None:
    """What speaks against a host that is allowed, the gravest point first.

    Each number is 0 at best. None means that all hosts are equally good.
    """
    state, source = draft.state, draft.host_of(guest)
    dead, zone = guest.host in draft.dead, state.zone_of(source.name)
    if not (layout or dead or draft.preferred or draft.has_mixed_cpus):
        return None
    action = next(iter(draft.actions(guest)), '')
    racks = (draft.by_load.racks.get(p, ()) for p in pools_for(draft, guest))
    best = layout.best_rank(itertools.chain(*racks)) if layout else (0, 0)

    def against(uuid: str) -> tuple[int, ...]:
        host = state.nodes[uuid]
        name = host.name
        on_host, in_rack = layout.rank(name) if layout else best
        return (
            dead and state.zone_of(name) != zone,
            bool(mobility.doubt(state, guest, source, host, action)),
            max(0, on_host - best[0]),
            bool(draft.preferred) and uuid not in draft.preferred,
            max(0, in_rack - best[1]),
        )

    return against


def _tiers(
    hosts: Iterator[str], against: Callable[[str], tuple[int, ...]] | None
) -> Iterator[Iterator[str]]:
    """The hosts in tiers that are equally disliked, the best tier first."""
    worse: dict[tuple[int, ...], list[str]] = {}

    def best() -> Iterator[str]:
        for uuid in hosts:
            if against and any(points := against(uuid)):
                worse.setdefault(points, []).append(uuid)
            else:
                yield uuid

    yield best()
    for points in sorted(worse):
        yield iter(worse[points])


def _by_weight(
    draft: Draft,
    guest: model.Guest,
    action: str,
    hosts: Iterator[str],
    shortlist: int,
) -> Iterator[str]:
    question = _ask_alone(draft, guest, action)
    while batch := list(itertools.islice(hosts, shortlist)):
        ranked = [fit.host for fit in question.ranked(batch)]
        yield from dict.fromkeys(ranked + batch)


def _ask_alone(draft: Draft, guest: model.Guest, action: str) -> Question:
    # The tiers weigh the guest's group. Without it, guests of one shape share
    # their verdicts and weights.
    return draft.ask(dataclasses.replace(guest, group=None), action)
