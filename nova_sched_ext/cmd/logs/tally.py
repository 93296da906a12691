"""What report mode found, over any number of logs."""

import collections
from collections.abc import Iterable
import dataclasses
from typing import NamedTuple

from nova_sched_ext.cmd.logs import reading
from nova_sched_ext.scheduler import log_lines

SAFE, UNSAFE, INCOMPLETE, NO_EVIDENCE = (
    'safe',
    'unsafe',
    'incomplete',
    'no-evidence',
)
_FAILING = log_lines.WOULD_FAIL, log_lines.MAY_FAIL


class Entry(NamedTuple):
    difference: log_lines.Difference
    #: File and line.
    place: str

    @property
    def rank(self) -> int:
        return log_lines.OUTCOMES.index(self.difference.outcome)


@dataclasses.dataclass
class Kind:
    """The requests with one outcome, for one reason."""

    outcome: str
    code: str | None
    requests: int = 0
    #: How many requests name each, most frequent first.
    flavors: dict[str, int] = dataclasses.field(default_factory=dict)
    hosts: dict[str, int] = dataclasses.field(default_factory=dict)


class Tally:
    def __init__(self, paths: Iterable[str]) -> None:
        #: How often a scheduler started in report mode.
        self.starts = 0
        #: The places of lines that are cut off, or of an older release.
        self.unreadable: list[str] = []
        self._entries: dict[object, Entry] = {}
        for path in dict.fromkeys(paths):
            for number, message in reading.messages(path):
                self._add(message, f'{path}:{number}')

    def _add(self, message: str, place: str) -> None:
        self.starts += f'{log_lines.STARTED}report' in message
        if log_lines.DIFFERENCE not in message:
            return
        difference = log_lines.Difference.find_in(message)
        if difference is None:
            self.unreadable.append(place)
            return
        # Logs overlap, and without the hook each filter writes its own line.
        key, entry = (
            (difference.request, difference.instance),
            Entry(difference, place),
        )
        if key not in self._entries or entry.rank < self._entries[key].rank:
            self._entries[key] = entry

    @property
    def failures(self) -> list[Entry]:
        entries = self._entries.values()
        return [e for e in entries if e.difference.outcome in _FAILING]

    @property
    def result(self) -> str:
        if self.failures:
            return UNSAFE
        if self.unreadable:
            return INCOMPLETE
        return SAFE if self._entries or self.starts else NO_EVIDENCE

    def kinds(self) -> list[Kind]:
        """Worst first."""
        groups = collections.defaultdict(list)
        for entry in sorted(self._entries.values(), key=lambda e: e.rank):
            each = entry.difference
            groups[each.outcome, each.code].append(each)
        return [
            Kind(
                outcome,
                code,
                len(group),
                _most_frequent(each.flavor for each in group),
                _most_frequent(each.chosen for each in group),
            )
            for (outcome, code), group in groups.items()
        ]


def _most_frequent(names: Iterable[str | None]) -> dict[str, int]:
    return dict(collections.Counter(filter(None, names)).most_common())
