"""The fewest hosts like a given one that make room for a demand."""

from collections.abc import Iterator, Mapping
import dataclasses
import functools
import heapq
import itertools
import math
from typing import NamedTuple

from nova_sched_ext import errors
from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity import growth
from nova_sched_ext.capacity import new_hosts
from nova_sched_ext.capacity.scope import Scope
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.room import counting
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import Refusal
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import part
from nova_sched_ext.progress import silent

MOST_HOSTS = 10_000
#: How many other choices of racks are tried where groups' caps are in the way.
_MOST_SWAPS = 60
#: A trial takes time in proportion to the cloud's guests. Once the trials for
#: one number of hosts add up to this many, no other choice of racks is tried.
_GUESTS_PER_NUMBER = 12_000
#: The number of trials is not known beforehand, so each one advances the
#: progress line by this share of what is left.
_SHARE = 0.15


@dataclasses.dataclass(frozen=True)
class Purchase:
    #: None if no number of such hosts gives a yes.
    hosts_to_add: int | None
    #: How many go into each rack. Empty in a zone that has no racks.
    racks: Mapping[str, int] = dataclasses.field(default_factory=dict)
    #: If none would help, the answer even with such hosts.
    obstacle: growth.Answer | None = None
    #: Otherwise the yes that they give, with its order of booting.
    answer: growth.Answer | None = None


class _Trial(NamedTuple):
    #: The number of new hosts, by rack.
    racks: Mapping[str, int]
    answer: growth.Answer


def run(
    cloud: model.Cloud,
    demand: growth.Demand,
    like: model.Host,
    progress: Progress = silent,
) -> tuple[growth.Answer, Purchase, list[str]]:
    """The answer as the cloud is now, what to add for a yes, and notes."""
    now, notes = growth.run(cloud, demand, part(progress, 0, _SHARE))
    if now.is_yes:
        return now, Purchase(0, answer=now), notes
    indexed = index.Index(cloud)
    if any(
        like.uuid in unjudged.hosts(indexed, demand.scope.guest(indexed, f))
        for f, _ in demand.wants
    ):
        unknown = growth.Answer(host_loss.NOT_JUDGED)
        return now, Purchase(None, obstacle=unknown), notes
    if any(
        'pci_passthrough:alias' in guest.flavor.extra_specs
        for guest in indexed.guests_on(like)
    ):
        notes.append(
            f'Nova does not list the PCI devices that guests hold on '
            f'{like.name}, so the new hosts lack them, and fewer hosts may '
            'do. Name a host whose devices are all free.'
        )
    found = _Search(indexed, demand, like, progress).fewest(now)
    if not found.answer.is_yes:
        return now, Purchase(None, obstacle=found.answer), notes
    racks = {rack: n for rack, n in found.racks.items() if rack and n}
    return (
        now,
        Purchase(sum(found.racks.values()), racks, answer=found.answer),
        notes,
    )


