"""Options that nova-compute does not let change under a host's records."""

from collections.abc import Iterator

import os_traits

from nova_sched_ext.checks import base
from nova_sched_ext.checks.config import compute
from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import values
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.model import ConfigProblem


def check(
    merged: values.Merged,
    first_file: str,
    cloud: index.Index,
    host: model.Host,
) -> Iterator[ConfigProblem]:
    if not compute.uses_libvirt(merged):
        return
    for key, code, message, remedy in _refused(merged, cloud, host):
        if key not in options.COMPUTE_DEFAULTS or merged.is_usable(key):
            line = merged.line(key)
            yield ConfigProblem(
                code,
                findings.FAILURE,
                line.file if line else first_file,
                message,
                remedy,
                line.line if line else None,
            )


def _refused(
    merged: values.Merged, cloud: index.Index, host: model.Host
) -> Iterator[tuple[options.Key, str, str, str]]:
    """The option, the code, the message and the remedy of each finding."""
    named = merged.line(options.HOST)
    if named and '$' not in named.value and named.value != host.name:
        yield (
            options.HOST,
            findings.HOST_RENAMED,
            f'[DEFAULT] host is not {host.name}. Nova-compute does not start '
            'under a new name.',
            'Put the old name back, or check that these files are for this '
            'host.',
        )
    with_vtpm = list(filter(mobility.has_vtpm, cloud.guests_on(host)))
    if with_vtpm and not merged[options.SWTPM]:
        names = base.Names(cloud).servers([guest.uuid for guest in with_vtpm])
        yield (
            options.SWTPM,
            findings.FEATURE_IN_USE,
            f'swtpm_enabled is not true, and there is a vTPM in {names}, so '
            'nova-compute does not start.',
            'Set [libvirt] swtpm_enabled = true.',
        )
    if not merged[options.PCI_REPORTED] and any(
        os_traits.COMPUTE_MANAGED_PCI_DEVICE in provider.traits
        for provider in cloud.trees.get(host.uuid, ())
    ):
        yield (
            options.PCI_REPORTED,
            findings.FEATURE_IN_USE,
            "report_in_placement is not true, and the host's PCI devices are "
            'in Placement already, so nova-compute does not start.',
            'Set [pci] report_in_placement = true. Nova cannot turn it off.',
        )
    cells = {cell.id for cell in host.numa_cells}
    for section in compute.numa_sections(merged) if cells else ():
        if not cells.issuperset(compute.numa_nodes(merged, section) or ()):
            yield (
                (section, 'numa_nodes'),
                findings.NUMA_NODE_UNKNOWN,
                'numa_nodes names a node that the host lacks, so nova-compute '
                "cannot report the host's resources.",
                f'Choose from {", ".join(map(str, sorted(cells)))}.',
            )
