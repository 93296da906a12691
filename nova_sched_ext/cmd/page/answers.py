"""What ``audit`` and ``capacity`` say of one cloud."""

from collections.abc import Callable, Mapping, Sequence
import contextlib
import dataclasses

from nova_sched_ext import errors
from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd import what_if
from nova_sched_ext.cmd.page import background
from nova_sched_ext.planner.goals import capacity
from nova_sched_ext.planner.goals import survive

UNITS = 'host', 'rack'
#: With fewer guests, judging the losses takes about two seconds or less.
LEAST_GUESTS_TO_FORK = 2000

#: The losses by unit, and the notes on them.
_Losses = tuple[Mapping[str, Sequence[survive.Loss]], list[str]]


@dataclasses.dataclass(frozen=True)
class Answers:
    cloud: index.Index
    results: Sequence[runner.Result]
    rooms: Sequence[capacity.FlavorRoom]
    #: By unit: ``host`` or ``rack``.
    losses: Mapping[str, Sequence[survive.Loss]]
    notes: Sequence[str]
    #: Why ``capacity`` gives no answer for this cloud, if it gives none.
    refusal: str | None = None

    def count(self, severity: str) -> int:
        return sum(
            finding.severity == severity
            for result in self.results
            for finding in result.findings
        )

    def verdict(self, unit: str) -> str:
        return survive.verdict(self.losses[unit])

    @property
    def unchecked(self) -> list[runner.Result]:
        """The checks that did not see the whole cloud."""
        return [result for result in self.results if not result.saw_all]

    @property
    def caveats(self) -> list[str]:
        """What was not seen, and what was assumed, each said once."""
        cloud = self.cloud.cloud
        # Capacity's notes cover these gaps, and also say what follows.
        covered = {
            runner.describe_gap(gap)
            for gap in cloud.gaps
            if gap.kind in runner.API_ONLY_GAPS and not self.refusal
        }
        unseen = [c for c in runner.caveats(cloud) if c not in covered]
        return list(dict.fromkeys([*unseen, *self.notes]))

    def in_brief(self) -> dict[str, object]:
        return {
            'failures': self.count(base.FAILURE),
            'warnings': self.count(base.WARNING),
            'not_checked': [result.name for result in self.unchecked],
            'survives': {unit: self.verdict(unit) for unit in UNITS},
        }


def of(given: scenario.Scenario, progress: live_cloud.Progress) -> Answers:
    """A cloud that ``capacity`` refuses still has its map and its findings."""
    indexed = index.Index(given.cloud)
    with _judging_losses(given, progress) as judged_losses:
        progress('Checking', 0, 0)
        results = runner.run(given.cloud)
        try:
            cloud = _for_capacity(given)
            rooms, notes = capacity.run(
                cloud, cloud.flavors, None, None, progress
            )
            progress('Failing each host and rack', 0, 0)
            losses, more = judged_losses()
        except errors.Error as error:
            nothing = dict.fromkeys(UNITS, ())
            return Answers(indexed, results, (), nothing, (), str(error))
    return Answers(indexed, results, rooms, losses, [*notes, *more])


def _for_capacity(given: scenario.Scenario) -> model.Cloud:
    live_cloud.require(given.cloud, *what_if.NEEDED)
    return what_if.configured(given)


def _judging_losses(
    given: scenario.Scenario, progress: live_cloud.Progress
) -> contextlib.AbstractContextManager[Callable[[], _Losses]]:
    """On a large cloud they take as long as all the rest, so start early."""
    large = len(given.cloud.guests) >= LEAST_GUESTS_TO_FORK
    if large and background.has_spare_cpu():
        return background.started(lambda: _losses(given, lambda *_: None))
    return contextlib.nullcontext(lambda: _losses(given, progress))


def _losses(
    given: scenario.Scenario, progress: live_cloud.Progress
) -> _Losses:
    cloud, losses, notes = _for_capacity(given), {}, []
    for unit in UNITS:
        losses[unit], more = survive.run(cloud, unit, None, progress)
        notes += more
    return losses, notes
