"""The finding codes and the checks that this package itself has."""

from importlib import metadata

from nova_sched_ext.checks import base
from nova_sched_ext.checks import problems
from nova_sched_ext.checks import runner
from nova_sched_ext.checks.config import findings as config_findings
from nova_sched_ext.checks.flavors import problems as flavor_problems
from nova_sched_ext.checks.hosts import problems as host_problems
from nova_sched_ext.checks.layout import problems as layout_problems
from nova_sched_ext.checks.scheduler import problems as scheduler_problems

_PROBLEMS = (
    problems,
    flavor_problems,
    host_problems,
    layout_problems,
    scheduler_problems,
)

#: Every code that ``audit`` can report without another package's checks.
BUILT_IN = frozenset(
    problem.code
    for module in _PROBLEMS
    for problem in vars(module).values()
    if isinstance(problem, base.Problem)
) | (
    {code for name, code in vars(config_findings).items() if name.isupper()}
    - {base.WARNING, base.FAILURE}
)


def foreign_checks() -> set[str]:
    """The names of the installed checks that other packages provide."""
    return {
        entry.name
        for entry in metadata.entry_points(group=runner.NAMESPACE)
        if not entry.module.startswith('nova_sched_ext.')
    }
