"""What ``audit`` and ``capacity`` say of one cloud."""

from collections.abc import Mapping, Sequence
import dataclasses

from nova_sched_ext import errors
from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cmd import source
from nova_sched_ext.planner.failover import host_loss
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import part

UNITS = 'host', 'rack'


@dataclasses.dataclass(frozen=True)
class Answers:
    cloud: index.Index
    results: Sequence[runner.Result]
    rooms: Sequence[flavor_room.FlavorRoom]
    #: By unit: ``host`` or ``rack``.
    losses: Mapping[str, Sequence[host_loss.Loss]]
    notes: Sequence[str]
    #: Why ``capacity`` gives no answer for this cloud, if it gives none.
    refusal: str | None = None

    def count(self, severity: str) -> int:
        """A finding that several checks report counts only once."""
        return len(
            {
                (finding.code, finding.subject, finding.message)
                for result in self.results
                for finding in result.findings
                if finding.severity == severity
            }
        )

    def verdict(self, unit: str) -> str:
        return host_loss.verdict(self.losses[unit])

    @property
    def zones(self) -> set[str]:
        return {self.cloud.zone_of(host.name) for host in self.cloud.hosts}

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


def of(given: scenario.Scenario, progress: Progress) -> Answers:
    """A cloud that ``capacity`` refuses still has its map and its findings."""
    indexed = index.Index(given.cloud)
    progress('Checking', 0, 0)
    results = runner.run(given.cloud)
    try:
        cloud, losses = source.configured(given), {}
        counting = part(progress, 0.1, 0.4)
        rooms, notes = flavor_room.run(cloud, cloud.flavors, None, counting)
        for unit, start in zip(UNITS, (0.4, 0.7), strict=True):
            failing = part(progress, start, start + 0.3)
            losses[unit], more = host_loss.run(cloud, unit, None, failing)
            notes += more
    except errors.Error as error:
        nothing = dict.fromkeys(UNITS, ())
        return Answers(indexed, results, (), nothing, (), str(error))
    return Answers(indexed, results, rooms, losses, notes)
