"""Fills in what was not read, wherever one choice is safe.

A choice is safe if nova accepts every host that passes with it, whatever the
truth is. Where there is none, the field stays unset and ``unjudged`` says so.
"""

from collections.abc import Iterator
import dataclasses
from typing import Any

import os_resource_classes as orc

from nova_sched_ext.cloud import classes
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plugin_options
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import ports
from nova_sched_ext.cloud.analysis import storage
from nova_sched_ext.evaluator import unjudged
from nova_sched_ext.evaluator.to_nova import blazar
from nova_sched_ext.scheduler import filter_facts
from nova_sched_ext.scheduler.filter_facts import Fact

_replace = dataclasses.replace
_FILTERS = 'filter_scheduler'
#: The traits by which ``image_metadata_prefilter`` finds an image's hosts.
_VIRTUAL_HARDWARE = (
    'COMPUTE_ARCH_',
    'COMPUTE_GRAPHICS_MODEL_',
    'COMPUTE_NET_VIF_MODEL_',
    'COMPUTE_STORAGE_BUS_',
    'COMPUTE_VIOMMU_',
)


def completed(cloud: model.Cloud) -> model.Cloud:
    """The cloud with the safe choices. Its options must list its filters."""
    options = {name: dict(values) for name, values in cloud.options.items()}
    for section, name, value in _options(index.Index(cloud)):
        options.setdefault(section, {})[name] = value
    indexed = index.Index(_replace(cloud, options=options))
    isolated = _isolated_images(indexed)
    return _replace(
        indexed.cloud,
        guests=tuple(_guest(indexed, g, isolated) for g in cloud.guests),
    )


def for_planning(cloud: model.Cloud) -> model.Cloud:
    """Like ``completed``, and restores allocations that Placement has lost."""
    indexed = index.Index(completed(cloud))
    images = _ImagesAsRead(indexed)
    found, elsewhere = [], dict(cloud.other_allocations)
    for guest in indexed.cloud.guests:
        if (image := images.of(guest)) != guest.image:
            guest = _replace(guest, image=image)
        if lost := _lost_allocation(indexed, guest):
            if guest.allocations:
                # What it holds on another host stays taken after any move.
                elsewhere[guest.uuid] = guest.allocations
            guest = _replace(guest, allocations=lost)
        found.append(guest)
    return _replace(
        indexed.cloud, guests=tuple(found), other_allocations=elsewhere
    )


def _options(cloud: index.Index) -> Iterator[tuple[str, str, object]]:
    # The weigher would fail every request over a metric that is missing.
    if cloud.listed('metrics', 'weight_setting') and any(
        host.metrics is None for host in cloud.hosts
    ):
        yield 'metrics', 'required', False
    if not cloud.lacks('options'):
        return
    # A filter only ever removes hosts, so to assume one is safe.
    yield 'cinder', 'cross_az_attach', False
    aggregates = cloud.cloud.aggregates
    pairs = [pair for each in aggregates for pair in each.metadata.items()]
    if any(key.startswith('filter_tenant_id') for key, _ in pairs):
        yield 'scheduler', 'limit_tenants_to_placement_aggregate', True
    if any(k.startswith('trait:') and v == 'required' for k, v in pairs):
        yield 'scheduler', 'enable_isolated_aggregate_filtering', True
    if _may_filter_image_types(cloud):
        yield 'scheduler', 'query_placement_for_image_type_support', True
    if len({_virtual_hardware(cloud, h) for h in cloud.hypervisors}) > 1:
        yield 'scheduler', 'image_metadata_prefilter', True
    if any(blazar.is_pool(each.name, each.metadata) for each in aggregates):
        for name, entry in (
            ('available_filters', classes.BLAZAR_STAND_IN),
            ('enabled_filters', blazar.BlazarFilter.__name__),
        ):
            listed = [*cloud.listed(_FILTERS, name), entry]
            yield _FILTERS, name, list(dict.fromkeys(listed))


def _virtual_hardware(cloud: index.Index, host: model.Host) -> frozenset[str]:
    traits = cloud.traits_of(host)
    return frozenset(t for t in traits if t.startswith(_VIRTUAL_HARDWARE))


def _may_filter_image_types(cloud: index.Index) -> bool:
    """Whether hosts differ in formats, and every guest is on a fitting one."""
    formats = {h.uuid: cloud.image_formats(h) for h in cloud.hypervisors}
    return len(set(formats.values())) > 1 and all(
        guest.volume_backed
        or guest.image.disk_format in (None, *formats[host.uuid])
        for guest, host in cloud.placed
        if host.uuid in formats
    )


def _isolated_images(cloud: index.Index) -> list[str]:
    if Fact.IMAGE_ID not in unjudged.facts_read(cloud):
        return []
    return cloud.listed(_FILTERS, 'isolated_images')


def _guest(
    cloud: index.Index, guest: model.Guest, isolated: list[str]
) -> model.Guest:
    if not (host := cloud.host_of(guest)):
        return guest
    changes: dict[str, Any] = {}
    if guest.ports is None and (assumed := ports.assumed(guest, host)):
        changes['ports'] = assumed
    if not guest.port_requests and (
        requests := ports.requests_held(cloud, guest, host)
    ):
        changes['port_requests'] = requests
    # A guest on an isolated host is assumed to have an isolated image. Any
    # other isolated host takes it, whatever its image really is.
    if (
        isolated
        and not guest.image.id
        and host.name in cloud.listed(_FILTERS, 'isolated_hosts')
    ):
        changes['image'] = _replace(guest.image, id=isolated[0])
    return _replace(guest, **changes) if changes else guest


class _ImagesAsRead:
    """Drops what no filter reads of images, so that guests share verdicts."""

    def __init__(self, cloud: index.Index) -> None:
        known = {
            *filter_facts.STEPS,
            *plugin_options.ADDITIONS['enabled_filters'],
        }
        self._cloud = cloud
        self._may_read_all = not known.issuperset(
            cloud.listed(_FILTERS, 'enabled_filters')
        )
        self._isolated = _isolated_images(cloud)
        self._by_format = Fact.IMAGE_FORMAT in unjudged.facts_read(cloud)

    def of(self, guest: model.Guest) -> model.Image:
        image = guest.image
        if self._may_read_all or unjudged.lacks_image(self._cloud, guest):
            return image
        return model.Image(
            self._isolated[0] if image.id in self._isolated else None,
            image.disk_format if self._by_format else None,
            image.exists,
            image.min_ram_mb,
        )


def _lost_allocation(
    cloud: index.Index, guest: model.Guest
) -> model.Allocations | None:
    """What a guest takes from its host, if Placement has no record of it."""
    host = cloud.host_of(guest)
    if (
        not host
        or host.is_bare_metal
        or any(host.uuid in held for held in guests.holdings(guest))
        or guests.in_flux(guest)
        or not guest.launched
        or not (root := cloud.providers.get(host.uuid))
    ):
        return None
    pinned = len(guests.cpus_taken(guest, host))
    if orc.PCPU not in root.inventories:
        pinned = 0
    amounts = {
        orc.PCPU: pinned,
        orc.VCPU: guests.floating_vcpus(guest)
        if pinned
        else guest.flavor.vcpus,
        orc.MEMORY_MB: guest.flavor.memory_mb,
        orc.DISK_GB: storage.local_gb(guest),
    }
    held = {c: n for c, n in amounts.items() if n and c in root.inventories}
    return {host.uuid: held} if held else None
