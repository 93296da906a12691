"""What report mode found, over any number of logs."""

import collections
from collections.abc import Iterable
import dataclasses
from typing import NamedTuple

from nova_sched_ext.cmd.logs import files
from nova_sched_ext.cmd.logs import reading
from nova_sched_ext.scheduler import log_lines

SAFE = 'safe'
UNSAFE = 'unsafe'
#: A line could not be read, and may hide a failure.
INCOMPLETE = 'incomplete'
#: The hook was off, so it is unknown whether some requests would have failed.
UNSURE = 'unsure'
NO_EVIDENCE = 'no-evidence'

_FAILING = log_lines.WOULD_FAIL, log_lines.MAY_FAIL

_Key = tuple[str, str]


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
    """:param min_requests: fewer judged requests than this are no evidence."""

    def __init__(self, paths: Iterable[str], min_requests: int = 1) -> None:
        self.min_requests = min_requests
        #: How often a scheduler started in report mode.
        self.starts = 0
        #: Why each unreadable line may hide a failure, by file and line.
        self.unreadable: dict[str, str] = {}
        #: Where nova quotes text that looks like a message of report mode.
        self.quoted: list[str] = []
        # Logs overlap, and without the hook each filter writes its own line.
        # So both of these go by the request ID and the instance.
        self._judged: set[_Key] = set()
        self._entries: dict[_Key, Entry] = {}
        for path in dict.fromkeys(paths):
            for number, line in enumerate(files.lines(path), 1):
                if found := reading.read(line):
                    self._add(found, f'{path}:{number}')

    def _add(self, found: reading.Found, place: str) -> None:
        self.starts += found.started
        if found.unreadable:
            self.unreadable[place] = found.unreadable
        if found.quoted:
            self.quoted.append(place)
        self._judged.update(found.judged)
        for difference in found.differences:
            key = difference.request or '-', difference.instance or '-'
            entry, known = Entry(difference, place), self._entries.get(key)
            self._judged.add(key)
            if known is None or entry.rank < known.rank:
                self._entries[key] = entry

    @property
    def requests(self) -> int:
        """How many requests the logs show that report mode judged."""
        return len(self._judged)

    @property
    def failures(self) -> list[Entry]:
        return self.with_outcome(*_FAILING)

    def with_outcome(self, *outcomes: str) -> list[Entry]:
        entries = self._entries.values()
        return [e for e in entries if e.difference.outcome in outcomes]

    @property
    def result(self) -> str:
        if self.failures:
            return UNSAFE
        if self.unreadable:
            return INCOMPLETE
        if self.with_outcome(log_lines.MAY_MOVE):
            return UNSURE
        return SAFE if self.requests >= self.min_requests else NO_EVIDENCE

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
