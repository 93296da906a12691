"""What ``audit`` prints, in each of its formats."""

import collections
from collections.abc import Iterable, Iterator
import dataclasses
import itertools
from typing import Any

from nova_sched_ext.checks import acceptance
from nova_sched_ext.checks import base
from nova_sched_ext.checks import runner
from nova_sched_ext.cmd.printing import gauges
from nova_sched_ext.cmd.printing import nagios
from nova_sched_ext.cmd.printing import output

_STATUSES = {
    runner.SUCCESS: nagios.OK,
    base.WARNING: nagios.WARNING,
    base.FAILURE: nagios.CRITICAL,
    runner.NOT_CHECKED: nagios.UNKNOWN,
}


def document(audit: acceptance.Sifted, read_at: str | None) -> dict[str, Any]:
    """What ``--format json`` prints."""
    return {
        'read_at': read_at,
        'saw_all': all(result.saw_all for result in audit.results),
        'checks': {r.name: r.outcome for r in audit.results},
        'findings': _records(audit.results),
        'accepted': _records(audit.accepted),
        'gone': _entries(audit.gone),
        'unknown': _entries(audit.unknown),
    }


def unknown(audit: acceptance.Sifted) -> list[str]:
    """A sentence for each accepted code that no check is known to have."""
    return [
        f'--accept: no installed check is known to report the code {code!r}. '
        "Correct it, or name another package's check in the entry."
        for code in sorted({entry.code for entry in audit.unknown})
    ]


def print_table(audit: acceptance.Sifted) -> None:
    for result in audit.results:
        output.print_lines(_findings(result))
    output.print_table(
        ('Check', 'Result', 'Findings'),
        ((r.title, r.outcome, len(r.findings)) for r in audit.results),
        right=('Findings',),
    )
    if audit.unchecked:
        print(
            'Not checked, so there may be more: '
            f'{", ".join(audit.unchecked)}. Run the audit on a controller, or '
            'on a snapshot taken there. To do without these checks, leave '
            'them out with --check or --accept.'
        )
    if accepted := _count(audit.accepted):
        print(f'Accepted, and not counted: {accepted}')
    output.print_lines(
        f'Accepted, but gone: {entry.code} {entry.subject}'
        for entry in audit.gone
    )


def print_prometheus(audit: acceptance.Sifted, read_at: str | None) -> None:
    """Findings are only counted, or each subject would add a time series."""
    findings = collections.Counter[tuple[str, ...]](
        (result.name, finding.code, finding.severity)
        for result in audit.results
        for finding in result.findings
    )
    shown = [
        gauges.Gauge(
            'audit_findings',
            'Findings that are not accepted.',
            ('check', 'code', 'severity'),
            findings,
        ),
        gauges.Gauge(
            'audit_check_status',
            '0 success, 1 warning, 2 failure, 3 could not check.',
            ('check',),
            {(result.name,): _status(result) for result in audit.results},
        ),
        gauges.Gauge(
            'audit_accepted_findings',
            'Findings that are accepted.',
            (),
            {(): _count(audit.accepted)},
        ),
        gauges.Gauge(
            'audit_accepted_gone',
            'Accepted findings that no longer exist.',
            (),
            {(): len(audit.gone)},
        ),
    ]
    gauges.print_gauges(shown + gauges.read_time('audit', read_at))


def print_nagios(audit: acceptance.Sifted, fail_on: str) -> int:
    """Returns the status. A finding below ``fail_on`` does not raise it."""
    findings = [f for result in audit.results for f in result.findings]
    severities = collections.Counter(f.severity for f in findings)
    unchecked = audit.unchecked + [r.name for r in audit.results if r.broke]
    status = max(
        (_status(r) for r in audit.results if r.reaches(fail_on)),
        default=nagios.OK,
    )
    if any(r.broke for r in audit.results) or (unchecked and not status):
        status = nagios.UNKNOWN
    findings.sort(key=lambda finding: finding.severity != base.FAILURE)
    codes = collections.Counter(finding.code for finding in findings)
    parts = [
        base.first_few([f'{n} {code}' for code, n in codes.items()])
        or 'no findings'
    ]
    if unchecked:
        parts.append(f'not checked: {", ".join(unchecked)}')
    if audit.gone:
        parts.append(f'{len(audit.gone)} accepted but gone')
    if audit.unknown:
        parts.append(f'{len(audit.unknown)} accepted with an unknown code')
    counts = {
        'failures': severities[base.FAILURE],
        'warnings': severities[base.WARNING],
        'accepted': _count(audit.accepted),
    }
    nagios.print_line(status, '; '.join(parts), counts)
    return status


def _status(result: runner.Result) -> int:
    if result.broke:
        return nagios.UNKNOWN
    return _STATUSES.get(result.outcome, nagios.CRITICAL)


def _count(results: Iterable[runner.Result]) -> int:
    return sum(len(result.findings) for result in results)


def _entries(entries: Iterable[acceptance.Entry]) -> list[dict[str, str]]:
    return [{'code': e.code, 'subject': e.subject} for e in entries]


def _records(results: Iterable[runner.Result]) -> list[dict[str, object]]:
    return [
        {'check': result.name, **dataclasses.asdict(finding)}
        for result in results
        for finding in result.findings
    ]


def _findings(result: runner.Result) -> Iterator[str]:
    # This is not a table, so that UUIDs and commands can be copied whole.
    for (severity, code, remedy), alike in itertools.groupby(
        result.findings, lambda f: (f.severity, f.code, f.remedy)
    ):
        yield f'{result.title}: {code} ({severity})'
        by_message = collections.defaultdict(list)
        for finding in alike:
            by_message[finding.kind, finding.message].append(finding)
        for (kind, message), equal in by_message.items():
            if len(equal) == 1 or any(finding.name for finding in equal):
                yield from (f'  {kind} {finding.label}' for finding in equal)
            else:
                subjects = ', '.join(finding.label for finding in equal)
                yield from output.wrapped(f'{kind}s {subjects}', 2)
            yield from output.wrapped(message, 4)
            yield from (f'      {c}' for f in equal for c in commands(f))
        yield from output.wrapped(f'Remedy: {remedy}', 2)
        yield ''


def commands(finding: base.Finding) -> Iterator[str]:
    """The shell commands that the finding proposes."""
    migrations = finding.facts.get('migrations')
    if isinstance(migrations, list):
        yield from (migration['command'] for migration in migrations)
    others = finding.facts.get('commands')
    if isinstance(others, list):
        yield from others
