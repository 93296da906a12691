"""What a check is, and what it reports."""

import abc
from collections.abc import Collection, Iterable, Mapping, Sequence
import dataclasses
from typing import Final

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import wording

WARNING = 'warning'
FAILURE = 'failure'

#: The kinds of gap in a cloud that was read through the APIs alone.
HOST_TOPOLOGY: Final = 'host-topology'
OPTIONS: Final = 'options'
#: This one is present only if some guest's image properties are unknown.
IMAGES: Final = 'images'


@dataclasses.dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    #: What the subject is: ``host``, ``server``, ``flavor`` and so on.
    kind: str
    #: A name, or for a server or a server group its UUID.
    subject: str
    message: str
    remedy: str
    #: The message's numbers and names, for programs.
    facts: Mapping[str, object] = dataclasses.field(default_factory=dict)
    #: A server's or a server group's name, and its project's ID.
    name: str | None = None
    project: str | None = None

    @property
    def label(self) -> str:
        """The subject as people know it."""
        return _label(self.subject, self.name, self.project)


@dataclasses.dataclass(frozen=True)
class Problem:
    """What all findings of one code have in common."""

    code: str
    severity: str
    kind: str
    remedy: str

    def but(self, **changes: str) -> 'Problem':
        """The same code with another severity, kind or remedy."""
        return dataclasses.replace(self, **changes)

    def at(self, subject: str, message: str, /, **facts: object) -> Finding:
        return Finding(
            self.code,
            self.severity,
            self.kind,
            subject,
            message,
            self.remedy,
            facts,
        )


class Check(abc.ABC):
    """The base of the ``nova_sched_ext.checks`` entry points."""

    #: The row's name in ``upgrade check``; by default the entry point's.
    title: str | None = None

    def applies_to(self, cloud: index.Index) -> bool:
        """False if it judges an optional input that was not given."""
        return True

    def needs(self, cloud: index.Index) -> Collection[str]:
        """The kinds of gap that are failures, though the check still runs."""
        return ('cell', 'placement')

    def cannot_run_without(self, cloud: index.Index) -> Collection[str]:
        """The kinds of gap that make this check "not checked".

        By default, these are the parts that nova's APIs do not show.
        """
        return (HOST_TOPOLOGY, OPTIONS)

    def not_checked(self, cloud: index.Index) -> list[model.Gap]:
        """The gaps that keep this check from running at all."""
        kinds = self.cannot_run_without(cloud)
        return [gap for gap in cloud.cloud.gaps if gap.kind in kinds]

    @abc.abstractmethod
    def run(self, cloud: index.Index) -> Iterable[Finding]:
        """Judge what was read, and conclude nothing from what was not."""


class Names:
    """Servers and server groups, looked up by UUID."""

    def __init__(self, cloud: index.Index) -> None:
        self._by_kind: dict[str, Mapping[str, model.Guest | model.Group]] = {
            'server': {guest.uuid: guest for guest in cloud.cloud.guests},
            'group': {group.uuid: group for group in cloud.cloud.groups},
        }

    def fill(self, finding: Finding) -> Finding:
        """The finding with its subject's name and project, if it has any."""
        known = self._by_kind.get(finding.kind, {}).get(finding.subject)
        if not known:
            return finding
        return dataclasses.replace(
            finding, name=known.name, project=known.project_id
        )

    def server(self, uuid: str) -> str:
        guest = self._by_kind['server'].get(uuid)
        return _label(uuid, guest.name, guest.project_id) if guest else uuid

    def servers(self, uuids: Sequence[str]) -> str:
        return first_few([self.server(uuid) for uuid in uuids])


def _label(subject: str, name: str | None, project: str | None) -> str:
    owner = f', project {project}' if project else ''
    return f'{name} ({subject}{owner})' if name else f'{subject}{owner}'


def first_few(names: Sequence[str]) -> str:
    return wording.first_few(names)
