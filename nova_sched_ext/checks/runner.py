"""Runs the checks, so that one that breaks hides no other."""

from collections.abc import Collection, Iterable
import dataclasses
import functools
import importlib
from importlib import metadata
import pkgutil
from typing import Any, get_args

from stevedore import extension

from nova_sched_ext import checks
from nova_sched_ext import errors
from nova_sched_ext import reasons
from nova_sched_ext.checks import base
from nova_sched_ext.checks.config import setting
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.file import location

CONFIG_UNUSABLE = base.Problem(
    'config-unusable',
    base.FAILURE,
    'service',
    'Mend the file and run this again.',
)
API_DATABASE_DOWN = base.Problem(
    'api-database-down',
    base.FAILURE,
    'service',
    'Check [api_database] connection and the database, and run this again.',
)
CELL_DOWN = base.Problem(
    'cell-down',
    base.FAILURE,
    'cell',
    "Bring the cell's database back, and run this again.",
)
PLACEMENT_UNAVAILABLE = base.Problem(
    reasons.PLACEMENT_UNAVAILABLE,
    base.FAILURE,
    'service',
    'Check the Placement service and [placement], and run this again.',
)
CHECK_BROKEN = base.Problem(
    'check-broken',
    base.FAILURE,
    'check',
    'Mend the cause, or report it to the package that provides the check.',
)

NAMESPACE = 'nova_sched_ext.checks'

SUCCESS = 'success'
NOT_CHECKED = 'not checked'

#: With a gap of these kinds, no check has anything to judge.
FATAL_GAPS = ('config', 'api-database')
#: What nova's APIs never show. These gaps are normal, and give no finding.
API_ONLY_GAPS = {
    'host-topology': "The hosts' NUMA nodes, CPU sets and PCI devices",
    'options': 'The options in nova.conf',
    'images': "Some guests' image properties",
    'hardware': "Free PCI devices and today's nova.conf",
}
#: The findings that say that a check could not do its job.
ERROR_CODES = (API_DATABASE_DOWN.code, CHECK_BROKEN.code)
_GAP_PROBLEMS = {
    'config': CONFIG_UNUSABLE,
    'api-database': API_DATABASE_DOWN,
    'cell': CELL_DOWN,
    'placement': PLACEMENT_UNAVAILABLE,
}


@dataclasses.dataclass(frozen=True)
class Result:
    #: The entry point's name.
    name: str
    title: str
    #: Failures first.
    findings: tuple[base.Finding, ...]
    #: False if the cloud lacks what the check reads, so that it did not run.
    checked: bool = True
    #: Whether it ran without a cell or a service that is down.
    partial: bool = False
    #: If it did not run, a sentence for each part of the cloud that it lacks.
    unseen: tuple[str, ...] = ()

    @property
    def severity(self) -> str | None:
        return self.findings[0].severity if self.findings else None

    @property
    def outcome(self) -> str:
        if not self.checked:
            return NOT_CHECKED
        return self.severity or SUCCESS

    def with_findings(self, findings: Iterable[base.Finding]) -> 'Result':
        return dataclasses.replace(self, findings=tuple(findings))

    def reaches(self, severity: str) -> bool:
        """Whether it has a finding that is this severe, or more so."""
        if severity == base.FAILURE:
            return self.severity == base.FAILURE
        return bool(self.findings)

    @property
    def broke(self) -> bool:
        return any(finding.code in ERROR_CODES for finding in self.findings)

    @property
    def saw_all(self) -> bool:
        return self.checked and not (self.partial or self.broke)


def select(wanted: Iterable[str] = ()) -> set[str]:
    """The names of the checks to run. Without any wanted, that is all."""
    known = metadata.entry_points(group=NAMESPACE).names
    names = {name.strip() for each in wanted for name in each.split(',')}
    if unknown := names - known:
        raise errors.Error(
            f'There is no check {location.quote(min(unknown))}. The checks '
            f'are {", ".join(sorted(known))}.'
        )
    return names or known


def foreign_checks() -> set[str]:
    """The names of the installed checks that other packages provide."""
    return {
        entry.name
        for entry in metadata.entry_points(group=NAMESPACE)
        if not entry.module.startswith('nova_sched_ext.')
    }


