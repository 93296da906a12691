"""The findings that an operator has accepted, and so do not count."""

from collections.abc import Iterator, Sequence
import dataclasses
import difflib
from typing import Any, Literal

from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import loader
from nova_sched_ext.cloud.file import location

ANY_SUBJECT = '*'
#: The code of an entry which accepts that the check it names cannot run.
NOT_CHECKED = 'not-checked'

#: These say that a check saw too little, so they cannot be accepted.
_ALWAYS_COUNTED = (
    *runner.ERROR_CODES,
    runner.CONFIG_UNUSABLE.code,
    runner.PLACEMENT_UNAVAILABLE.code,
)
#: How alike two words must be for one to count as a misspelling of the other.
_NEAR_MISS = 0.8


@dataclasses.dataclass(frozen=True)
class Entry:
    code: codec.Name
    subject: str
    check: codec.Name | None = None
    #: What was accepted as a warning counts again as a failure.
    severity: Literal['warning', 'failure'] | None = None


@dataclasses.dataclass(frozen=True)
class Sifted:
    #: The checks' results, with only the findings that count.
    results: list[runner.Result]
    #: The same results, with only the accepted findings.
    accepted: list[runner.Result]
    #: The entries whose finding was looked for and not found.
    gone: list[Entry]
    #: The entries with a code that no installed check is known to report.
    unknown: list[Entry]
    #: The names of the checks that could not run, unless that is accepted.
    unchecked: list[str]


def read(path: str) -> list[Entry]:
    """The file has audit's output or a list of findings, in JSON or YAML."""
    with (
        loader.json_file(path, 'list of findings')
        if path.lower().endswith('.json')
        else loader.yaml_file(path)
    ) as tree:
        return list(_entries(tree))


def sift(
    results: Sequence[runner.Result], entries: Sequence[Entry], all_ran: bool
) -> Sifted:
    by_key = {(entry.code, entry.subject): entry for entry in entries}
    found: set[tuple[str, str]] = set()

    def covering(code: str, subject: str) -> list[Entry]:
        keys = (code, subject), (code, ANY_SUBJECT)
        found.update(keys)
        return [by_key[key] for key in keys if key in by_key]

    sifted = Sifted([], [], [], [], [])
    for result in results:
        counted: list[base.Finding] = []
        accepted: list[base.Finding] = []
        for f in result.findings:
            covered = any(_covers(e, f) for e in covering(f.code, f.subject))
            (accepted if covered else counted).append(f)
        sifted.results.append(result.with_findings(counted))
        sifted.accepted.append(result.with_findings(accepted))
        if not result.checked and not covering(NOT_CHECKED, result.name):
            sifted.unchecked.append(result.name)
    # A finding is gone only if its check could see the whole cloud.
    searched = {result.name for result in results if result.saw_all}
    all_searched = all_ran and len(searched) == len(results)
    foreign = runner.foreign_checks() if entries else set()
    for key, entry in by_key.items():
        if key in found:
            continue
        if not _is_ours(entry.code) and entry.check not in foreign:
            sifted.unknown.append(entry)
        elif all_searched or entry.check in searched:
            sifted.gone.append(entry)
    return sifted


def _is_ours(code: str) -> bool:
    return code == NOT_CHECKED or code in runner.built_in_codes()


def _covers(entry: Entry, finding: base.Finding) -> bool:
    return finding.code not in _ALWAYS_COUNTED and (
        entry.severity != base.WARNING or finding.severity == base.WARNING
    )


def _entries(tree: Any) -> Iterator[Entry]:
    lists: dict[location.Place, Any] = {(): tree}
    if isinstance(tree, dict) and 'findings' in tree:
        lists = {(key,): tree.get(key) for key in ('findings', 'accepted')}
        if isinstance(outcomes := tree.get('checks'), dict):
            for name, outcome in outcomes.items():
                if str(outcome).split() == runner.NOT_CHECKED.split():
                    yield Entry(NOT_CHECKED, name, name)
    # Another package's code may look like a misspelling of one of ours.
    only_ours = not runner.foreign_checks()
    for place, items in lists.items():
        if not isinstance(items, list | None):
            raise location.Invalid(
                'expected the JSON that audit prints, or a list with items '
                'such as "- {code: legacy-host, subject: compute1}"'
            )
        for position, item in enumerate(items or ()):
            with location.under(*place, position):
                yield _entry(item, only_ours)


def _entry(item: Any, only_our_codes: bool) -> Entry:
    if isinstance(item, dict):
        item = _without_notes(item)
    entry: Entry = codec.decoder(Entry)(item)
    # An entry that names its check comes from audit's output, so has no typo.
    if only_our_codes and not entry.check and not _is_ours(entry.code):
        known = {NOT_CHECKED, *runner.built_in_codes()}
        typed = entry.code.lower()[:255]
        if close := difflib.get_close_matches(typed, known, 1, _NEAR_MISS):
            raise location.Invalid(
                f'there is no code {location.quote(entry.code)}; did you mean '
                f'{close[0]!r}?'
            )
    return entry


def _without_notes(item: dict[str, Any]) -> dict[str, Any]:
    """Drop the keys that ``Entry`` lacks, such as a message or a note."""
    known = codec.fields_of(Entry)
    kept = {k: v for k, v in item.items() if location.plain_key(k) in known}
    if 'severity' not in map(location.plain_key, kept):
        for key in sorted(item.keys() - kept.keys()):
            if _is_meant_as_severity(key, item[key]):
                raise location.Invalid(
                    f'the key {location.quote(key)} would be ignored, and a '
                    "failure accepted too; did you mean 'severity'? If it is "
                    'a note of yours, add "severity: failure"'
                )
    return kept


def _is_meant_as_severity(key: str, value: object) -> bool:
    return str(value).strip().lower() in (base.WARNING, 'warn') or bool(
        difflib.get_close_matches(
            location.plain_key(key)[:255], ['severity'], 1, _NEAR_MISS
        )
    )
