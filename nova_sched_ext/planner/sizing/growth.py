"""Do so many more guests fit, and is a loss still survived then?"""

from collections.abc import Sequence
import dataclasses

from nova_sched_ext import reasons
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.planner import evaluator
from nova_sched_ext.planner.goals import capacity
from nova_sched_ext.planner.goals import survive
from nova_sched_ext.planner.moves.draft import Draft
from nova_sched_ext.planner.moves.draft import Progress
from nova_sched_ext.planner.room import boots
from nova_sched_ext.planner.sizing import booting


@dataclasses.dataclass(frozen=True)
class Demand:
    flavor: model.Flavor
    count: int
    zone: str | None = None
    project: str | None = None
    #: ``host`` or ``rack``, if the loss of each must be survived afterwards.
    survive: str | None = None

    def guest(self, cloud: index.Index, number: int = 1) -> model.Guest:
        zone = self.zone or boots.default_zone(cloud)
        guest = boots.guest(self.flavor, zone, self.project, number)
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
    losses: Sequence[survive.Loss] = ()

    @property
    def is_yes(self) -> bool:
        return self.verdict == survive.YES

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
        notes = capacity.notes_on(asking.state)
        if demand.survive:
            notes += survive.notes_on(asking.state, demand.survive)
        return judge(asking, demand, progress), notes


def judge(
    asking: evaluator.Evaluator,
    demand: Demand,
    progress: Progress = lambda stage, done, total: None,
    *,
    quick: bool = False,
) -> Answer:
    """With ``demand.survive``, the new guests stay in the evaluator's State.

    :param quick: stop at a loss that fails whichever racks the hosts are in.
    """
    state = asking.state
    progress('Counting', 0, 0)
    room = capacity.of_flavor(
        asking, demand.flavor, demand.zone, demand.project
    )

    def answer(verdict: str, losses: Sequence[survive.Loss] = ()) -> Answer:
        return Answer(verdict, room.fits, room.limited_by, losses)

    if room.fits is None or room.fits < demand.count:
        unknown = room.fits is None or room.hosts_not_judged
        return answer(survive.NOT_JUDGED if unknown else survive.NO)
    if not demand.survive:
        return answer(survive.YES)

    progress('Booting the new guests', 0, 0)
    guests = (demand.guest(state, n + 1) for n in range(demand.count))
    hosts = capacity.usable_hosts(state, demand.guest(state))
    if not booting.boot_all(asking, guests, hosts):
        return answer(survive.NO)
    state.forget_undo()
    lost = survive.units(state, demand.survive, demand.zone)
    found = list[survive.Loss]()
    for loss in survive.losses(Draft(asking, evacuating=True), lost):
        progress(f'Failing each {demand.survive}', len(found), len(lost))
        found.append(loss)
        if quick and not (
            loss.survives or demand.survive == 'rack' or _is_held_by_caps(loss)
        ):
            break
    failing = [loss for loss in found if not loss.survives]
    return answer(
        survive.verdict(found), sorted(failing, key=lambda loss: loss.lost)
    )


def _is_held_by_caps(loss: survive.Loss) -> bool:
    return any(
        reasons.FAILURE_DOMAIN_FULL in guest.refusals
        for guest in loss.stranded
    )
