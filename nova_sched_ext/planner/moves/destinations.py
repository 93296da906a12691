"""Where a guest can go, best first, judging no more hosts than it takes."""

from collections.abc import Callable, Hashable, Iterable, Iterator
import dataclasses
import heapq
import itertools
import math
import weakref

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import groups
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.planner.evaluator.shape import Shape
from nova_sched_ext.planner.evaluator.verdicts import Stop
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves.by_load import Entry
from nova_sched_ext.planner.moves.draft import Option
from nova_sched_ext.scheduler.rules.spread import SpreadRule

#: A stop at these stages may not hold for the next guest of the same shape.
_ONE_GUEST_ONLY = (
    drafts.PLANNER,
    'request',
    'ServerGroupAffinityFilter',
    'ServerGroupAntiAffinityFilter',
    SpreadRule.filter_name,
)
_LARGEST_BATCH = 64

#: For a host's UUID, its version when it refused a shape.
_Refused = dict[str, int]


class Destinations:
    """Between two options, the State must be as it was at the first."""

    def __init__(self, draft: drafts.Draft) -> None:
        self.draft = draft
        self._state = draft.state
        self._refused = weakref.WeakKeyDictionary[
            Shape, tuple[Hashable, _Refused]
        ]()

    def emptiest(
        self,
        guest: model.Guest,
        wanted: Callable[[groups.Layout, str], bool] | None = None,
        below: float = math.inf,
    ) -> Iterator[Option]:
        """Its group's policy comes first, and live moves before cold ones.

        A plain guest gets the hosts with free devices last.

        :param wanted: for a member of a group, which hosts to consider.
        :param below: the load that a host must be under.
        """
        entries = itertools.takewhile(
            lambda entry: entry.load < below, self._entries(guest)
        )
        hosts: Iterator[str] = (entry.uuid for entry in entries)
        if not guests.has_devices(guest):
            hosts = self._device_hosts_last(hosts)
        return self._options(guest, hosts, wanted)

    def fullest(self, guest: model.Guest) -> Iterator[Option]:
        entries = reversed(self._entries(guest))
        return self._options(guest, (entry.uuid for entry in entries))

    def ranked(self, guest: model.Guest) -> Iterator[Option]:
        """As the cloud's weighers would choose, and then as ``emptiest``."""
        hosts = self.hosts_for(guest)
        alone = dataclasses.replace(guest, group=None)
        best: list[str] = []
        for action in self.draft.actions(guest)[-1:]:
            fits = self.draft.ask(alone, action).ranked(hosts)
            best += [fit.host for fit in fits]
        return self._options(guest, dict.fromkeys([*best, *hosts]))

    def hosts_for(
        self, guest: model.Guest, most: int | None = None
    ) -> list[str]:
        """The UUIDs of the open hosts of its pool, emptiest first."""
        closed = self.draft.closed
        uuids = (e.uuid for e in self._entries(guest) if e.uuid not in closed)
        return list(itertools.islice(uuids, most))

    def move(self, options: Iterable[Option]) -> bool:
        """Take the first that works."""
        return not self.draft.is_full and any(map(self.draft.take, options))

    def pools_for(self, guest: model.Guest) -> list[load.Pool]:
        zone, cell = load.pool_of(self._state, self.draft.host_of(guest))
        if self.draft.evacuating and not guest.zone:
            return [p for p in self.draft.by_load.racks if p[1] == cell]
        return [(zone, cell)]

    def _device_hosts_last(self, hosts: Iterable[str]) -> Iterator[str]:
        kept, later = self.draft.by_load.kept_for_devices, list[str]()
        for uuid in hosts:
            if uuid in kept:
                later.append(uuid)
            else:
                yield uuid
        yield from later

    def _entries(self, guest: model.Guest) -> list[Entry]:
        """A copy, since trying an option reorders the original."""
        pools = list(map(self.draft.by_load.of, self.pools_for(guest)))
        return list(pools[0] if len(pools) == 1 else heapq.merge(*pools))

    def _options(
        self,
        guest: model.Guest,
        hosts: Iterable[str],
        wanted: Callable[[groups.Layout, str], bool] | None = None,
    ) -> Iterator[Option]:
        actions = self.draft.actions(guest)
        if not actions:
            return
        versions = self._state.versions
        refused = self._refused_like(guest, actions[-1])
        hosts = (u for u in hosts if refused.get(u) != versions[u])
        layout = self.draft.layout(guest)
        for tier in self._tiers(guest, layout, hosts, wanted):
            cold, size = [], 1
            while batch := list(itertools.islice(tier, size)):
                size = min(4 * size, _LARGEST_BATCH)
                for uuid, found in self.draft.judge(
                    guest, batch, layout
                ).items():
                    if isinstance(found, Stop):
                        if self._holds_for_shape(guest, found):
                            refused[uuid] = versions[uuid]
                    elif found.action == actions[0]:
                        yield found
                    else:
                        cold.append(found)
            yield from cold

    def _tiers(
        self,
        guest: model.Guest,
        layout: groups.Layout | None,
        hosts: Iterator[str],
        wanted: Callable[[groups.Layout, str], bool] | None,
    ) -> Iterator[Iterator[str]]:
        """The hosts, in tiers that are equally good for the guest's group."""
        if not layout:
            yield hosts
            return
        racks = self.draft.by_load.racks
        best = layout.best_rank(
            itertools.chain(*(racks.get(p, ()) for p in self.pools_for(guest)))
        )
        worse: dict[groups.Rank, list[str]] = {}

        def best_first() -> Iterator[str]:
            for uuid in hosts:
                name = self._state.nodes[uuid].name
                if wanted is None or wanted(layout, name):
                    rank = layout.rank(name)
                    if rank <= best:
                        yield uuid
                    else:
                        worse.setdefault(rank, []).append(uuid)

        yield best_first()
        for rank in sorted(worse):
            yield iter(worse[rank])

    def _refused_like(self, guest: model.Guest, action: str) -> _Refused:
        question = self.draft.ask(guest, action)
        setting = question.beyond_hosts()
        known = self._refused.get(question.shape)
        if known is None or known[0] != setting:
            known = self._refused[question.shape] = setting, {}
        return known[1]

    def _holds_for_shape(self, guest: model.Guest, stop: Stop) -> bool:
        foreign = guest.group and self.draft.evaluator.loaded.has_foreign
        return not foreign and stop.stage not in _ONE_GUEST_ONLY
