"""What a compute's record shows once a guest has come or gone."""

from collections.abc import Iterable
import dataclasses

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests


def with_guest(
    host: model.Host, guest: model.Guest, copies: int = 1
) -> model.Host:
    """:param copies: how many equal guests the record stands for."""
    pins = guests.cpus_taken(guest, host)
    return _changed(host, guest, pins, 1, copies)


def without_guest(
    host: model.Host,
    guest: model.Guest,
    staying: Iterable[model.Guest],
    copies: int = 1,
) -> model.Host:
    """The guest's PCI devices stay taken: which they are was never read."""
    pins = guests.cpus_taken(guest, host)
    if pins:
        # In a cloud that has gone wrong, two guests may pin one CPU.
        pins = pins.difference(*(guests.cpus_taken(g, host) for g in staying))
    return _changed(host, guest, pins, -1, copies)


def emptied_node(cell: model.HostCell) -> model.HostCell:
    """A host's NUMA node once every guest has gone."""
    return dataclasses.replace(
        cell,
        pinned_cpus=frozenset(),
        cpu_usage=0,
        memory_usage_mb=0,
        pages=tuple(dataclasses.replace(p, used=0) for p in cell.pages),
    )


def _changed(
    host: model.Host,
    guest: model.Guest,
    pins: frozenset[int],
    sign: int,
    copies: int,
) -> model.Host:
    flavor, count = guest.flavor, sign * copies
    disk_gb = flavor.ephemeral_gb + flavor.swap_mb // 1024
    if not guest.volume_backed:
        disk_gb += flavor.root_gb
    cells = host.numa_cells
    for part in guest.numa_cells:
        cells = tuple(
            _cell(cell, part, pins, sign) if cell.id == part.id else cell
            for cell in cells
        )
    return dataclasses.replace(
        host,
        numa_cells=cells,
        vcpus_used=host.vcpus_used + count * flavor.vcpus,
        memory_mb_used=host.memory_mb_used + count * flavor.memory_mb,
        disk_gb_used=host.disk_gb_used + count * disk_gb,
    )


def _cell(
    cell: model.HostCell,
    part: model.GuestCell,
    pins: frozenset[int],
    sign: int,
) -> model.HostCell:
    memory_mb = sign * part.memory_mb
    size_kb = part.pagesize_kb or min(
        (pages.size_kb for pages in cell.pages), default=0
    )
    return dataclasses.replace(
        cell,
        pinned_cpus=cell.pinned_cpus | (pins & cell.pcpuset)
        if sign > 0
        else cell.pinned_cpus - pins,
        cpu_usage=max(0, cell.cpu_usage + sign * len(part.floating_vcpus)),
        memory_usage_mb=max(0, cell.memory_usage_mb + memory_mb),
        pages=tuple(
            dataclasses.replace(
                pages, used=max(0, pages.used + memory_mb * 1024 // size_kb)
            )
            if pages.size_kb == size_kb
            else pages
            for pages in cell.pages
        ),
    )
