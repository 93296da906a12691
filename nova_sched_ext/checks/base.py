"""What a check is, and what it reports."""

import abc
from collections.abc import Collection, Iterable, Mapping, Sequence
import dataclasses

from nova_sched_ext.cloud import index

WARNING = 'warning'
FAILURE = 'failure'

_NAMES_SHOWN = 5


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


@dataclasses.dataclass(frozen=True)
class Problem:
    """What all findings of one code have in common."""

    code: str
    severity: str
    kind: str
    remedy: str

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

    def needs(self, cloud: index.Index) -> Collection[str]:
        """The kinds of gap that fail this check. It is run all the same."""
        return ('cell', 'placement')

    @abc.abstractmethod
    def run(self, cloud: index.Index) -> Iterable[Finding]:
        """Judge what was read, and conclude nothing from what was not."""


def first_few(names: Sequence[str]) -> str:
    shown = ', '.join(names[:_NAMES_SHOWN])
    more = len(names) - _NAMES_SHOWN
    return f'{shown} and {more} more' if more > 0 else shown
