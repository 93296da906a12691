"""What cannot be judged in a cloud that was read through the APIs."""

from collections.abc import Iterable

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.evaluator.to_nova import specs

CODE = mobility.NOT_JUDGED

_IMAGES_NOTE = (
    "Some guests' image properties are unknown, and are taken to ask for "
    'nothing.'
)
OPTIONS_NOTE = (
    "The APIs show no nova.conf or disabled cells. The plugin, nova's default "
    'filters and those that flavors, aggregates and hints rely on are assumed.'
)
_TOPOLOGY_NOTE = (
    "The APIs show no host's NUMA cells or PCI devices, so guests that need "
    'them are not judged. --hardware takes NUMA cells from a snapshot.'
)


def request(cloud: index.Index, guest: model.Guest) -> bool:
    """Whether it is unknown what a guest, new or existing, asks of a host."""
    if not cloud.lacks('host-topology', 'hardware'):
        return False
    if 'pci_passthrough:alias' in guest.flavor.extra_specs:
        return True
    return bool(guest.numa_cells) and not _explains_cells(guest)


def everywhere(cloud: index.Index, guest: model.Guest) -> bool:
    """Whether no host can be judged for a guest, new or existing."""
    if request(cloud, guest):
        return True
    if not cloud.lacks('host-topology'):
        return False
    if source := cloud.host_of(guest):
        return bool(guest.numa_cells) and not source.numa_cells
    return _needs_cells(guest) and not any(h.numa_cells for h in cloud.hosts)


def on_host(cloud: index.Index, guest: model.Guest, host: model.Host) -> bool:
    """Whether this host cannot be judged for a guest that is on another."""
    return not _is_known(cloud, host) and (
        bool(guest.numa_cells) or _may_be_pinned_legacy(cloud, host)
    )


def hosts(cloud: index.Index, guest: model.Guest) -> set[str]:
    """The UUIDs of the hosts that cannot be judged for any one guest."""
    if everywhere(cloud, guest):
        return {host.uuid for host in cloud.hosts}
    unknown = [host for host in cloud.hosts if not _is_known(cloud, host)]
    if unknown and _needs_cells(guest):
        return {host.uuid for host in unknown}
    return {h.uuid for h in unknown if _may_be_pinned_legacy(cloud, h)}


def guests_on(
    cloud: index.Index, among: Iterable[model.Host]
) -> list[model.Guest]:
    """The guests of these hosts that a plan can neither check nor move."""
    if not cloud.lacks('host-topology', 'hardware'):
        return []
    return [
        guest
        for host in among
        for guest in cloud.guests_on(host)
        if everywhere(cloud, guest)
    ]


def notes(cloud: index.Index) -> list[str]:
    """What a reader of any answer about this cloud should know."""
    general = {
        'host-topology': _TOPOLOGY_NOTE,
        'options': OPTIONS_NOTE,
        'images': _IMAGES_NOTE,
    }
    if cloud.lacks('hardware'):
        # Their causes give the snapshot's date and the hosts' names.
        general['hardware'] = (
            "Hosts' hardware is that of an earlier snapshot, and PCI devices "
            'are not judged.'
        )
        general['host-topology'] = "Some hosts' NUMA cells are not judged."
        for gap in cloud.cloud.gaps:
            if gap.kind in ('hardware', 'host-topology') and gap.cause:
                general[gap.kind] = gap.cause
    return [note for kind, note in general.items() if cloud.lacks(kind)]


def _is_known(cloud: index.Index, host: model.Host) -> bool:
    return bool(host.numa_cells) or not cloud.lacks('host-topology')


def _needs_cells(guest: model.Guest) -> bool:
    return bool(guest.numa_cells or specs.stored(guest).numa_topology)


def _explains_cells(guest: model.Guest) -> bool:
    """False if its cells must come from a volume's image, which is unknown."""
    if not guest.volume_backed or guest.image_properties:
        return True
    keys, cells = guest.flavor.extra_specs, guest.numa_cells
    pinned = 'hw:cpu_policy' in keys or any(
        name == orc.PCPU for name, _ in guests.requested(keys, 'resources')
    )
    nodes, pages = 'hw:numa_nodes' in keys, 'hw:mem_page_size' in keys
    return (
        (pinned or nodes or pages)
        and (pinned or not guests.is_pinned(guest))
        and (nodes or len(cells) == 1)
        and (pages or not cells[0].pagesize_kb)
    )


def _may_be_pinned_legacy(cloud: index.Index, host: model.Host) -> bool:
    """A floating guest may run on the pinned CPUs of such a host."""
    return not cloud.inventory(host.uuid, orc.PCPU) and any(
        map(guests.is_pinned, cloud.guests_on(host))
    )
