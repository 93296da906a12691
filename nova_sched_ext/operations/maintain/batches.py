"""Chooses the hosts that are emptied together next, and plans their moves."""

import collections
from collections.abc import Collection, Iterable, Iterator, Sequence
import dataclasses
import enum
import math

from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator.host_table import Column
from nova_sched_ext.evaluator.host_table import Mask
from nova_sched_ext.operations.maintain import skips
from nova_sched_ext.operations.maintain.timing import Timing
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.draft import LIVE
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.progress import Progress

# After so many hosts of a zone did not fit into a batch, no more are tried.
_MISSES_IN_A_POOL = 3

#: Hosts of one generation take each other's running guests.
Generation = tuple[int, cpu_models.CPU]


class _Later(enum.Enum):
    """Why a host is neither emptied now nor skipped."""

    NO_ROOM_YET = enum.auto()
    NO_TIME_LEFT = enum.auto()


class HostQueue:
    """The hosts that wait for their turn, by name."""

    def __init__(
        self, hosts: Iterable[str], size: int, timing: Timing | None = None
    ) -> None:
        self.size = size
        self.timing = timing or Timing()
        #: The run whose mark on a host does not keep this queue off it.
        self.owner: str | None = None
        #: Whether a new window might give a batch where the last try did not.
        self.out_of_time = False
        self.waiting = dict.fromkeys(hosts)
        #: Those that could not be emptied at their last try.
        self.skipped: dict[str, skips.Skip] = {}
        #: For a host, the destinations that nova refused its guests.
        self.avoided = collections.defaultdict[str, set[str]](set)
        #: For a host, what nova said when it last refused such moves.
        self.refusals: dict[str, list[str]] = {}
        # These did not fit beside others, so they begin the next batch.
        self._crowded_out: list[str] = []
        #: Those that were skipped, and have had or get a second try.
        self.tried_twice: set[str] = set()
        self._fleet: _Fleet | None = None

    def finish(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self.waiting.pop(host, None)

    def give_up(self, skip: skips.Skip) -> None:
        self._skip(skip)
        self.tried_twice.add(skip.host)

    def reconsider(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            if self.skipped.pop(host, None):
                self.waiting[host] = None

    def reconsider_once(self) -> None:
        """The moves since a host was skipped may have made room for it."""
        again = self.skipped.keys() - self.tried_twice
        self.tried_twice |= again
        self.reconsider(sorted(again))

    def rehearse(
        self, draft: Draft, progress: Progress
    ) -> Iterator[tuple[int, plan.Plan]]:
        """Every batch with its window, as if each went as planned."""
        total, settled = len(self.waiting), 0
        window, seconds, used = 1, self.timing.window_seconds, set[int]()
        while self.waiting:
            # A skipped host may get a second try.
            settled = max(settled, total - len(self.waiting))
            progress('Planning', settled, total)
            if batch := self.next_batch(draft, seconds):
                self.finish(batch.disable)
                draft.state.forget_undo()
                if window not in used:
                    # A real run keeps this in hand after its first batch.
                    seconds -= self.timing.margin
                used.add(window)
                seconds -= self.timing.of_batch(batch.moves)
                yield window, batch
            elif self.out_of_time:
                window, seconds = window + 1, self.timing.window_seconds
            if not self.waiting:
                self.reconsider_once()

    def next_batch(
        self,
        draft: Draft,
        seconds: float = math.inf,
        first: Collection[str] = (),
        patching: Collection[str] = (),
    ) -> plan.Plan | None:
        """A drain of the hosts in its ``disable``, made in the draft.

        It is None if each host that was tried had to be skipped or to wait.

        :param seconds: what is left of the window.
        :param first: hosts that are disabled for their turn already.
        :param patching: hosts on which the program began and did not succeed.
            They may be down, and no further host is taken along with them.
        """
        self.out_of_time = self.has_no_time(seconds)
        if self.out_of_time:
            return None
        if not self._fleet or self._fleet.state is not draft.state:
            self._fleet = _Fleet(draft)
        batch = _Batch(draft, self._fleet, self, seconds)
        candidates = []
        for name in [n for n in patching if n in self.waiting] or list(
            self.waiting
        ):
            if skip := self._fleet.ruled_out(
                name, self.owner, name in patching
            ):
                self._skip(skip)
            else:
                candidates.append(name)
        urgent = dict.fromkeys([*first, *self._crowded_out])
        order = sorted(
            self._fleet.in_order(candidates),
            key=lambda name: name not in urgent,
        )
        self._crowded_out = []
        self._fill(batch, order, exempt=patching)
        if not (batch.hosts or self.out_of_time) and all(
            name in self.waiting for name in order
        ):
            # Each of these hosts waits for another of them.
            self._fill(batch, order, exempt=order)
        return batch.finish()

    def has_no_time(self, seconds: float) -> bool:
        """Whether only a new window has time even for an empty host."""
        return seconds < self.timing.host_seconds <= self.timing.window_seconds

    def _skip(self, skip: skips.Skip) -> None:
        self.finish([skip.host])
        if self.avoided.get(skip.host):
            # The plan had hosts for these guests, until nova refused them.
            skip = skips.for_cause(skip.host, skips.MOVE_FAILED, skip.unplaced)
        advice = [*self.refusals.get(skip.host, ()), *skip.advice]
        self.skipped[skip.host] = dataclasses.replace(skip, advice=advice)

    def _fill(
        self, batch: '_Batch', order: Sequence[str], exempt: Collection[str]
    ) -> None:
        """:param exempt: the hosts that cannot wait for newer ones."""
        misses = collections.Counter[load.Pool]()
        for turn, name in enumerate(order):
            room, pool = self.size - len(batch.hosts), batch.pool_of(name)
            if not room:
                break
            if name in batch.entered or misses[pool] >= _MISSES_IN_A_POOL:
                continue
            is_alone = pool not in map(batch.pool_of, batch.hosts)
            upcoming = order[turn + 1 : turn + room]
            result = batch.add(name, upcoming, is_alone, name in exempt)
            if isinstance(result, skips.Skip):
                self._skip(result)
            elif result is _Later.NO_TIME_LEFT:
                self.out_of_time = True
                misses[pool] += 1
            elif result and not is_alone:
                self._crowded_out.append(name)
                misses[pool] += 1


class _Fleet:
    """The hosts of one reading of the cloud, by name."""

    def __init__(self, draft: Draft) -> None:
        self.state = state = draft.state
        self._table = draft.evaluator.table
        self.nodes: dict[str, list[model.Host]] = {}
        self.pools: dict[str, load.Pool] = {}
        alike = collections.defaultdict(list)
        for node in state.hosts:
            pool = self.pools[node.name] = load.pool_of(state, node)
            self.nodes.setdefault(node.name, []).append(node)
            alike[pool, _generation(node)].append(node.uuid)
        #: The hosts of each generation in each pool.
        self.generations: dict[tuple[load.Pool, Generation], Mask] = {
            key: self._table.mask(uuids) for key, uuids in alike.items()
        }
        self._turns = Column(state, self._turn, int)

    def guests(self, name: str) -> list[model.Guest]:
        on = self.state.guests_on
        return [guest for node in self.nodes[name] for guest in on(node)]

    def mask(self, names: Iterable[str]) -> Mask:
        return self._table.mask(
            node.uuid for name in names for node in self.nodes.get(name, ())
        )

    def ruled_out(
        self, name: str, owner: str | None, may_be_down: bool
    ) -> skips.Skip | None:
        if name not in self.nodes:
            return skips.Skip(name, (), ['Nova no longer lists the host.'])
        node = self.nodes[name][0]
        reason = node.disabled_reason
        if reason and disabling.split(reason)[1] not in (None, owner):
            return skips.Skip(
                name, (), [disabling.how_to_release(name, reason)]
            )
        if not (may_be_down or node.up):
            return skips.of_down_host(name, self.guests(name))
        return None

    def in_order(self, names: Iterable[str]) -> list[str]:
        """The newest and emptiest first, and each zone's share of every batch.

        The guests of a zone's first hosts have no finished host to go to, and
        move twice. This order keeps them few.
        """
        keys, position = self._turns().tolist(), self.state.positions
        pools = collections.defaultdict[load.Pool, list[str]](list)
        for name in sorted(
            sorted(names), key=lambda n: keys[position[self.nodes[n][0].uuid]]
        ):
            pools[self.pools[name]].append(name)
        turns = {
            name: rank / len(hosts)
            for hosts in pools.values()
            for rank, name in enumerate(hosts)
        }
        return sorted(turns, key=turns.__getitem__)

    def _turn(self, node: model.Host) -> tuple[int, int, int]:
        version, cpu = _generation(node)
        return -version, -len(cpu.features), len(self.state.guests_on(node))


class _Batch:
    """Hosts that are all empty in the draft, and the moves that did it."""

    def __init__(
        self, draft: Draft, fleet: _Fleet, queue: HostQueue, seconds: float
    ) -> None:
        self.hosts: list[str] = []
        #: The hosts that took a guest, and so must wait for a later batch.
        self.entered: set[str | None] = set()
        self._state, self._queue, self._seconds = draft.state, queue, seconds
        self._fleet, self._first_move = fleet, len(draft.moves)
        self._is_waiting = fleet.mask(queue.waiting)
        # A guest that goes to a host whose turn is over need not move again.
        self._draft = draft.but(
            is_preferred=~self._is_waiting, moving=len(draft.state.guests)
        )

    def pool_of(self, name: str) -> load.Pool:
        return self._fleet.pools[name]

    def add(
        self, name: str, upcoming: Sequence[str], is_alone: bool, now: bool
    ) -> skips.Skip | _Later | None:
        """Empty one more host, or say why not and change nothing.

        :param upcoming: the hosts that may join the batch after it. They take
            no guest, or as few of them do as is needed.
        :param is_alone: whether the batch has no other host of its zone.
        :param now: whether it must not wait for the turn of newer hosts.
        """
        state, start = self._state, len(self._draft.moves)
        mark = state.mark()
        newer = self._fleet.mask(()) if now else self._without_return(name)
        avoided = self._queue.avoided.get(name, ())
        nodes = self._fleet.nodes[name]
        draft = self._draft.within(~self._fleet.mask([*self.hosts, *avoided]))

        def is_emptied_sparing(hosts: Sequence[str]) -> bool:
            spared = newer | self._fleet.mask(hosts)
            return emptying.try_emptying(draft.within(~spared), nodes)

        while upcoming and not is_emptied_sparing(upcoming):
            upcoming = upcoming[: len(upcoming) // 2]
        if not upcoming and (newer.any() or not is_alone):
            if not is_emptied_sparing(()):
                return _Later.NO_ROOM_YET
        elif not upcoming:
            # The search has failed here once, and would hardly do better.
            hurried = (
                name in self._queue.tried_twice
                and draft.limits.stopping == 'none'
            )
            result = emptying.empty_hosts(
                draft, nodes, all_or_nothing=True, hurried=hurried
            )
            if result.unplaced:
                return skips.explained(draft, nodes, result)
        if (seconds := self._duration()) > self._seconds:
            state.undo(mark)
            if self.hosts or seconds <= self._queue.timing.window_seconds:
                return _Later.NO_TIME_LEFT
            return skips.too_long(name, seconds)
        self.hosts.append(name)
        self.entered.update(m.after.host for m in self._draft.moves[start:])
        return None

    def finish(self) -> plan.Plan | None:
        return self._plan() if self.hosts else None

    def _plan(self) -> plan.Plan:
        nodes = [
            node for name in self.hosts for node in self._fleet.nodes[name]
        ]
        return plans.finish(
            self._draft, 'drain', disable=nodes, first=self._first_move
        )

    def _duration(self) -> float:
        if self._seconds == math.inf:
            return 0.0
        return self._queue.timing.of_batch(self._plan().moves)

    def _without_return(self, name: str) -> Mask:
        """The newer hosts that must keep their room for each other's guests.

        A guest moves live to a newer CPU or hypervisor, and not back. So it
        may go there only once no host of that generation waits for its turn.
        """
        state, source = self._state, self._fleet.nodes[name][0]
        guests = {
            guest.cpu: guest for guest in self._fleet.guests(name)
        }.values()
        found = self._fleet.mask(())
        for (pool, generation), hosts in self._fleet.generations.items():
            other = state.hosts[hosts.argmax()]
            if (
                pool == self.pool_of(name)
                and generation != _generation(source)
                and (hosts & self._is_waiting).any()
                and any(
                    mobility.why_not_to(state, guest, other, source, LIVE)
                    and not mobility.why_not_to(
                        state, guest, source, other, LIVE
                    )
                    for guest in guests
                )
            ):
                found |= hosts
        return found


def _generation(host: model.Host) -> Generation:
    return host.hypervisor_version, cpu_models.of(host)
