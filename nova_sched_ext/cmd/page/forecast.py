"""What the page says of a plan: its moves, its harm and what it changes."""

from collections.abc import Iterator, Sequence
import dataclasses
import functools

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.cmd.page import records
from nova_sched_ext.cmd.page.answers import Answers
from nova_sched_ext.cmd.page.hosts import Record
from nova_sched_ext.evaluator import after_plan


@dataclasses.dataclass(frozen=True)
class Forecast:
    plan: plans.Plan
    #: For each move, why it was left out, or None if it was made.
    omissions: Sequence[str | None]
    before: Answers
    after: Answers

    @functools.cached_property
    def moves(self) -> list[Record]:
        return list(self._moves())

    def _moves(self) -> Iterator[Record]:
        cloud = self.before.cloud
        guests = {guest.uuid: guest for guest in cloud.cloud.guests}
        hosts = {host.name: host for host in cloud.hosts}
        for move, omission in zip(
            self.plan.moves, self.omissions, strict=True
        ):
            guest = guests.get(move.server)
            ends = hosts[move.source], hosts[move.destination]
            # Plans of older releases do not say which disks they lose.
            if not guest:
                disk = 'unknown'
            elif move.kind == 'evacuate':
                lost = storage.loses_disk(cloud, guest, *ends)
                disk = 'lost' if lost else 'kept'
            else:
                copied = storage.copied_gb(cloud, guest, *ends)
                stays = guest.volume_backed or storage.is_shared(cloud, *ends)
                disk = 'kept' if stays and not copied else 'copied'
            yield {
                **dataclasses.asdict(move),
                'project': guest and guest.project_id,
                'disk': disk,
                'omission': omission,
            }

    @property
    def to_come(self) -> list[Record]:
        return [m for m in self.moves if m['omission'] != after_plan.DONE]

    @property
    def refused(self) -> list[Record]:
        """The moves that the cloud of today no longer allows."""
        return [move for move in self.to_come if move['omission']]

    def guests(self, **like: object) -> list[str]:
        """The names of the guests that have such a move still to come."""
        return list(
            {
                move['server']: move['name']
                for move in self.to_come
                if like.items() <= move.items()
            }.values()
        )

    def findings(self) -> dict[str, dict[str, list[base.Finding]]]:
        """The findings that go, are new and stay, each by their code."""
        before, after = (
            {
                (finding.code, finding.subject): finding
                for kind in records.kinds(stage)
                for finding in kind.findings
            }
            for stage in (self.before, self.after)
        )
        fates: dict[str, dict[str, list[base.Finding]]] = {
            fate: {} for fate in ('go', 'are new', 'stay')
        }
        for key, finding in (before | after).items():
            kept = 'stay' if key in before else 'are new'
            fate = kept if key in after else 'go'
            fates[fate].setdefault(finding.code, []).append(finding)
        return fates
