"""Do so many more guests fit, and is a loss still survived then?"""

from collections.abc import Sequence
import dataclasses
import math

from nova_sched_ext import reasons
from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.capacity import place_guests
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Progress
from nova_sched_ext.planner.failover import host_loss


@dataclasses.dataclass(frozen=True)
class Demand:
    flavor: model.Flavor
    count: int
    zone: str | None = None
    project: str | None = None
    #: ``host`` or ``rack``, if the loss of each must be survived afterwards.
    survive: str | None = None

    def guest(self, cloud: index.Index, number: int = 1) -> model.Guest:
        zone = self.zone or hypothetical_guest.default_zone(cloud)
        guest = hypothetical_guest.guest(
            self.flavor, zone, self.project, number
        )
        return dataclasses.replace(guest, name=f'new-{guest.name}')


@dataclasses.dataclass(frozen=True)
class Answer:
    """Field names are those of the JSON output."""

    #: ``yes``, ``no`` or ``not-judged``
    verdict: str
    #: How many guests fit, or None if the flavor cannot be judged.
    fits: int | None
    limited_by: str
    #: The losses that would not be survived, or that cannot be judged.
    losses: Sequence[host_loss.Loss] = ()
    #: The memory of the stranded guests, in the loss that strands most.
    stranded_mb: int = 0

    @property
    def is_yes(self) -> bool:
        return self.verdict == host_loss.YES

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
    progress: Progress = lambda stage, done, total: None,
) -> tuple[Answer, list[str]]:
    """The answer, and notes for the reader."""
    with evaluator.opened(cloud) as asking:
        notes = flavor_room.notes_on(asking.state)
        if demand.survive:
            notes += host_loss.notes_on(asking.state, demand.survive)
        return judge(asking, demand, progress), notes


def judge(
    asking: evaluator.Evaluator,
    demand: Demand,
    progress: Progress = lambda stage, done, total: None,
    *,
    give_up_mb: float = math.inf,
    give_up_guests: float = math.inf,
) -> Answer:
    """With ``demand.survive``, the new guests stay in the evaluator's State.

    :param give_up_mb: judge no more losses once one strands this much memory.
    :param give_up_guests: nor once the failed ones have this many guests.
    """
    state = asking.state
    progress('Counting', 0, 0)
    room = flavor_room.of_flavor(
        asking, demand.flavor, demand.zone, demand.project
    )

    def answer(verdict: str) -> Answer:
        return Answer(verdict, room.fits, room.limited_by)

    if room.fits is None or room.fits < demand.count:
        unknown = room.fits is None or room.hosts_not_judged
        return answer(host_loss.NOT_JUDGED if unknown else host_loss.NO)
    if not demand.survive:
        return answer(host_loss.YES)

    progress('Booting the new guests', 0, 0)
    guests = (demand.guest(state, n + 1) for n in range(demand.count))
    hosts = flavor_room.usable_hosts(state, demand.guest(state))
    if not place_guests.boot_all(asking, guests, hosts):
        return answer(host_loss.NO)
    state.forget_undo()
    lost = host_loss.units(state, demand.survive, demand.zone)
    found, most_mb = list[host_loss.Loss](), 0
    for loss in host_loss.losses(Draft(asking, evacuating=True), lost):
        progress(f'Failing each {demand.survive}', len(found), len(lost))
        found.append(loss)
        left = [state.guests[guest.server] for guest in loss.stranded]
        most_mb = max(most_mb, sum(guest.flavor.memory_mb for guest in left))
        if left and most_mb >= give_up_mb and not _is_held_by_caps(loss):
            break
        give_up_guests -= loss.guests if left else 0
        if left and give_up_guests <= 0:
            break
    failing = [loss for loss in found if not loss.survives]
    return dataclasses.replace(
        answer(host_loss.verdict(found)),
        losses=sorted(failing, key=lambda loss: loss.lost),
        stranded_mb=most_mb,
    )


def _is_held_by_caps(loss: host_loss.Loss) -> bool:
    return any(
        reasons.FAILURE_DOMAIN_FULL in guest.refusals
        for guest in loss.stranded
    )
