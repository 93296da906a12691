"""Where a guest can go, best first. Hosts are judged only as far as needed."""

from collections.abc import Callable, Iterator, Sequence
import dataclasses
import itertools

import numpy

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.evaluator.placement_request import PlacementRequest
from nova_sched_ext.planner.by_load import Numbers
from nova_sched_ext.planner.draft import EVACUATE
from nova_sched_ext.planner.draft import LIVE
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option

#: How many hosts the weighers compare for all of a command's guests together.
_WEIGHINGS = 4000

#: For a member of a server group: is the host of this name of any use?
Wanted = Callable[[groups.Layout, str], bool]


def pools_for(draft: Draft, guest: model.Guest) -> list[load.Pool]:
    """Only an evacuation leaves the zone, and only if the guest named none."""
    zone, cell = draft.state.home_zone(guest), draft.host_of(guest).cell
    if not guest.zone and (draft.evacuating or guest.host in draft.dead):
        return [pool for pool in draft.by_load.pools if pool[1] == cell]
    return [(zone, cell)]


def open_to(draft: Draft, guest: model.Guest) -> Mask:
    """The hosts in its pools that are in service, and not closed."""
    return draft.by_load.in_pools(pools_for(draft, guest)) & draft.is_open


def hosts_for(draft: Draft, guest: model.Guest) -> list[str]:
    """The UUIDs of the hosts that are open to it, emptiest first."""
    return draft.by_load.emptiest(open_to(draft, guest))


def emptiest(
    draft: Draft,
    guest: model.Guest,
    wanted: Wanted | None = None,
    among: Mask | None = None,
) -> Iterator[Option]:
    """A guest without devices is offered the hosts with free devices last."""
    key = draft.by_load.loads() + _devices_last(draft, guest)
    return by_key(draft, guest, key, wanted, among)


def weighed(
    draft: Draft,
    guest: model.Guest,
    wanted: Wanted | None = None,
) -> Iterator[Option]:
    """In the order of the cloud's weighers, a shortlist at a time.

    The more guests the command moves, the shorter is the list for each. With
    thousands, the hosts' loads alone decide.
    """
    state, hosts = draft.state, open_to(draft, guest)
    if not (question := draft.question(guest)):
        return iter(())
    key = draft.by_load.loads_with(question.screen.needs)
    if load.packs(state, state.hosts[hosts.argmax()]):
        key = -key
    key += _devices_last(draft, guest)
    size = _WEIGHINGS // (draft.moving or len(state.guests))
    hosts &= question.hopeful()
    return _options(draft, guest, hosts, key, wanted, size if size > 2 else 0)


def by_key(
    draft: Draft,
    guest: model.Guest,
    key: Numbers,
    wanted: Wanted | None = None,
    among: Mask | None = None,
) -> Iterator[Option]:
    """The host with the lowest key first, of those equally disliked."""
    if not (question := draft.question(guest)):
        return iter(())
    hosts = open_to(draft, guest) if among is None else among
    return _options(draft, guest, hosts & question.hopeful(), key, wanted)


def with_its_cpu(draft: Draft, guest: model.Guest, hosts: Mask) -> Mask:
    """Those of these hosts whose CPUs allow a live move of the guest."""
    state, source, kinds = (
        draft.state,
        draft.host_of(guest),
        draft.by_load.cpus,
    )
    for host, alike in kinds if len(kinds) > 1 else ():
        if cpu_models.judge(state, guest, source, host).refusal:
            hosts = hosts & ~alike
    return hosts


def dislike(
    draft: Draft, guest: model.Guest, layout: groups.Layout | None
) -> tuple[list[Numbers], list[Numbers]]:
    """What speaks against each host, the gravest point first.

    The first list is graver than a host's measured use, and the second less.
    """
    state, source = draft.state, draft.host_of(guest)
    grave, slight = list[Numbers](), list[Numbers]()
    if guest.host in draft.dead:
        grave.append(~draft.by_load.in_pools([load.pool_of(state, source)]))
    if len(draft.by_load.cpus) > 1:
        action = next(iter(draft.actions(guest)), '')
        doubts = draft.evaluator.table.mask(())
        for host, alike in draft.by_load.cpus:
            if mobility.doubt(state, guest, source, host, action):
                doubts |= alike
        grave.append(doubts)
    if draft.is_preferred is not None:
        slight.append(~draft.is_preferred)
    if layout:
        on_host, in_rack = draft.by_load.ranks(layout)
        grave.append(on_host)
        slight.append(in_rack)
    if guest.host in draft.dead:
        # Guests that start on one host compete for it, and fail together.
        slight += [_devices_last(draft, guest) > 0, _evacuees(draft)]
    return grave, slight


