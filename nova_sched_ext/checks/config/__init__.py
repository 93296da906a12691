"""Mistakes in nova.conf files. Finding them needs no cloud, and no nova."""

from collections.abc import Iterable
import os

from nova_sched_ext.checks.config import compute
from nova_sched_ext.checks.config import cpu_options
from nova_sched_ext.checks.config import ignored_lines
from nova_sched_ext.checks.config import mdev
from nova_sched_ext.checks.config import pci
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config import restart
from nova_sched_ext.checks.config import scheduler_options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model


def check_files(
    paths: Iterable[str | os.PathLike[str]],
    target: tuple[index.Index, model.Host] | None = None,
) -> list[model.ConfigProblem]:
    """Check the files as merged in this order. Findings come in it too.

    :param target: a cloud, and its host whose nova-compute is to read them.
    """
    files = [reader.File(os.fspath(path)) for path in paths]
    found = []
    for file in files:
        found += [*file.problems, *ignored_lines.check(file)]
    # What could not be read may override or complete any value.
    if files and all(file.complete for file in files):
        merged = values.Merged(files)
        found += merged.problems
        for topic in compute, cpu_options, mdev, pci, scheduler_options:
            found += topic.check(merged)
        if target:
            found += restart.check(merged, *target)
    order = [file.path for file in files]
    return sorted(
        dict.fromkeys(found), key=lambda f: (order.index(f.file), f.line or 0)
    )
