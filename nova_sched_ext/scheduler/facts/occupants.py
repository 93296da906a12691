"""The guests that hold a legacy host's CPUs, arrived or still on their way.

Placement knows who holds VCPU, but not whether they are pinned. The compute
knows that, but only once they have arrived.
"""

from collections.abc import Collection, Iterator, Mapping
import functools
from typing import Any

from nova import context as nova_context
from nova import exception
from nova import objects
from nova.compute import task_states
from nova.compute import vm_states
import os_resource_classes as orc

from nova_sched_ext.model import ENDED_MOVES
from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.facts.base import Occupants
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request_state import RequestState

_BETWEEN_FLAVORS = (
    task_states.RESIZE_PREP,
    task_states.RESIZE_MIGRATING,
    task_states.RESIZE_MIGRATED,
    task_states.RESIZE_FINISH,
)


def read(request: RequestState, host: Host) -> Occupants | None:
    """None if Placement cannot be read. Database errors are raised."""
    body = request.placement.get(
        f'/resource_providers/{host.uuid}/allocations'
    )
    if body is None:
        return None
    held = {
        consumer: allocation['resources'][orc.VCPU]
        for consumer, allocation in body['allocations'].items()
        if orc.VCPU in allocation['resources'] and consumer != request.guest
    }
    # This request's earlier guests have the same flavor, so they cannot
    # conflict with this one.
    others = held.keys() - request.guests
    if not others:
        return Occupants(False, False, sum(held.values()))

    # Whether each consumer is a pinned guest. A leaked allocation has None or
    # no entry.
    settled: dict[str, bool | None] = {}
    unconfirmed: dict[str, bool | None] = {}
    with _cell_of(host) as context:
        instances = _instances(context, others)
        for uuid, instance in instances.items():
            if _is_on(instance, host):
                kinds = (
                    unconfirmed
                    if _claim_is_unconfirmed(instance, host)
                    else settled
                )
                kinds[uuid] = _is_pinned(instance)
        unknown = others - instances.keys()
        # While a guest moves, its allocation on the source host belongs to the
        # migration.
        for migration in _migrations(context, uuid=list(unknown)):
            unknown.remove(migration.uuid)
            guest = migration.instance_uuid
            replaced = migration.status in ENDED_MOVES and guest in settled
            if guest != request.guest and not replaced:
                settled[migration.uuid] = _was_pinned(context, migration, host)
    unconfirmed.update(_arriving(request, unknown))
    present = settled | unconfirmed
    leaked = {uuid for uuid in others if present.get(uuid) is None}
    only_claimed = {*unconfirmed.values()} - {*settled.values()}
    return Occupants(
        has_pinned=True in present.values(),
        has_floating=False in present.values(),
        vcpu=sum(held[uuid] for uuid in held.keys() - leaked),
        pinned_unconfirmed=True in only_claimed,
        floating_unconfirmed=False in only_claimed,
    )


def held_before(request: RequestState, host: Host) -> Mapping[str, int]:
    """The old flavor's allocation, which the migration holds by now."""
    with _cell_of(host) as context:
        moves = _migrations(
            context, instance_uuid=request.guest, status='pre-migrating'
        )
    if not moves:
        return {}
    latest = max(moves, key=lambda migration: migration.id)
    body = request.placement.get(f'/allocations/{latest.uuid}')
    return candidates.held_on(body, host.uuid) if body else {}


def _cell_of(host: Host) -> Any:
    context = nova_context.get_admin_context()
    cell = objects.CellMapping.get_by_uuid(context, host.state.cell_uuid)
    return nova_context.target_cell(context, cell)


def _instances(context: Any, uuids: Collection[str]) -> dict[str, Any]:
    """Includes deleted guests, so that their leaks can be recognised."""
    found = objects.InstanceList.get_by_filters(
        context,
        {'uuid': list(uuids)},
        expected_attrs=['numa_topology', 'migration_context'],
    )
    return {instance.uuid: instance for instance in found}


def _migrations(context: Any, **filters: Any) -> list[Any]:
    if not all(filters.values()):
        return []
    return list(objects.MigrationList.get_by_filters(context, filters))


def _is_on(instance: Any, host: Host) -> bool:
    # An evacuated guest keeps its allocation on the host that it left, and a
    # failed build may keep its own.
    return not instance.deleted and (
        instance.host == host.name
        or instance.vm_state == vm_states.BUILDING
        or instance.task_state is not None
        or instance.migration_context is not None
    )


def _claim_is_unconfirmed(instance: Any, host: Host) -> bool:
    """Whether a guest is moving here on a claim that may be given back.

    That is possible until the scheduler has answered. A building guest is past
    that point, since it reaches the cell's database only afterwards.
    """
    return (
        instance.host != host.name
        and instance.vm_state != vm_states.BUILDING
        and instance.migration_context is None
    )


def _is_pinned(instance: Any) -> bool | None:
    if instance.task_state not in _BETWEEN_FLAVORS:
        return demand.of_topology(instance.numa_topology).pinned
    flavor = instance.new_flavor or _flavor_resized_to(instance)
    return demand.of_flavor(flavor, instance.image_meta).pinned


def _flavor_resized_to(instance: Any) -> Any:
    """Until the destination claims, only the migration names the flavor."""
    context = instance.obj_context
    for migration in _migrations(
        context, instance_uuid=instance.uuid, status='pre-migrating'
    ):
        if migration.migration_type == 'resize':
            return objects.Flavor.get_by_id(
                context, migration.new_instance_type_id
            )
    return instance.flavor


def _was_pinned(context: Any, migration: Any, host: Host) -> bool | None:
    for instance in _instances(context, [migration.instance_uuid]).values():
        if instance.deleted:
            continue
        if migration.status not in ENDED_MOVES:
            flavor = instance.old_flavor or instance.flavor
            return demand.of_flavor(flavor, instance.image_meta).pinned
        # A move that failed may leave the guest here under this allocation.
        if instance.host == host.name:
            return _is_pinned(instance)
    return None


def _arriving(
    request: RequestState, uuids: Collection[str]
) -> Iterator[tuple[str, bool | None]]:
    """Whether each guest that the host's cell does not know yet is pinned."""
    if not uuids:
        return
    context = nova_context.get_admin_context()
    for mapping in objects.InstanceMappingList.get_by_instance_uuids(
        context, list(uuids)
    ):
        uuid, cell = mapping.instance_uuid, mapping.cell_mapping
        if cell is None:
            yield uuid, _is_requested_pinned(context, uuid)
            continue
        # In a cross-cell resize the stored spec still has the old flavor.
        answers, down = request.ask_cells(
            [cell], functools.partial(_instances, uuids=[uuid])
        )
        if down:
            raise exception.NovaException(f'Cell {cell.identity} is down')
        # A guest that is in ERROR in another cell never got a host.
        for instance in answers[0].values():
            if not instance.deleted and instance.vm_state != vm_states.ERROR:
                yield uuid, _is_pinned(instance)


def _is_requested_pinned(context: Any, uuid: str) -> bool | None:
    """Read from the request spec, since a new guest is in no cell yet."""
    try:
        spec = objects.RequestSpec.get_by_instance_uuid(context, uuid)
    except exception.RequestSpecNotFound:
        return None
    return demand.of_topology(field(spec, 'numa_topology')).pinned
