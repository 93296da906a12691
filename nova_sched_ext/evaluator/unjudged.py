"""What cannot be judged, because something that bears on it was not read."""

from collections.abc import Iterable

import os_resource_classes as orc

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.analysis import ports
from nova_sched_ext.evaluator.to_nova import flavors
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler.filter_facts import Fact

CODE = mobility.NOT_JUDGED

#: The kinds of trait that images require. The others describe nova itself.
_IMAGE_TRAITS = ('CUSTOM_', 'HW_')
_IMAGES_NOTE = (
    "Some guests' image properties are unknown. Such a guest is judged only "
    'on hosts that have the traits of its own.'
)
_PORTS_NOTE = 'Neutron could not be read, so guests with ports are not judged.'
_FORMAT_NOTE = (
    'Hosts take different formats of image. A new guest is taken to have a '
    'raw one, and a guest whose format was not read is judged only on hosts '
    'that take every format of its own.'
)
OPTIONS_NOTE = (
    "The APIs show no nova.conf or disabled cells. The plugin, nova's default "
    'filters and those that flavors, aggregates and hints rely on are assumed.'
)
_TOPOLOGY_NOTE = (
    "The APIs show no host's NUMA nodes or PCI devices, so guests that need "
    'them are not judged. --hardware takes NUMA nodes from a snapshot.'
)


@index.cached
def facts_read(cloud: index.Index) -> set[Fact]:
    """The facts by which this cloud's filters and request filters decide."""
    names = cloud.listed('filter_scheduler', 'enabled_filters')
    if cloud.enabled('scheduler', 'query_placement_for_image_type_support'):
        names.append('require_image_type_support')
    steps = filter(None, map(filter_facts.STEPS.get, names))
    found = {fact for step in steps for fact in step.reads}
    if not cloud.listed('metrics', 'weight_setting'):
        found.discard(Fact.METRICS)
    return found


def request(cloud: index.Index, guest: model.Guest) -> bool:
    """Whether it is unknown what a guest, new or existing, asks of a host."""
    if guest.host and guest.pci_ports and guest.ports is None:
        return True
    if guest.host and cloud.lacks('ports') and not ports.are_known(guest):
        return True
    if _asks_for_address(cloud, guest) and not all(
        host.host_ip for host in cloud.hosts
    ):
        return True
    if not cloud.lacks('host-topology', 'hardware'):
        return False
    if 'pci_passthrough:alias' in guest.flavor.extra_specs:
        return True
    return bool(ports.with_devices(guest)) or (
        bool(guest.numa_cells) and not _explains_cells(guest)
    )


def everywhere(cloud: index.Index, guest: model.Guest) -> bool:
    """Whether no host can be judged for a guest, new or existing."""
    if request(cloud, guest):
        return True
    if cloud.hosts and all(_lacks_metrics(cloud, h) for h in cloud.hosts):
        return True
    if not cloud.lacks('host-topology'):
        return False
    if source := cloud.host_of(guest):
        return bool(guest.numa_cells) and not source.numa_cells
    return _needs_cells(guest) and not any(h.numa_cells for h in cloud.hosts)


def on_host(cloud: index.Index, guest: model.Guest, host: model.Host) -> bool:
    """Whether this host cannot be judged for a guest that is on another."""
    return _on_host(cloud, guest, host, bool(guest.numa_cells))


def hosts(cloud: index.Index, guest: model.Guest) -> set[str]:
    """The UUIDs of the hosts that cannot be judged for any one guest."""
    if everywhere(cloud, guest):
        return {host.uuid for host in cloud.hosts}
    needs_cells = cloud.lacks('host-topology') and _needs_cells(guest)
    return {
        host.uuid
        for host in cloud.hosts
        if _on_host(cloud, guest, host, needs_cells)
    }


def guests_on(
    cloud: index.Index, among: Iterable[model.Host]
) -> list[model.Guest]:
    """The guests of these hosts that a plan can neither check nor move."""
    return [
        guest
        for host in among
        for guest in cloud.guests_on(host)
        if everywhere(cloud, guest)
    ]


