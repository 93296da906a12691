"""Do the wanted guests fit without some hosts, and is a loss survived then?"""

from collections.abc import Sequence
import dataclasses
import math
import random
from typing import NamedTuple

from nova_sched_ext import reasons
from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity import place_guests
from nova_sched_ext.capacity.scope import Scope
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.planner import emptying
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.planner.limits import Limits
from nova_sched_ext.planner.milp import Budget
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import part
from nova_sched_ext.progress import silent

#: Nova chooses among equal hosts by chance. If another step follows a boot,
#: the order must also succeed in this many runs that choose differently.
_RUNS_BY_CHANCE = 3
#: Guests times hosts. Up to this, a flavor that another follows is placed
#: exactly as the weighers would.
_MOST_EXACT = 50_000
#: A trial of new hosts ends once this many losses have stranded guests.
_MOST_FAILURES = 3


class Want(NamedTuple):
    flavor: model.Flavor
    guests: int


@dataclasses.dataclass(frozen=True)
class Demand:
    wants: Sequence[Want] = ()
    scope: Scope = Scope()
    #: ``host`` or ``rack``, if the loss of each must be survived afterwards.
    survive: str | None = None


@dataclasses.dataclass(frozen=True)
class Boot:
    """Field names are those of the JSON output."""

    flavor: str
    count: int
    #: The room for it at its turn, or None if that cannot be judged.
    fits: int | None
    limited_by: str

    @property
    def missing(self) -> int:
        return max(0, self.count - (self.fits or 0))


@dataclasses.dataclass(frozen=True)
class Answer:
    """Field names are those of the JSON output."""

    #: ``yes``, ``no`` or ``not-judged``
    verdict: str = host_loss.YES
    #: The flavors in the order of booting, up to the first that does not fit.
    order: Sequence[Boot] = ()
    #: How many of those boot before the retired hosts are drained.
    drain_after: int | None = None
    #: The guests of the retired hosts that find no other.
    unplaced: Sequence[plan.Unplaced] = ()
    #: The losses that would not be survived, or that cannot be judged.
    losses: Sequence[host_loss.Loss] = ()
    #: The memory of the stranded guests, in the loss that strands most.
    stranded_mb: int = 0

    @property
    def is_yes(self) -> bool:
        return self.verdict == host_loss.YES

    @property
    def unmet(self) -> Boot | None:
        """The flavor of which too few fit, if that is the obstacle."""
        return next((boot for boot in self.order if boot.missing), None)

    @property
    def stranded(self) -> int:
        return sum(len(loss.stranded) for loss in self.losses)

    @property
    def is_held_by_caps(self) -> bool:
        """Whether a group's cap per rack keeps a stranded guest off a host."""
        return any(map(_is_held_by_caps, self.losses))


def run(
    cloud: model.Cloud,
    demand: Demand,
    progress: Progress = silent,
) -> tuple[Answer, list[str]]:
    """The answer, and notes for the reader."""
    with evaluator.opened(cloud) as asking:
        state = asking.state
        notes = flavor_room.notes_on(state)
        if demand.survive:
            notes += host_loss.notes_on(state, demand.survive)
        subset = state.option('filter_scheduler', 'host_subset_size', 1, int)
        if subset > 1 and len(demand.wants) > 1:
            notes.append(
                f'host_subset_size is {subset}, so nova chooses hosts partly '
                'at random. Guests that only just fit together may not.'
            )
        return judge(asking, demand, progress), notes


def judge(
    asking: evaluator.Evaluator,
    demand: Demand,
    progress: Progress = silent,
    *,
    give_up_mb: float = math.inf,
    trial: Budget | None = None,
) -> Answer:
    """After a yes for the guests, they may stay in the evaluator's State.

    :param give_up_mb: judge no more losses once one strands this much memory.
    :param trial: as for ``evacuating.stranded``.
    """
    progress('Placing guests', 0, 1)
    state, answer = asking.state, _Orders(asking, demand).best()
    if not (answer.is_yes and demand.survive):
        return answer
    state.forget_undo()
    lost = host_loss.units(state, demand.survive, demand.scope.hosts(state))
    limits = Limits(excluded_hosts=demand.scope.without)
    # The largest losses are the likeliest to fail, and so to end the search.
    lost = dict(
        sorted(lost.items(), key=lambda item: -_memory_on(state, item[1]))
    )
    found, most_mb, failures = list[host_loss.Loss](), 0, 0
    for loss in host_loss.losses(
        Draft(asking, limits, evacuating=True), lost, trial
    ):
        found.append(loss)
        part(progress, 0.2, 1)('Judging losses', len(found), len(lost))
        most_mb = max(most_mb, _memory_mb(state, loss.stranded))
        if loss.stranded and not _is_held_by_caps(loss):
            failures += trial is not None
            if most_mb >= give_up_mb or failures == _MOST_FAILURES:
                break
    failing = [loss for loss in found if not loss.survives]
    return dataclasses.replace(
        answer,
        verdict=host_loss.verdict(found),
        losses=sorted(failing, key=lambda loss: loss.lost),
        stranded_mb=most_mb,
    )


