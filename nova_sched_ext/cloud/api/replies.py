"""The compute API's replies as parts of a cloud.

The database has the same fields for aggregates, server groups and migrations,
so its reader builds those here too.
"""

from collections.abc import Mapping
import json
import re
from typing import Any

from nova_sched_ext.cloud import host_columns
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import power
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.api import compute

# Nova 31 shows all image properties, even secrets. Only nova's own are kept.
_NOVA_PROPERTY = re.compile(
    r'(hw|os|img|vmware|hypervisor)_|trait:'
    r'|(architecture|auto_disk_config|owner_id|vm_mode)$'
)
#: The libvirt driver records these beside the image's own, once a guest runs.
#: The scheduler never sees them.
_DRIVERS_DEFAULTS = (
    'hw_cdrom_bus',
    'hw_disk_bus',
    'hw_input_bus',
    'hw_machine_type',
    'hw_pointer_model',
    'hw_video_model',
    'hw_vif_model',
)


def host(reply: Any, root: model.Provider | None) -> model.Host:
    fields: dict[str, Any] = {
        field: reply[column.name]
        for field, column in host_columns.COLUMNS.items()
        if column.in_api
    }
    for field, name in host_columns.RATIOS.items():
        if root and name in root.inventories:
            fields[field] = root.inventories[name].allocation_ratio
    cpu_info = reply['cpu_info']
    fields['cpu_info'] = json.dumps(cpu_info)
    if isinstance(cpu_info, dict) and cpu_info.get('arch'):
        # What libvirt reports for any host that runs KVM.
        arch = cpu_info['arch']
        fields['supported_instances'] = tuple(
            (each, hypervisor, 'hvm')
            for each in (['i686', arch] if arch == 'x86_64' else [arch])
            for hypervisor in ('qemu', 'kvm')
        )
    if reason := reply['service']['disabled_reason']:
        fields['disabled_reason'] = redact.text(reason)
    return model.Host(
        uuid=reply['id'],
        name=reply['service']['host'],
        disabled=reply['status'] == 'disabled',
        up=reply['state'] == 'up',
        **fields,
    )


def aggregate(reply: Any) -> model.Aggregate:
    return model.Aggregate(
        uuid=reply['uuid'],
        name=redact.text(reply['name'] or reply['uuid']),
        hosts=tuple(sorted(reply['hosts'] or ())),
        metadata=redact.pairs(reply['metadata'] or {}),
    )


def group(reply: Any) -> model.Group:
    limit = (reply['rules'] or {}).get('max_server_per_host')
    return model.Group(
        uuid=reply['id'],
        name=redact.text(reply['name'] or reply['id']),
        policy=reply['policy'],
        max_server_per_host=int(limit) if limit else None,
        project_id=reply['project_id'],
    )


def flavor(reply: Any) -> model.Flavor:
    """From the list of flavors, or from a server's own copy."""
    return model.Flavor(
        name=redact.text(reply.get('name', reply.get('original_name')) or ''),
        vcpus=reply['vcpus'],
        memory_mb=reply['ram'],
        root_gb=reply['disk'] or 0,
        ephemeral_gb=reply.get('OS-FLV-EXT-DATA:ephemeral')
        or reply.get('ephemeral')
        or 0,
        swap_mb=reply['swap'] or 0,
        flavorid=reply.get('id'),
        extra_specs=redact.pairs(compute.required(reply, 'extra_specs')),
    )


def guest(
    reply: Any, image_now: Mapping[str, Any] | None = None
) -> model.Guest:
    """Without its group, NUMA nodes, shares, ports, move and allocations.

    :param image_now: its image; empty if deleted, and None if not known.
    """
    image, fault = reply['image'] or {}, reply.get('fault')
    now = image_now or {}
    stored = image.get('properties', {}) if image else now
    properties = {
        # Nova 34 does not show its copy of the traits.
        **{k: v for k, v in now.items() if k.startswith('trait:')},
        **{
            key: value
            for key, value in stored.items()
            if not now or key in now or key not in _DRIVERS_DEFAULTS
        },
    }
    volumes = len(reply.get('os-extended-volumes:volumes_attached', ()))
    return model.Guest(
        uuid=reply['id'],
        name=redact.text(reply['name'] or reply['id']),
        flavor=flavor(reply['flavor']),
        project_id=reply['tenant_id'],
        user_id=reply['user_id'],
        host=compute.required(reply, compute.HOST),
        node=reply[compute.NODE],
        vm_state=reply[compute.VM_STATE] or '',
        task_state=reply[compute.TASK_STATE],
        zone=reply['pinned_availability_zone'],
        hints=redact.hints(reply['scheduler_hints']),
        image_properties=redact.image_properties(
            {k: v for k, v in properties.items() if _NOVA_PROPERTY.match(k)}
        ),
        volume_backed=not image,
        fault=fault
        and model.Fault(redact.message(fault['message']), fault['created']),
        power_state=power.from_number(
            reply['OS-EXT-STS:power_state'], reply[compute.VM_STATE]
        ),
        launched=reply['OS-SRV-USG:launched_at'] is not None,
        image=model.Image(
            image.get('id'),
            now.get('disk_format') or stored.get('disk_format'),
            None if image_now is None or not image else bool(image_now),
            int(now.get('min_ram') or 0) if now else None,
        ),
        has_volumes=volumes > (0 if image else 1),
    )


def guest_cells(topology: Any) -> tuple[model.GuestCell, ...]:
    cells = []
    for node in topology['nodes']:
        pins = compute.required(node, 'cpu_pinning')
        pinning = {int(vcpu): cpu for vcpu, cpu in pins.items()}
        cells.append(
            model.GuestCell(
                id=node['host_node'],
                memory_mb=node['memory_mb'],
                floating_vcpus=frozenset(node['vcpu_set']).difference(pinning),
                pinning=pinning,
                pagesize_kb=topology['pagesize_kb'],
            )
        )
    return tuple(cells)


def migration(reply: Any) -> model.Migration:
    return model.Migration(
        uuid=reply['uuid'],
        kind=reply['migration_type'] or 'migration',
        status=reply['status'] or '',
        source_host=reply['source_compute'],
        dest_host=reply['dest_compute'],
    )
