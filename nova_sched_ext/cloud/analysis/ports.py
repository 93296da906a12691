"""What a guest's ports need of a host.

Only Neutron knows what a port asks of Placement. What a guest holds now shows
enough of it: a host that offers the same again will do.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from oslo_utils import strutils

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests

#: The types of port that take a PCI device from nova's pools.
PCI_TYPES = (
    'direct',
    'direct-physical',
    'macvtap',
    'remote-managed',
    'vdpa',
    'virtio-forwarder',
)
#: How the types of port with a Cyborg device profile begin.
ACCELERATED = 'accelerator-'
_PORT_CLASSES = ('NET_BW_', 'NET_PACKET_RATE_')
_SRIOV_AGENT = 'NIC Switch agent'


def described(
    vnic_type: str,
    physnet: str | None,
    profile: Mapping[str, Any] | None,
    numa_policy: Any,
    **fields: Any,
) -> model.Port:
    """:param profile: the port's ``binding:profile``."""
    if vnic_type in PCI_TYPES:
        trusted = (profile or {}).get('trusted')
        if trusted is not None:
            fields['trusted'] = strutils.bool_from_string(trusted)
        fields['numa_policy'] = numa_policy
    return model.Port(vnic_type, physnet, **fields)


def with_devices(guest: model.Guest) -> list[model.Port]:
    return [p for p in guest.ports or () if p.vnic_type in PCI_TYPES]


def are_known(guest: model.Guest) -> bool:
    return guest.ports is not None and not any(p.assumed for p in guest.ports)


def leaves_segment(
    cloud: index.Index,
    guest: model.Guest,
    source: model.Host,
    destination: model.Host,
) -> bool:
    """Whether an address on a routed network would be out of reach.

    A guest whose ports are unknown may be on every segment of its host.
    """
    if not cloud.segments:
        return False
    if are_known(guest):
        needed = {port.segment for port in guest.ports or () if port.segment}
    else:
        needed = cloud.segments_of(source)
    return not needed <= cloud.segments_of(destination)


def assumed(
    guest: model.Guest, host: model.Host
) -> tuple[model.Port, ...] | None:
    """Ports to assume in place of unread ones. They need at least as much."""
    found = []
    if guest.pci_ports:
        kinds = {
            (physnet, pool.tags.get('dev_type') == 'type-PF')
            for pool in host.pci_pools
            if (physnet := pool.tags.get('physical_network'))
        }
        if not kinds:
            return None
        # A host with virtual functions also lists their physical one.
        for physnet in sorted({physnet for physnet, _ in kinds}):
            whole = (physnet, False) not in kinds
            kind = 'direct-physical' if whole else 'direct'
            found.append(model.Port(kind, physnet, assumed=True))
    # Nova keeps a guest on the NUMA nodes that its networks are attached to.
    own = {cell.id for cell in guest.numa_cells}
    for cell in host.numa_cells:
        if cell.id in own:
            names = [*sorted(cell.physnets), *[None] * cell.tunneled]
            found += [model.Port(physnet=n, assumed=True) for n in names]
    return tuple(found) or None


def requests_held(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> tuple[model.PortRequest, ...]:
    """A request for each provider of which its ports hold something."""
    specs = guest.flavor.extra_specs
    held = {}
    for uuid, amounts in sorted(guest.allocations.items()):
        provider = cloud.providers.get(uuid)
        if provider and provider.parent and provider.root == host.uuid:
            by_flavor = dict(guests.requested(specs, 'resources'))
            if resources := tuple(
                (name, amount)
                for name, amount in sorted(amounts.items())
                if name.startswith(_PORT_CLASSES) and name not in by_flavor
            ):
                held[uuid] = provider, resources
    numbers = {uuid: number for number, uuid in enumerate(held)}
    return tuple(
        model.PortRequest(
            resources,
            # Neutron's traits for networks and types of port are all custom.
            frozenset(t for t in provider.traits if t.startswith('CUSTOM_')),
            # An agent serves the packet rate, and its bridge the bandwidth.
            numbers.get(provider.parent or '', numbers[uuid]),
        )
        for uuid, (provider, resources) in held.items()
    )


def interfaces_without_devices(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Iterator[str]:
    """The SR-IOV interfaces that offer the bandwidth but lack free devices.

    Placement chooses the interface, and the compute then needs its devices
    from that very one.
    """
    wanted = len(with_devices(guest))
    for provider in cloud.trees.get(host.uuid, ()) if wanted else ():
        _, agent, name = provider.name.rpartition(f':{_SRIOV_AGENT}:')
        if agent and any(
            request.traits <= provider.traits
            for request in guest.port_requests
        ):
            free = sum(
                pool.count
                for pool in host.pci_pools
                if pool.tags.get('parent_ifname') == name
            )
            if free < wanted:
                yield name
