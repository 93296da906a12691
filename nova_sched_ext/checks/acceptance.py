"""The findings that an operator has accepted, and so do not count."""

from collections.abc import Sequence
import dataclasses
import difflib
import json
from typing import Any, Literal

from nova_sched_ext import errors
from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import encoding
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import syntax

ANY_SUBJECT = '*'

#: With one of these a check saw too little, so they cannot be accepted.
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
    #: With the findings that count.
    results: list[runner.Result]
    #: With the findings that do not.
    accepted: list[runner.Result]
    #: The entries whose finding was looked for and not found.
    gone: list[Entry]
    #: The entries with a code that no installed check is known to report.
    unknown: list[Entry] = dataclasses.field(default_factory=list)


def read(path: str) -> list[Entry]:
    """From audit's JSON, or from a list of its findings in JSON or YAML."""
    try:
        return _entries(_parse(encoding.read_text(path)))
    except OSError as error:
        raise errors.Error(f'{path}: {error.strerror or error}') from None
    except location.Invalid as error:
        where = f'{path}:{error.line}' if error.line else path
        raise errors.Error(f'{where}: {error}') from None


def sift(
    results: Sequence[runner.Result], entries: Sequence[Entry], all_ran: bool
) -> Sifted:
    by_key = {(entry.code, entry.subject): entry for entry in entries}
    found: set[tuple[str, str]] = set()
    sifted = Sifted([], [], [])
    for result in results:
        counted: list[base.Finding] = []
        accepted: list[base.Finding] = []
        for finding in result.findings:
            keys = (finding.code, finding.subject), (finding.code, ANY_SUBJECT)
            found.update(keys)
            covered = any(_covers(by_key.get(key), finding) for key in keys)
            (accepted if covered else counted).append(finding)
        for kept, part in (
            (sifted.results, counted),
            (sifted.accepted, accepted),
        ):
            kept.append(dataclasses.replace(result, findings=tuple(part)))
    # A finding is gone only if its check could see the whole cloud.
    searched: set[str | None] = {r.name for r in results if r.saw_all}
    if all_ran and len(searched) == len(results):
        searched.update(entry.check for entry in entries)
    known_codes = runner.built_in_codes() | {code for code, _ in found}
    foreign = runner.foreign_checks() if entries else set()
    for key, entry in by_key.items():
        if entry.code not in known_codes and entry.check not in foreign:
            sifted.unknown.append(entry)
        elif key not in found and entry.check in searched:
            sifted.gone.append(entry)
    return sifted


def _covers(entry: Entry | None, finding: base.Finding) -> bool:
    if entry is None or finding.code in _ALWAYS_COUNTED:
        return False
    return entry.severity != base.WARNING or finding.severity == base.WARNING


def _parse(text: str) -> Any:
    try:
        # YAML lacks JSON's escapes for characters such as emoji.
        return json.loads(text)
    except (ValueError, RecursionError):
        return syntax.parse(text)


def _entries(tree: Any) -> list[Entry]:
    lists = {'findings': tree}
    if isinstance(tree, dict) and 'findings' in tree:
        lists = {key: tree.get(key) for key in ('findings', 'accepted')}
    entries = []
    # Another package's code may look like one of ours.
    only_ours = not runner.foreign_checks()
    for key, items in lists.items():
        if not isinstance(items, list | None):
            raise location.Invalid(
                'expected the JSON that audit prints, or a list with items '
                'such as "- {code: legacy-host, subject: compute1}"'
            )
        for position, item in enumerate(items or ()):
            try:
                entries.append(_entry(item, only_ours))
            except location.Invalid as error:
                raise error.under(key, position) from None
    return entries


def _entry(item: Any, only_our_codes: bool) -> Entry:
    if isinstance(item, dict):
        item = _without_notes(item)
    entry: Entry = codec.decoder(Entry)(item)
    # An entry that names its check was written by audit, and not typed.
    typed = only_our_codes and not entry.check
    if typed and entry.code not in runner.built_in_codes():
        close = difflib.get_close_matches(
            entry.code.lower()[:255], runner.built_in_codes(), 1, _NEAR_MISS
        )
        if close:
            raise location.Invalid(
                f'there is no code {location.quote(entry.code)}; did you mean '
                f'{close[0]!r}?'
            )
    return entry


def _without_notes(item: dict[str, Any]) -> dict[str, Any]:
    """Other keys hold the rest of a finding, or the operator's notes."""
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
