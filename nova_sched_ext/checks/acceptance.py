"""The findings that an operator has accepted, and so do not count."""

from collections.abc import Sequence
import dataclasses
import json
from typing import Any, Literal

from nova_sched_ext import errors
from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import encoding
from nova_sched_ext.cloud.file import mistakes
from nova_sched_ext.cloud.file import syntax

ANY_SUBJECT = '*'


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


def read(path: str) -> list[Entry]:
    """From audit's JSON, or from a list of its findings in JSON or YAML."""
    try:
        return _entries(_parse(encoding.read_text(path)))
    except OSError as error:
        raise errors.Error(f'{path}: {error.strerror or error}') from None
    except mistakes.Invalid as error:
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
    # What a check could not see may well be there still.
    searched: set[str | None] = {r.name for r in results if r.saw_all}
    if all_ran and len(searched) == len(results):
        searched.update(entry.check for entry in entries)
    sifted.gone.extend(
        entry
        for key, entry in by_key.items()
        if key not in found and entry.check in searched
    )
    return sifted


def _covers(entry: Entry | None, finding: base.Finding) -> bool:
    if entry is None or finding.code in runner.ERROR_CODES:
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
    for key, items in lists.items():
        if not isinstance(items, list | None):
            raise mistakes.Invalid(
                'expected the JSON that audit prints, or a list with items '
                'such as "- {code: legacy-host, subject: compute1}"'
            )
        for position, item in enumerate(items or ()):
            try:
                entries.append(codec.decoder(Entry)(_known_keys(item)))
            except mistakes.Invalid as error:
                raise error.under(key, position) from None
    return entries


def _known_keys(item: Any) -> Any:
    """The others are the rest of a finding, or the operator's notes."""
    if not isinstance(item, dict):
        return item
    known = codec.fields_of(Entry)
    return {k: v for k, v in item.items() if mistakes.plain_key(k) in known}