def built_in_problems() -> set[base.Problem]:
    """Every Problem that a module of this package defines."""
    modules = pkgutil.walk_packages(checks.__path__, f'{checks.__name__}.')
    return {
        value
        for module in modules
        for name, value in vars(importlib.import_module(module.name)).items()
        if isinstance(value, base.Problem) and not name.startswith('_')
    }


@functools.cache
def built_in_codes() -> set[str]:
    """Every code that ``audit`` can report without another package."""
    ours = {problem.code for problem in built_in_problems()}
    return ours.union(get_args(setting.Code))


def run(
    cloud: model.Cloud, only: Collection[str] | None = None
) -> list[Result]:
    """One result for each entry point, by name."""
    results = []

    def unloadable(manager: Any, entry: Any, error: BaseException) -> None:
        if only is None or entry.name in only:
            finding = _broken(entry.name, error)
            results.append(Result(entry.name, entry.name, (finding,)))

    indexed = index.Index(cloud)
    names = base.Names(indexed)
    manager: Any = extension.ExtensionManager(
        NAMESPACE, on_load_failure_callback=unloadable
    )
    for found in manager:
        if only is None or found.name in only:
            results.append(_result(found.name, found.plugin, indexed, names))
    # A check without its optional input is listed only if it was asked for.
    results = [r for r in results if only or r.checked or r.unseen]
    return sorted(results, key=lambda result: result.name)


def _result(
    name: str, plugin: Any, cloud: index.Index, names: base.Names
) -> Result:
    title = getattr(plugin, 'title', None) or name
    findings = []
    gaps = []
    try:
        if not (isinstance(plugin, type) and issubclass(plugin, base.Check)):
            raise errors.Error(f'it is no subclass of {base.__name__}.Check')
        check = plugin()
        if not check.applies_to(cloud):
            return Result(name, title, (), checked=False)
        if lacking := check.not_checked(cloud):
            unseen = tuple(map(describe_gap, lacking))
            return Result(name, title, (), checked=False, unseen=unseen)
        needed = (*FATAL_GAPS, *check.needs(cloud))
        gaps = [gap for gap in cloud.cloud.gaps if gap.kind in needed]
        findings += [
            _GAP_PROBLEMS[gap.kind].at(gap.name, describe_gap(gap))
            for gap in gaps
            if gap.kind in _GAP_PROBLEMS
        ]
        for finding in check.run(cloud):
            if not isinstance(finding, base.Finding):
                raise errors.Error('it returned something that is no Finding')
            # --fail-on failure would pass over a severity such as "critical".
            if finding.severity not in (base.WARNING, base.FAILURE):
                raise errors.Error(
                    f'its finding {finding.code} has a severity that is '
                    'neither "warning" nor "failure"'
                )
            findings.append(names.fill(finding))
    except Exception as error:
        findings.append(_broken(name, error))
    findings.sort(
        key=lambda f: (f.severity != base.FAILURE, f.code, f.subject)
    )
    return Result(name, title, tuple(findings), partial=bool(gaps))


def caveats(cloud: model.Cloud) -> list[str]:
    """A sentence for each gap that no check reports as a finding."""
    kinds = 'cell0', 'cyborg', *API_ONLY_GAPS
    lines = [describe_gap(gap) for gap in cloud.gaps if gap.kind in kinds]
    if not cloud.hosts and not cloud.gaps:
        lines.append('This cloud has no compute host, so little was checked.')
    return lines


def describe_gap(gap: model.Gap) -> str:
    if gap.kind == 'config':
        return gap.cause
    if gap.kind in API_ONLY_GAPS:
        return gap.cause or f'{API_ONLY_GAPS[gap.kind]} were not read.'
    part = {
        'api-database': 'The API database',
        'cell': f'Cell {gap.name}',
        'cell0': 'Cell cell0',
    }.get(gap.kind, gap.kind.capitalize())
    return f'{part} cannot be read' + (f': {gap.cause}' if gap.cause else '.')


def _broken(name: str, error: BaseException) -> base.Finding:
    return CHECK_BROKEN.at(
        name, f'The check did not finish: {redact.cause(error)}'
    )