class _Orders:
    """Looks for an order of steps in which every guest finds a host.

    A step is a Want to boot, or None for draining the retired hosts. The
    weighers choose the hosts, so an early step can spoil a later one's room.
    """

    def __init__(self, asking: evaluator.Evaluator, demand: Demand) -> None:
        self._asking, self._state = asking, asking.state
        self._demand, self._scope = demand, demand.scope
        self._at_first = {
            want.flavor.name: self._count(want) for want in demand.wants
        }

    def best(self) -> Answer:
        """The first order that succeeds, or else the first that was tried."""
        alone = self._at_first
        # The flavors with the least room have the least choice of hosts.
        wants = sorted(
            self._demand.wants, key=lambda w: alone[w.flavor.name].fits or 0
        )
        for want in wants:
            if not (answer := _answer(want, alone[want.flavor.name])).is_yes:
                return answer
        steps: list[Want | None] = [None] if self._scope.without else []
        steps += wants
        tried: list[list[Want | None]] = []
        answers = []
        while steps not in tried and len(tried) < 2 * len(steps):
            answer, failed = self._try(steps)
            if answer.is_yes:
                return answer
            tried.append(steps)
            answers.append(answer)
            steps = [steps[failed], *steps[:failed], *steps[failed + 1 :]]
        return answers[0] if answers else Answer()

    def _try(self, steps: Sequence[Want | None]) -> tuple[Answer, int]:
        """The answer and the last step taken. Only a yes changes the State."""
        runs = _RUNS_BY_CHANCE if any(steps[:-1]) else 0
        mark = self._state.mark()
        for chance in *map(random.Random, range(runs)), None:
            self._state.undo(mark)
            answer, last = self._play(steps, chance)
            if not answer.is_yes:
                self._state.undo(mark)
                break
        return answer, last

    def _play(
        self, steps: Sequence[Want | None], chance: random.Random | None
    ) -> tuple[Answer, int]:
        answer = Answer()
        for number, want in enumerate(steps):
            if want:
                later = steps[number + 1 :]
                found = self._boot(want, not number, later, chance)
                order = *answer.order, *found.order
                answer = dataclasses.replace(
                    answer, verdict=found.verdict, order=order
                )
            else:
                left = self._drain()
                answer = dataclasses.replace(
                    answer,
                    verdict=host_loss.verdict_on(left),
                    drain_after=len(answer.order),
                    unplaced=left,
                    stranded_mb=_memory_mb(self._state, left),
                )
            if not answer.is_yes:
                break
        return answer, number

    def _count(self, want: Want) -> flavor_room.FlavorRoom:
        return flavor_room.of_flavor(self._asking, want.flavor, self._scope)

    def _boot(
        self,
        want: Want,
        is_first: bool,
        later: Sequence[Want | None],
        chance: random.Random | None,
    ) -> Answer:
        state, scope, flavor = self._state, self._scope, want.flavor
        room = self._at_first[flavor.name] if is_first else self._count(want)
        is_needed = later or (self._demand.survive and not chance)
        if is_needed and (room.fits or 0) >= want.guests:
            guest = scope.guest(state, flavor)
            hosts = flavor_room.usable_hosts(state, guest, scope)
            booted = place_guests.boot_all(
                self._asking,
                (
                    scope.guest(state, flavor, n + 1)
                    for n in range(want.guests)
                ),
                hosts,
                exactly=any(later) and want.guests * len(hosts) <= _MOST_EXACT,
                chance=chance,
            )
            if booted < want.guests:
                room = dataclasses.replace(room, fits=booted)
        return _answer(want, room)

    def _drain(self) -> Sequence[plan.Unplaced]:
        state = self._state
        hosts = [h for h in state.hosts if h.uuid in self._scope.without]
        dead = frozenset(host.name for host in hosts if not host.up)
        leaving = host_loss.needing_a_host(state, hosts)
        draft = Draft(self._asking, dead=dead, moving=len(leaving))
        return emptying.empty_hosts(draft, hosts, leaving).unplaced


def _answer(want: Want, room: flavor_room.FlavorRoom) -> Answer:
    boot = Boot(want.flavor.name, want.guests, room.fits, room.limited_by)
    if not boot.missing:
        return Answer(host_loss.YES, [boot])
    verdict = host_loss.NO if room.is_known else host_loss.NOT_JUDGED
    return Answer(verdict, [boot])


def _memory_on(state: State, hosts: Sequence[model.Host]) -> int:
    return sum(
        g.flavor.memory_mb for g in host_loss.needing_a_host(state, hosts)
    )


def _memory_mb(state: State, left: Sequence[plan.Unplaced]) -> int:
    return sum(state.guests[guest.server].flavor.memory_mb for guest in left)


def _is_held_by_caps(loss: host_loss.Loss) -> bool:
    return any(
        reasons.FAILURE_DOMAIN_FULL in guest.refusals
        for guest in loss.stranded
    )
