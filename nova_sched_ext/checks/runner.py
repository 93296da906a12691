"""Runs every check, so that one that breaks hides no other."""

from collections.abc import Iterator
import dataclasses
from typing import Any

from stevedore import extension

from nova_sched_ext import errors
from nova_sched_ext.checks import base
from nova_sched_ext.checks import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact

NAMESPACE = 'nova_sched_ext.checks'

#: The kinds of gap that leave no check anything to judge.
FATAL_GAPS = ('config', 'api-database')
_GAP_PROBLEMS = {
    'config': problems.CONFIG_UNUSABLE,
    'api-database': problems.API_DATABASE_DOWN,
    'cell': problems.CELL_DOWN,
    'placement': problems.PLACEMENT_UNAVAILABLE,
}


@dataclasses.dataclass(frozen=True)
class Result:
    #: The entry point's name.
    name: str
    title: str
    #: Failures first.
    findings: tuple[base.Finding, ...]

    @property
    def severity(self) -> str | None:
        return self.findings[0].severity if self.findings else None


def run(cloud: model.Cloud) -> list[Result]:
    """One result for each entry point, by name."""
    results = []

    def unloadable(manager: Any, entry: Any, error: BaseException) -> None:
        finding = _broken(entry.name, error)
        results.append(Result(entry.name, entry.name, (finding,)))

    indexed = index.Index(cloud)
    manager: Any = extension.ExtensionManager(
        NAMESPACE, on_load_failure_callback=unloadable
    )
    for found in manager:
        findings = sorted(
            _findings(found.name, found.plugin, indexed),
            key=lambda f: (f.severity != base.FAILURE, f.code, f.subject),
        )
        title = getattr(found.plugin, 'title', None) or found.name
        results.append(Result(found.name, title, tuple(findings)))
    return sorted(results, key=lambda result: result.name)


def _findings(
    name: str, plugin: Any, cloud: index.Index
) -> Iterator[base.Finding]:
    try:
        if not (isinstance(plugin, type) and issubclass(plugin, base.Check)):
            raise errors.Error(f'it is no subclass of {base.__name__}.Check')
        check = plugin()
        needed = (*FATAL_GAPS, *check.needs(cloud))
        for gap in cloud.cloud.gaps:
            if gap.kind in needed and gap.kind in _GAP_PROBLEMS:
                yield _GAP_PROBLEMS[gap.kind].at(gap.name, describe_gap(gap))
        for finding in check.run(cloud):
            if not isinstance(finding, base.Finding):
                raise errors.Error('it returned something that is no Finding')
            yield finding
    except Exception as error:
        yield _broken(name, error)


def describe_gap(gap: model.Gap) -> str:
    if gap.kind == 'config':
        return gap.cause
    part = {
        'api-database': 'The API database',
        'cell': f'Cell {gap.name}',
        'cell0': 'Cell cell0',
    }.get(gap.kind, gap.kind.capitalize())
    return f'{part} cannot be read' + (f': {gap.cause}' if gap.cause else '.')


def _broken(name: str, error: BaseException) -> base.Finding:
    return problems.CHECK_BROKEN.at(
        name, f'The check did not finish: {redact.cause(error)}'
    )
