"""Mistakes in nova.conf files. It needs neither a cloud nor nova."""

from collections.abc import Iterable
import os

from nova_sched_ext.checks.config import cpu_sets
from nova_sched_ext.checks.config import names
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config import scheduler
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud.model import ConfigProblem


def check_files(
    paths: Iterable[str | os.PathLike[str]],
) -> list[ConfigProblem]:
    """Check the files as merged in this order. Findings come in it too."""
    files = [reader.read(os.fspath(path)) for path in paths]
    found = [
        finding
        for file in files
        for finding in (*file.problems, *names.check(file))
    ]
    # What could not be read may override or complete any value.
    if all(file.complete for file in files):
        merged = values.Merged(s for file in files for s in file.settings)
        found += merged.problems
        found += cpu_sets.check(merged)
        found += scheduler.check(merged)
    order = [file.path for file in files]
    return sorted(
        dict.fromkeys(found), key=lambda f: (order.index(f.file), f.line or 0)
    )
