"""Mistakes in nova.conf files. Finding them needs no cloud, and no nova."""

from collections.abc import Iterable
import os

from nova_sched_ext.checks.config import changes
from nova_sched_ext.checks.config import compute
from nova_sched_ext.checks.config import cpus
from nova_sched_ext.checks.config import huge_pages
from nova_sched_ext.checks.config import ignored_lines
from nova_sched_ext.checks.config import mdev
from nova_sched_ext.checks.config import pci
from nova_sched_ext.checks.config import plugin
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config import restart
from nova_sched_ext.checks.config import scheduler
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.model import ConfigProblem

_TOPICS = compute, cpus, huge_pages, mdev, pci, plugin, scheduler


def check_files(
    paths: Iterable[str | os.PathLike[str]],
    target: tuple[index.Index, model.Host] | None = None,
) -> list[ConfigProblem]:
    """Check the files as merged in this order. Findings come in it too.

    :param target: a cloud, and its host whose nova-compute is to read them.
    """
    files = [reader.read(os.fspath(path)) for path in paths]
    found = [
        finding
        for file in files
        for finding in (*file.problems, *ignored_lines.check(file))
    ]
    # What could not be read may override or complete any value.
    if all(file.complete for file in files):
        merged = values.Merged(s for file in files for s in file.settings)
        found += merged.problems
        for topic in _TOPICS:
            found += topic.check(merged)
        if target:
            found += restart.Restart(merged, files[0].path, *target).check()
            found += changes.check(merged, files[0].path, *target)
    order = [file.path for file in files]
    return sorted(
        dict.fromkeys(found), key=lambda f: (order.index(f.file), f.line or 0)
    )