class _Search:
    """Tries numbers of new hosts, and for each number choices of racks."""

    def __init__(
        self,
        cloud: index.Index,
        demand: growth.Demand,
        like: model.Host,
        progress: Progress,
    ) -> None:
        self._cloud, self._demand, self._like = cloud, demand, like
        self._progress, self._done = progress, _SHARE
        self._guests_left, self._budget = _GUESTS_PER_NUMBER, Budget()
        self._memory_mb = max(1, like.memory_mb * like.ram_allocation_ratio)
        self._new = new_hosts.NewHosts(cloud, like)
        racks = self._new.racks
        one_each = self._new.added(dict.fromkeys(racks, 1))
        added = one_each.hosts[len(cloud.hosts) :]
        with evaluator.opened(one_each) as asking:
            state = asking.state
            #: What one new host takes, by flavor and then by rack. A rack's
            #: aggregate may limit that.
            self._rooms = {
                flavor.name: {
                    rack: _room(asking, flavor, demand.scope, host)
                    for rack, host in zip(racks, added, strict=True)
                }
                for flavor, _ in demand.wants
            }
            retired = [
                h for h in cloud.hosts if h.uuid in demand.scope.without
            ]
            lost = host_loss.units(
                state, demand.survive or 'host', demand.scope.hosts(state)
            )
            most_leaving = len(host_loss.waiting_guests(state)) + max(
                len(host_loss.needing_a_host(state, hosts))
                for hosts in (retired, *lost.values())
            )
        #: With so many new hosts in each rack, every guest that must move
        #: can have an empty host to itself.
        self._ample = 2 + most_leaving // max(1, len(racks) - 1)

    def fewest(self, now: growth.Answer) -> _Trial:
        """The smallest trial that gives a yes, or one that shows why none."""
        too_few = 0
        if (unmet := now.unmet) and _fails_alone(now):
            best = max(self._rooms[unmet.flavor].values(), key=lambda r: r[0])
            if not best.guests:
                label = flavor_room.label(best.stop)
                order = [dataclasses.replace(unmet, limited_by=label)]
                return _Trial({}, growth.Answer(host_loss.NO, order))
            # Fewer hosts than this cannot even hold the new guests.
            too_few = math.ceil(unmet.missing / best.guests) - 1
        wanted = sum(want.guests for want in self._demand.wants)
        enough = wanted + self._ample * len(self._new.racks)
        step, before = max(1, self._hosts_for(now.stranded_mb)), None
        for doubling in itertools.count():
            if too_few >= MOST_HOSTS:
                break
            number = min(too_few + step, MOST_HOSTS)
            found = self._with(number)
            if found.answer.is_yes:
                return self._narrowed(too_few, found)
            if before and (final := self._if_hopeless(before, found)):
                return final
            if number >= enough:
                return found
            short = self._hosts_for(found.answer.stranded_mb)
            too_few, step, before = number, max(short, 2**doubling), found
        raise errors.Error(
            f'This needs more than {MOST_HOSTS:,} new hosts, which is the '
            'most that can be tried.'
        )

    def _hosts_for(self, memory_mb: int) -> int:
        return math.ceil(memory_mb / self._memory_mb)

    def _if_hopeless(self, before: _Trial, after: _Trial) -> _Trial | None:
        """A trial that shows why, if more hosts will never help."""
        was, now = before.answer, after.answer
        if now.unmet:
            # New hosts bring no more of what all hosts share, such as a pool.
            cloud = self._cloud
            is_final = _fails_alone(now) or cloud.sharing or cloud.disk_pools
            return after if is_final and now.unmet == was.unmet else None
        if was.unmet or now.stranded_mb < was.stranded_mb:
            return None
        found = self._with_plenty.answer
        return self._with_plenty if found.losses or found.unplaced else None

    @functools.cached_property
    def _with_plenty(self) -> _Trial:
        """A trial with very many new hosts, and one guest of each flavor.

        A guest that is stranded even then is not stranded for lack of room.
        """
        wants = [want._replace(guests=1) for want in self._demand.wants]
        return self._judge(
            dict.fromkeys(self._new.racks, self._ample),
            dataclasses.replace(self._demand, wants=wants),
        )

    def _narrowed(self, too_few: int, enough: _Trial) -> _Trial:
        """Bisect, starting just below ``enough``, which is usually close."""
        step = 1
        while (number := sum(enough.racks.values())) - too_few > 1:
            fewer = max(number - step, (too_few + number) // 2)
            found = self._with(fewer)
            if found.answer.is_yes:
                enough, step = found, 2 * step
            else:
                too_few = fewer
        return enough

    def _with(self, number: int) -> _Trial:
        """The best choice of racks that was found for so many new hosts."""
        most = dict.fromkeys(self._new.racks, number)
        self._guests_left = _GUESTS_PER_NUMBER
        trials = [self._judge(self._evened_out(number, most))]
        while not trials[-1].answer.is_yes and self._lower(most, trials[-1]):
            if sum(most.values()) < number or self._guests_left <= 0:
                break
            trials.append(self._judge(self._evened_out(number, most)))
        if trials[-1].answer.is_yes:
            return trials[-1]
        held = [trial for trial in trials if trial.answer.is_held_by_caps]
        if not held:
            return trials[0]
        return self._swapped(min(held, key=lambda t: t.answer.stranded))

    def _evened_out(
        self, number: int, most: Mapping[str, int]
    ) -> dict[str, int]:
        """Put each host where it takes most guests, or in the smallest rack.

        That keeps the largest rack, whose loss is the hardest, small.
        """
        counts = dict.fromkeys(most, 0)
        queue = sorted(
            (
                -sum(rooms[rack].guests for rooms in self._rooms.values()),
                sum(host.memory_mb for host in hosts),
                rack,
            )
            for rack, hosts in self._new.racks.items()
            if most[rack]
        )
        for _ in range(number):
            room, memory_mb, rack = heapq.heappop(queue)
            counts[rack] += 1
            if counts[rack] < most[rack]:
                memory_mb += self._like.memory_mb
                heapq.heappush(queue, (room, memory_mb, rack))
        return counts

    def _lower(self, most: dict[str, int], trial: _Trial) -> bool:
        """Allow one host fewer in each rack whose loss was not survived.

        A new host helps with the loss of every rack but its own. Returns
        False if no other choice of racks can help.
        """
        if trial.answer.stranded_mb >= self._beyond_help_mb(trial.racks):
            return False
        for loss in trial.answer.losses:
            inside = [
                rack
                for rack, hosts in self._new.racks.items()
                if trial.racks[rack]
                and loss.lost
                in map(str, self._cloud.domains_of(hosts[0].name))
            ]
            if not inside:
                return False
            most[inside[0]] = trial.racks[inside[0]] - 1
        return bool(trial.answer.losses)

    def _beyond_help_mb(self, racks: Mapping[str, int]) -> float:
        """The stranded memory above which no other choice of racks can help.

        At best, the failed rack's new hosts would all stand in other racks.
        """
        if self._demand.survive != 'rack':
            return 0
        return (max(racks.values()) + 1) * self._memory_mb

    def _swapped(self, best: _Trial) -> _Trial:
        """Move hosts to other racks, one by one, while that strands fewer.

        A member of a group with a cap needs its new host in particular racks.
        """
        choices = _one_moved(best.racks)
        for _ in range(_MOST_SWAPS):
            racks = next(choices, None)
            if racks is None or self._guests_left <= 0:
                break
            found = self._judge(racks)
            if found.answer.is_yes:
                return found
            if (
                found.answer.is_held_by_caps
                and found.answer.stranded < best.answer.stranded
            ):
                best, choices = found, _one_moved(found.racks)
        return best

    def _judge(
        self, racks: Mapping[str, int], demand: growth.Demand | None = None
    ) -> _Trial:
        start, self._done = self._done, self._done + _SHARE * (1 - self._done)
        with evaluator.opened(self._new.added(racks)) as asking:
            answer = growth.judge(
                asking,
                demand or self._demand,
                part(self._progress, start, self._done),
                give_up_mb=self._beyond_help_mb(racks),
                trial=None if demand else self._budget,
            )
            self._guests_left -= len(asking.state.guests)
        return _Trial(racks, answer)


def _room(
    asking: evaluator.Evaluator,
    flavor: model.Flavor,
    scope: Scope,
    host: model.Host,
) -> counting.Room:
    state = asking.state
    guest = scope.guest(state, flavor)
    if host.uuid in scope.hosts_for(state, guest):
        return counting.count(asking.ask(guest), [host.uuid])[host.uuid]
    in_zone = guest.zone in (None, state.zone_of(host.name))
    code = 'aggregate-required' if in_zone else 'other-zone'
    return counting.Room(0, Stop('request', Refusal(code, lasting=True)))


def _fails_alone(answer: growth.Answer) -> bool:
    """Whether a flavor lacks room even before any other guest is placed."""
    return len(answer.order) == 1 and answer.drain_after is None


def _one_moved(racks: Mapping[str, int]) -> Iterator[dict[str, int]]:
    for source, target in itertools.permutations(racks, 2):
        if racks[source]:
            yield {
                **racks,
                source: racks[source] - 1,
                target: racks[target] + 1,
            }
