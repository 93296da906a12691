"""A cloud as the APIs alone would show it."""

import dataclasses

from nova_sched_ext.cloud import model

replace = dataclasses.replace


def of(cloud):
    gaps = [model.Gap('host-topology', 'hosts'), model.Gap('options', 'nova')]
    if any(guest.volume_backed for guest in cloud.guests):
        gaps.append(model.Gap('images', 'images'))
    return replace(
        cloud,
        hosts=tuple(
            replace(host, numa_cells=(), pci_pools=(), service_version=None)
            for host in cloud.hosts
        ),
        guests=tuple(map(_guest, cloud.guests)),
        options={},
        gaps=tuple(gaps),
    )


def _guest(guest):
    return replace(
        guest,
        cpu=None,
        image_properties={} if guest.volume_backed else guest.image_properties,
        numa_cells=tuple(
            replace(cell, reserved_cpus=frozenset(), thread_policy=None)
            for cell in guest.numa_cells
        ),
    )
