"""A compute's resource tracker: what a guest takes from a host."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nova.pci import stats as pci_stats
from nova.virt import hardware

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.to_nova import convert


class Refused(Exception):
    """The host cannot take the guest."""


class Claim(NamedTuple):
    """Where a compute puts a guest."""

    numa_cells: tuple[model.GuestCell, ...]
    #: The host's pools afterwards; None if the guest takes no PCI device.
    pci_pools: tuple[model.PCIPool, ...] | None


def fit(
    host: model.Host,
    spec: Any,
    mapping: Mapping[str, Sequence[str]] | None = None,
    numa_limits: Any = None,
) -> Claim:
    """Nova's own fit of a request spec. Raises Refused.

    :param mapping: the claimed providers, by request group.
    """
    wanted_devices = spec.pci_requests.requests
    if not (wanted_devices or spec.numa_topology):
        return Claim((), None)
    topology = convert.host_topology(host.numa_cells)
    devices = pci_stats.PciDeviceStats(
        topology, stats=convert.pci_pools(host.pci_pools)
    )
    if not wanted_devices:
        mapping = None
    fitted = pools = None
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
    if wanted_devices:
        cells = fitted.cells if fitted else None
        if not devices.support_requests(wanted_devices, mapping, cells):
            raise Refused('the host has too few free PCI devices')
        devices.apply_requests(wanted_devices, mapping, cells)
        pools = _pools_of(devices)
    return Claim(convert.guest_cells(fitted), pools)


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
