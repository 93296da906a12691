"""The rows that nova keeps of a guest."""

from collections.abc import Hashable, Iterable, Iterator
import datetime
import json
from typing import Any
import zlib

from nova import objects
from nova.db.api import models as api_models
from nova.db.main import models as cell_models

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import power
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.simulator.embedded import sqlite

#: The column with a guest's UUID, in each table that holds the guest.
API_COLUMNS = (
    api_models.InstanceMapping.instance_uuid,
    api_models.RequestSpec.instance_uuid,
    api_models.InstanceGroupMember.instance_uuid,
)
CELL_COLUMNS = (
    cell_models.Instance.uuid,
    cell_models.InstanceExtra.instance_uuid,
    cell_models.InstanceSystemMetadata.instance_uuid,
    cell_models.BlockDeviceMapping.instance_uuid,
    cell_models.Migration.instance_uuid,
)

_DATA = 'nova_object.data'


class GuestRows:
    """Nova's objects are slow to build, so equal guests share them."""

    def __init__(self, groups: Iterable[model.Group]) -> None:
        #: Each server group's row ID and primitive, by its UUID.
        self._groups = {}
        for row_id, group in enumerate(groups, 1):
            stored = objects.InstanceGroup(
                uuid=group.uuid, policy=group.policy
            )
            self._groups[group.uuid] = row_id, stored.obj_to_primitive()
        self._templates: dict[Hashable, tuple[dict[str, Any], str]] = {}
        self._topologies: dict[Hashable, str | None] = {}

    def in_api_database(
        self, guest: model.Guest, cell_id: int | None
    ) -> Iterator[tuple[Any, sqlite.Row]]:
        key = {'instance_uuid': guest.uuid}
        owner = {'project_id': guest.project_id, 'user_id': guest.user_id}
        mapping = {'cell_id': cell_id, 'queued_for_delete': False}
        yield api_models.InstanceMapping, {**key, **owner, **mapping}
        group_id, group = self._groups.get(guest.group or '', (None, None))
        if group_id:
            yield api_models.InstanceGroupMember, {**key, 'group_id': group_id}
        spec, _ = self._template(guest)
        data = {
            **spec[_DATA],
            **key,
            **owner,
            'availability_zone': guest.zone,
            'scheduler_hints': dict(guest.hints),
            'instance_group': group,
            'is_bfv': guest.volume_backed,
        }
        text = json.dumps({**spec, _DATA: data})
        yield api_models.RequestSpec, {**key, 'spec': text}

    def in_cell_database(
        self,
        guest: model.Guest,
        compute_id: int | None,
        now: datetime.datetime,
    ) -> Iterator[tuple[Any, sqlite.Row]]:
        key = {'instance_uuid': guest.uuid, 'created_at': now}
        owner = {'project_id': guest.project_id, 'user_id': guest.user_id}
        image = guest.image.id or convert.IMAGE_ID
        instance = {
            **owner,
            'uuid': guest.uuid,
            'created_at': now,
            'display_name': guest.name,
            'host': guest.host,
            'node': guest.node,
            'compute_id': compute_id,
            'vm_state': guest.vm_state,
            'task_state': guest.task_state,
            'power_state': power.number_of(guest),
            'launched_at': now if guest.launched else None,
            'availability_zone': guest.zone,
            'image_ref': '' if guest.volume_backed else image,
            'vcpus': guest.flavor.vcpus,
            'memory_mb': guest.flavor.memory_mb,
            'root_gb': guest.flavor.root_gb,
            'ephemeral_gb': guest.flavor.ephemeral_gb,
            # The scheduler counts guests by this ID, so each flavor needs one.
            'instance_type_id': zlib.crc32(repr(guest.flavor).encode()) >> 1,
            'locked': False,
        }
        yield cell_models.Instance, instance
        _, flavors = self._template(guest)
        extra = {'flavor': flavors, 'numa_topology': self._topology(guest)}
        yield cell_models.InstanceExtra, {**key, **extra}
        for name, value in guest.image_properties.items():
            item = {'key': f'image_{name}', 'value': value}
            yield cell_models.InstanceSystemMetadata, {**key, **item}
        if guest.volume_backed:
            volume = {
                'uuid': names.uuid_of('mapping', guest.uuid),
                'volume_id': names.uuid_of('volume', guest.uuid),
                'source_type': 'volume',
                'destination_type': 'volume',
                'boot_index': 0,
            }
            yield cell_models.BlockDeviceMapping, {**key, **volume}
        if move := guest.migration:
            migration = {
                'uuid': move.uuid,
                'migration_type': move.kind,
                'status': move.status,
                'source_compute': move.source_host,
                'source_node': move.source_host,
                'dest_compute': move.dest_host,
                'dest_node': move.dest_host,
            }
            yield cell_models.Migration, {**key, **owner, **migration}

    def _template(self, guest: model.Guest) -> tuple[dict[str, Any], str]:
        """A request spec's primitive, and the instance's flavors as JSON."""
        key = repr((guest.flavor, guest.image, guest.image_properties))
        if key not in self._templates:
            spec = specs.stored(guest).obj_to_primitive()
            flavors = {'cur': spec[_DATA]['flavor'], 'old': None, 'new': None}
            self._templates[key] = spec, json.dumps(flavors)
        return self._templates[key]

    def _topology(self, guest: model.Guest) -> str | None:
        if not guest.numa_cells:
            return None
        key = repr((guest.numa_cells, guest.flavor, guest.image_properties))
        if key not in self._topologies:
            topology = convert.guest_topology(guest)
            self._topologies[key] = convert.to_json(topology)
        return self._topologies[key]
