"""A compute's resource tracker: what a guest takes from a host."""

import dataclasses
from typing import Any

from nova.pci import stats as pci_stats
from nova.virt import hardware

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.planner.to_nova import convert


class Refused(Exception):
    """The host cannot take the guest."""


def claim(
    host: model.Host, guest: model.Guest, spec: Any, numa_limits: Any = None
) -> tuple[model.Host, model.Guest]:
    """The host with the guest on it, and the guest on that host."""
    topology = convert.host_topology(host.numa_cells)
    devices = pci_stats.PciDeviceStats(
        topology, stats=convert.pci_pools(host.pci_pools)
    )
    wanted_devices = spec.pci_requests.requests
    mapping = spec.get_request_group_mapping() if wanted_devices else None
    fitted = None
    if topology and spec.numa_topology:
        fitted = hardware.numa_fit_instance_to_host(
            topology,
            spec.numa_topology.obj_clone(),
            provider_mapping=mapping,
            limits=numa_limits,
            pci_requests=wanted_devices,
            pci_stats=devices,
        )
        if not fitted:
            raise Refused("it does not fit the host's NUMA topology")
        used = hardware.numa_usage_from_instance_numa(topology, fitted)
        host = dataclasses.replace(
            host, numa_cells=convert.with_usage(host.numa_cells, used)
        )
    if wanted_devices:
        cells = fitted.cells if fitted else None
        if not devices.support_requests(wanted_devices, mapping, cells):
            raise Refused('the host has too few free PCI devices')
        devices.apply_requests(wanted_devices, mapping, cells)
        host = dataclasses.replace(host, pci_pools=_pools_of(devices))
    placed = dataclasses.replace(
        guest,
        host=host.name,
        node=host.node,
        vm_state='active',
        task_state=None,
        migration=None,
        numa_cells=convert.guest_cells(fitted),
    )
    return _charged(host, guest, 1), placed


def release(
    host: model.Host, guest: model.Guest, staying: list[model.Guest]
) -> model.Host:
    """The host without the guest.

    A guest's pins may be shared with one that stays, in a cloud that has
    gone wrong, so only the CPUs that nobody else pins are freed.
    """
    topology = convert.host_topology(host.numa_cells)
    if topology and guest.numa_cells:
        leaving = convert.guest_topology(guest)
        for cell in leaving.cells:
            cell.cpu_policy = None
        freed = hardware.numa_usage_from_instance_numa(topology, leaving, True)
        unpinned = guests.cpus_taken(guest, host).difference(
            *(guests.cpus_taken(other, host) for other in staying)
        )
        for cell in freed.cells:
            cell.pinned_cpus = cell.pinned_cpus - unpinned
        host = dataclasses.replace(
            host, numa_cells=convert.with_usage(host.numa_cells, freed)
        )
    return _charged(host, guest, -1)


def _charged(host: model.Host, guest: model.Guest, sign: int) -> model.Host:
    flavor = guest.flavor
    disk_gb = flavor.ephemeral_gb + flavor.swap_mb // 1024
    if not guest.volume_backed:
        disk_gb += flavor.root_gb
    return dataclasses.replace(
        host,
        vcpus_used=host.vcpus_used + sign * flavor.vcpus,
        memory_mb_used=host.memory_mb_used + sign * flavor.memory_mb,
        disk_gb_used=host.disk_gb_used + sign * disk_gb,
    )


def _pools_of(devices: Any) -> tuple[model.PCIPool, ...]:
    return tuple(
        model.PCIPool(
            pool.vendor_id,
            pool.product_id,
            pool.count,
            pool.numa_node,
            dict(pool.tags),
        )
        for pool in devices.to_device_pools_obj()
    )
