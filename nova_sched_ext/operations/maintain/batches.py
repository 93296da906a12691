"""Chooses the hosts that are emptied together next, and plans their moves."""

import collections
from collections.abc import Collection, Iterable, Iterator, Sequence
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.cloud.analysis import load
from nova_sched_ext.operations.maintain import skips
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner import plans
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Progress

# After so many hosts of a zone did not fit into a batch, no more are tried.
_MISSES_IN_A_POOL = 3


class HostQueue:
    """The hosts that wait for their turn, by name."""

    def __init__(self, hosts: Iterable[str], size: int) -> None:
        self.size = size
        self.waiting = dict.fromkeys(hosts)
        #: Those that could not be emptied at their last try.
        self.skipped: dict[str, skips.Skip] = {}
        #: For a host, the destinations that nova refused its guests.
        self.avoided = collections.defaultdict[str, set[str]](set)
        #: For a host, what nova said when it last refused such moves.
        self.refusals: dict[str, list[str]] = {}
        # These did not fit beside others, so they begin the next batch.
        self._crowded_out: list[str] = []
        self._tried_twice: set[str] = set()

    def finish(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self.waiting.pop(host, None)

    def give_up(self, skip: skips.Skip) -> None:
        self._skip(skip)
        self._tried_twice.add(skip.host)

    def reconsider(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            if self.skipped.pop(host, None):
                self.waiting[host] = None

    def reconsider_once(self) -> None:
        """The moves since a host was skipped may have made room for it."""
        again = self.skipped.keys() - self._tried_twice
        self._tried_twice |= again
        self.reconsider(sorted(again))

    def rehearse(
        self, draft: Draft, progress: Progress
    ) -> Iterator[plan.Plan]:
        """Every batch, as if each went as planned."""
        total = len(self.waiting)
        while self.waiting:
            progress('Planning', total - len(self.waiting), total)
            if batch := self.next_batch(draft):
                self.finish(batch.disable)
                draft.state.forget_undo()
                yield batch
            if not self.waiting:
                self.reconsider_once()

    def next_batch(
        self,
        draft: Draft,
        first: Collection[str] = (),
        patching: Collection[str] = (),
    ) -> plan.Plan | None:
        """A drain of the hosts in its ``disable``, made in the draft.

        It is None if each host that was tried had to be skipped.

        :param first: hosts that are disabled for their turn already.
        :param patching: hosts on which the program began and did not succeed.
            They may be down, and no further host is taken along with them.
        """
        names = [name for name in patching if name in self.waiting]
        return self._fill(draft, names or list(self.waiting), first, patching)

    def _skip(self, skip: skips.Skip) -> None:
        self.finish([skip.host])
        if self.avoided.get(skip.host):
            # The plan had hosts for these guests, until nova refused them.
            skip = skips.for_cause(skip.host, skips.MOVE_FAILED, skip.unplaced)
        advice = [*self.refusals.get(skip.host, ()), *skip.advice]
        self.skipped[skip.host] = dataclasses.replace(skip, advice=advice)

    def _fill(
        self,
        draft: Draft,
        names: Sequence[str],
        first: Collection[str],
        may_be_down: Collection[str],
    ) -> plan.Plan | None:
        batch = _Batch(draft, self)
        candidates = []
        for name in names:
            if skip := batch.ruled_out(name, name in may_be_down):
                self._skip(skip)
            else:
                candidates.append(name)
        urgent = dict.fromkeys([*first, *self._crowded_out])
        order = sorted(
            batch.in_order(candidates), key=lambda name: name not in urgent
        )
        self._crowded_out = []
        misses = collections.Counter[load.Pool]()
        for turn, name in enumerate(order):
            room, pool = self.size - len(batch.hosts), batch.pool_of(name)
            if not room:
                break
            if name in batch.entered or misses[pool] >= _MISSES_IN_A_POOL:
                continue
            skip = batch.add(name, order[turn + 1 : turn + room])
            if skip and pool in map(batch.pool_of, batch.hosts):
                misses[pool] += 1
                self._crowded_out.append(name)
            elif skip:
                self._skip(skip)
        return batch.finish()


class _Batch:
    """Hosts that are all empty in the draft, and the moves that did it."""

    def __init__(self, draft: Draft, queue: HostQueue) -> None:
        self.hosts: list[str] = []
        #: The hosts that took a guest, and so must wait for a later batch.
        self.entered: set[str | None] = set()
        self._draft, self._state, self._queue = draft, draft.state, queue
        self._first_move = len(draft.moves)
        self._nodes = collections.defaultdict[str, list[model.Host]](list)
        for node in self._state.hosts:
            self._nodes[node.name].append(node)
        # A guest that goes to a host whose turn is over need not move again.
        draft.preferred = self._uuids(
            self._nodes.keys() - queue.waiting.keys()
        )

    def pool_of(self, name: str) -> load.Pool:
        return load.pool_of(self._state, self._nodes[name][0])

    def ruled_out(self, name: str, may_be_down: bool) -> skips.Skip | None:
        if name not in self._nodes:
            return skips.Skip(name, (), ['Nova no longer lists the host.'])
        if not (may_be_down or self._nodes[name][0].up):
            return skips.of_down_host(name, self._guests(name))
        return None

    def in_order(self, names: Iterable[str]) -> list[str]:
        """The emptiest first, and each zone's share of every batch.

        The guests of a zone's first hosts have no finished host to go to, and
        move twice. This order keeps them few.
        """
        pools = collections.defaultdict[load.Pool, list[str]](list)
        for name in sorted(names, key=lambda n: (len(self._guests(n)), n)):
            pools[self.pool_of(name)].append(name)
        turns = {
            name: rank / len(hosts)
            for hosts in pools.values()
            for rank, name in enumerate(hosts)
        }
        return sorted(turns, key=turns.__getitem__)

    def add(self, name: str, upcoming: Sequence[str]) -> skips.Skip | None:
        """Empty one more host, or say why not and change nothing.

        :param upcoming: the hosts that may join the batch after it. They take
            no guest, or as few of them do as is needed.
        """
        state, start = self._state, len(self._draft.moves)
        mark = state.mark()
        result = self._empty(name, upcoming)
        if result.unplaced and upcoming:
            result = self._empty(name, ())
            if not result.unplaced:
                state.undo(mark)
                return self.add(name, upcoming[: len(upcoming) // 2])
        if result.unplaced:
            return skips.explained(state, name, result.unplaced, result.notes)
        self.hosts.append(name)
        self.entered.update(m.after.host for m in self._draft.moves[start:])
        return None

    def finish(self) -> plan.Plan | None:
        if not self.hosts:
            return None
        nodes = [node for name in self.hosts for node in self._nodes[name]]
        return plans.finish(
            self._draft, 'drain', disable=nodes, first=self._first_move
        )

    def _empty(self, name: str, spared: Sequence[str]) -> emptying.Emptied:
        draft, closed = self._draft, self._draft.closed
        avoided = self._queue.avoided.get(name, ())
        draft.closed = closed | self._uuids([*self.hosts, *spared, *avoided])
        try:
            return emptying.empty_hosts(
                draft, self._nodes[name], all_or_nothing=True
            )
        finally:
            draft.closed = closed

    def _uuids(self, names: Iterable[str]) -> set[str]:
        return {n.uuid for name in names for n in self._nodes.get(name, ())}

    def _guests(self, name: str) -> list[model.Guest]:
        on = self._state.guests_on
        return [guest for node in self._nodes[name] for guest in on(node)]
