"""The cloud model as nova's objects, and NUMA usage back again."""

from collections.abc import Mapping, Sequence
import json
from typing import Any

from nova import objects
import nova.conf
from nova.objects import base as object_base
from nova.objects import fields
from oslo_utils import timeutils

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests

objects.register_all()

#: The image of a new guest whose request names none.
IMAGE_ID = '11111111-1111-4111-8111-111111111111'


def flavor(source: model.Flavor, row_id: int = 0) -> Any:
    return objects.Flavor(
        id=row_id,
        name=source.name,
        flavorid=source.flavorid or source.name,
        vcpus=source.vcpus,
        memory_mb=source.memory_mb,
        root_gb=source.root_gb,
        ephemeral_gb=source.ephemeral_gb,
        swap=source.swap_mb,
        extra_specs=dict(source.extra_specs),
        rxtx_factor=1.0,
        vcpu_weight=0,
        disabled=False,
        is_public=True,
        description=None,
    )


def image(properties: Mapping[str, str], **known: object) -> Any:
    """Raises ValueError for a value that nova does not know."""
    given = {name: value for name, value in known.items() if value is not None}
    return objects.ImageMeta.from_dict(
        {**given, 'properties': dict(properties)}
    )


def image_of(guest: model.Guest, properties: Mapping[str, str]) -> Any:
    """What was not read stays unset, so that no filter can rely on it."""
    identity, disk_format = guest.image.id, guest.image.disk_format
    if not (guest.host or guest.volume_backed):
        identity, disk_format = identity or IMAGE_ID, disk_format or 'raw'
    if nova.conf.CONF.scheduler.query_placement_for_image_type_support:
        # Every libvirt host takes raw, so this decides nothing. ``unjudged``
        # rules out the hosts on which the real format might fail.
        disk_format = disk_format or 'raw'
    return image(properties, id=identity, disk_format=disk_format)


def metrics(host: model.Host) -> Any:
    now = timeutils.utcnow()
    return objects.MonitorMetricList(
        objects=[
            objects.MonitorMetric(
                name=name, value=value, timestamp=now, source='cloud'
            )
            for name, value in (host.metrics or {}).items()
            if name in fields.MonitorMetricType.ALL
        ]
    )


def to_json(nova_object: Any) -> str | None:
    if nova_object is None:
        return None
    return json.dumps(nova_object.obj_to_primitive())


def host_topology(cells: Sequence[model.HostCell]) -> Any:
    if not cells:
        return None
    return _unchecked(objects.NUMATopology, cells=list(map(_cell, cells)))


def _cell(cell: model.HostCell) -> Any:
    return _unchecked(
        objects.NUMACell,
        id=cell.id,
        cpuset=set(cell.cpuset),
        pcpuset=set(cell.pcpuset),
        siblings=list(map(set, cell.siblings)),
        memory=cell.memory_mb,
        pinned_cpus=set(cell.pinned_cpus),
        cpu_usage=cell.cpu_usage,
        memory_usage=cell.memory_usage_mb,
        mempages=[
            _unchecked(objects.NUMAPagesTopology, **vars(pages))
            for pages in cell.pages
        ],
        socket=cell.socket,
        network_metadata=_unchecked(
            objects.NetworkMetadata,
            physnets=set(cell.physnets),
            tunneled=cell.tunneled,
        ),
    )


def _unchecked(kind: Any, **values: object) -> Any:
    """A nova object from values that have the right types already.

    Nova checks every item of every set, which costs twenty times as much.
    """
    made = kind()
    for name, value in values.items():
        setattr(made, object_base.get_attrname(name), value)
    made._changed_fields.update(values)
    return made


def guest_topology(guest: model.Guest) -> Any:
    """Where a guest sits on its host."""
    if not guest.numa_cells:
        return None
    thread_policy = guests.thread_policy(guest)
    if thread_policy not in fields.CPUThreadAllocationPolicy.ALL:
        thread_policy = None
    pinned = guests.is_pinned(guest)
    floating = any(cell.floating_vcpus for cell in guest.numa_cells)
    cpu_policy = ('mixed' if floating else 'dedicated') if pinned else None
    isolated = any(cell.reserved_cpus for cell in guest.numa_cells)
    return objects.InstanceNUMATopology(
        emulator_threads_policy='isolate' if isolated else None,
        cells=[
            objects.InstanceNUMACell(
                id=cell.id,
                memory=cell.memory_mb,
                cpuset=set(cell.floating_vcpus),
                pcpuset=set(cell.pinning),
                cpu_pinning_raw={str(v): c for v, c in cell.pinning.items()}
                or None,
                cpuset_reserved=set(cell.reserved_cpus) or None,
                pagesize=cell.pagesize_kb,
                cpu_policy=cpu_policy,
                cpu_thread_policy=thread_policy,
            )
            for cell in guest.numa_cells
        ],
    )


def guest_cells(topology: Any) -> tuple[model.GuestCell, ...]:
    return tuple(
        model.GuestCell(
            id=cell.id,
            memory_mb=cell.memory,
            floating_vcpus=frozenset(cell.cpuset),
            pinning=dict(cell.cpu_pinning or {}),
            reserved_cpus=frozenset(cell.cpuset_reserved or ()),
            pagesize_kb=cell.pagesize,
            thread_policy=cell.cpu_thread_policy,
        )
        for cell in (topology.cells if topology else ())
    )


def pci_pools(pools: Sequence[model.PCIPool]) -> Any:
    return objects.PciDevicePoolList(
        objects=[objects.PciDevicePool(**vars(pool)) for pool in pools]
    )


def stats(host: model.Host, guests: int) -> dict[str, str]:
    """The counters that a compute reports beside its resources."""
    return {
        'failed_builds': str(host.failed_builds),
        'io_workload': str(host.io_workload),
        'num_instances': str(guests),
    }


def group(source: model.Group, members: Sequence[model.Guest]) -> Any:
    limit = source.max_server_per_host
    return objects.InstanceGroup(
        uuid=source.uuid,
        name=source.name,
        policy=source.policy,
        policies=[source.policy],
        rules={'max_server_per_host': limit} if limit else {},
        members=[member.uuid for member in members],
        hosts=sorted({member.host for member in members if member.host}),
    )