def _evacuees(draft: Draft) -> Numbers:
    position = draft.evaluator.table.position
    reached = [
        position[draft.host_of(made.after).uuid]
        for made in draft.moves
        if made.action == EVACUATE
    ]
    return numpy.bincount(numpy.array(reached, int), minlength=len(position))


def _devices_last(draft: Draft, guest: model.Guest) -> Numbers:
    """What to add to a load, to put hosts with free devices behind others."""
    kept: Numbers = draft.by_load.kept()
    return kept * (0 if guests.has_devices(guest) else 1e6)


def _options(
    draft: Draft,
    guest: model.Guest,
    hosts: Mask,
    key: Numbers,
    wanted: Wanted | None,
    shortlist: int = 0,
) -> Iterator[Option]:
    """Live before cold, then by ``dislike``, then the lowest key first.

    Between two options, the State must be as it was at the first.
    """
    if not hosts.any():
        return
    layout, nodes = draft.layout(guest), draft.state.nodes
    grave, slight = dislike(draft, guest, layout)
    offered: set[str] = set()

    def is_worth_asking(uuid: str) -> bool:
        return not (
            uuid in offered
            or (wanted and layout and not wanted(layout, nodes[uuid].name))
            or draft.objection(guest, layout, nodes[uuid], action)
        )

    def in_order(tier: Numbers) -> Iterator[str]:
        uuids = draft.evaluator.table.uuids
        numbers = _sampled(tier, key, shortlist)
        asked = filter(is_worth_asking, map(uuids.__getitem__, numbers))
        if not shortlist:
            return asked
        return _by_weight(_alone(draft, guest, action), asked, shortlist)

    for action in draft.actions(guest):
        usable = with_its_cpu(draft, guest, hosts) if action == LIVE else hosts
        for alike in _split(numpy.flatnonzero(usable), grave):
            tiers = map(in_order, _split(alike, slight))
            for uuid in _cool_first(
                draft, guest, itertools.chain.from_iterable(tiers)
            ):
                found = draft.judge(guest, [uuid], layout)[uuid]
                if isinstance(found, Option) and found.action == action:
                    offered.add(uuid)
                    yield found


def _cool_first(
    draft: Draft, guest: model.Guest, hosts: Iterator[str]
) -> Iterator[str]:
    """Measured use is slow to work out, so it is asked only as needed."""
    heats = {}
    is_measured = draft.use and not draft.evacuating
    for uuid in hosts:
        host = draft.state.nodes[uuid]
        if heat := is_measured and draft.use.overheats(guest, host):
            heats[uuid] = int(heat)
        else:
            yield uuid
    yield from sorted(heats, key=heats.__getitem__)


def _split(order: Numbers, points: Sequence[Numbers]) -> Iterator[Numbers]:
    if len(order) and not points:
        yield order
        return
    while len(order):
        values = points[0][order]
        is_best = values == values.min()
        yield from _split(order[is_best], points[1:])
        order = order[~is_best]


def _sampled(hosts: Numbers, key: Numbers, size: int) -> Iterator[int]:
    """The first shortlist is half the best by the key, and half a sample.

    A weigher may care for something else, or shun the emptiest hosts.
    """
    keys = key[hosts]
    # The best host usually takes the guest, so sort only if it does not.
    yield hosts[keys.argmin()]
    hosts = hosts[numpy.argsort(keys, kind='stable')]
    if 0 < size < len(hosts):
        half = size // 2
        sample = hosts[half :: len(hosts) // half]
        hosts = numpy.concatenate([hosts[:half], sample, hosts])
    yield from itertools.islice(dict.fromkeys(hosts.tolist()), 1, None)


def _by_weight(
    question: PlacementRequest, hosts: Iterator[str], shortlist: int
) -> Iterator[str]:
    while batch := list(itertools.islice(hosts, shortlist)):
        ranked = [fit.host for fit in question.ranked(batch)]
        yield from dict.fromkeys(ranked + batch)


def _alone(draft: Draft, guest: model.Guest, action: str) -> PlacementRequest:
    # The tiers weigh the guest's group. Without it, guests of one shape share
    # their verdicts and weights.
    alone = dataclasses.replace(guest, group=None) if guest.group else guest
    return draft.ask(alone, action)