def notes(cloud: index.Index) -> list[str]:
    """What a reader of any answer about this cloud should know."""
    general: dict[model.GapKind, str] = {
        'host-topology': _TOPOLOGY_NOTE,
        'options': OPTIONS_NOTE,
        'images': _IMAGES_NOTE,
        'ports': _PORTS_NOTE,
    }
    if cloud.lacks('hardware'):
        # A gap's own text is preferred, as it has the date and the hosts.
        general['hardware'] = (
            "Hosts' hardware is that of an earlier snapshot, and PCI devices "
            'are not judged.'
        )
        general['host-topology'] = "Some hosts' NUMA nodes are not judged."
        for gap in cloud.cloud.gaps:
            if gap.kind in ('hardware', 'host-topology') and gap.cause:
                general[gap.kind] = gap.cause
    found = [note for kind, note in general.items() if cloud.lacks(kind)]
    formats = map(cloud.image_formats, cloud.hypervisors)
    if Fact.IMAGE_FORMAT in facts_read(cloud) and len(set(formats)) > 1:
        found.append(_FORMAT_NOTE)
    if any(_lacks_metrics(cloud, host) for host in cloud.hosts):
        found.append('Hosts whose metrics were not read are not judged.')
    return found


def _on_host(
    cloud: index.Index, guest: model.Guest, host: model.Host, needs_cells: bool
) -> bool:
    no_cells = not host.numa_cells and cloud.lacks('host-topology')
    if no_cells and (needs_cells or may_be_pinned_legacy(cloud, host)):
        return True
    if _lacks_metrics(cloud, host):
        return True
    if Fact.IMAGE_FORMAT in facts_read(cloud) and _lacks_format(guest):
        # Its image has one of the formats that its own host takes.
        source = cloud.host_of(guest) or host
        if not cloud.image_formats(source) <= cloud.image_formats(host):
            return True
    if lacks_image(cloud, guest) and not _suits_any_image(cloud, guest, host):
        return True
    return bool(guest.port_requests) and any(
        ports.interfaces_without_devices(cloud, guest, host)
    )


def lacks_image(cloud: index.Index, guest: model.Guest) -> bool:
    """Whether a guest's image may ask for more than is known."""
    image = guest.image
    return (
        not image.was_read
        and bool(guest.volume_backed or image.id)
        and cloud.lacks('images')
    )


def _suits_any_image(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> bool:
    """Whether a host takes every image that the guest's own host takes."""
    if not (source := cloud.host_of(guest)):
        return True
    missing = cloud.traits_of(source) - cloud.traits_of(host)
    here, there = (
        {
            pair
            for metadata in cloud.metadata_of(each.name)
            for pair in metadata.items()
            if flavors.is_image_field(pair[0])
        }
        for each in (source, host)
    )
    return there <= here and not any(
        trait.startswith(_IMAGE_TRAITS) for trait in missing
    )


def _lacks_metrics(cloud: index.Index, host: model.Host) -> bool:
    return host.metrics is None and Fact.METRICS in facts_read(cloud)


def _lacks_format(guest: model.Guest) -> bool:
    return not (guest.volume_backed or guest.image.disk_format)


def _asks_for_address(cloud: index.Index, guest: model.Guest) -> bool:
    return (
        bool(guest.hints)
        and Fact.HOST_ADDRESS in facts_read(cloud)
        and (
            any(guest.hints.get('build_near_host_ip', ()))
            or any('$host_ip' in text for text in guest.hints.get('query', ()))
        )
    )


def _needs_cells(guest: model.Guest) -> bool:
    return bool(guest.numa_cells or specs.stored(guest).numa_topology)


def _explains_cells(guest: model.Guest) -> bool:
    """False if its NUMA nodes must come from a volume's unread image."""
    if (
        not guest.volume_backed
        or guest.image_properties
        or guest.image.was_read
    ):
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


def may_be_pinned_legacy(cloud: index.Index, host: model.Host) -> bool:
    """Whether a floating guest might run on this host's pinned CPUs."""
    return not cloud.inventory(host.uuid, orc.PCPU) and any(
        map(guests.is_pinned, cloud.guests_on(host))
    )
