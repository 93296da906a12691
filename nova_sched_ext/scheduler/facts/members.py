"""Where the members of a request's server group are.

Nova's ``group.hosts`` is not enough, because it has no counts and misses the
members that are still building.
"""

from collections.abc import Collection
from typing import Any

from nova import context as nova_context
from nova import exception
from nova import objects
from nova.compute import task_states
from nova.compute import vm_states
from oslo_log import log as logging

from nova_sched_ext.scheduler.facts.base import PLACEMENT
from nova_sched_ext.scheduler.facts.base import Members
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.request_state import RequestState

LOG = logging.getLogger(__name__)


# In these task states the instance record may not name the host that the guest
# is moving to. Nova runs an evacuation as a rebuild.
_ON_THE_WAY = frozenset(
    {
        task_states.MIGRATING,
        task_states.REBUILDING,
        task_states.REBUILD_BLOCK_DEVICE_MAPPING,
        task_states.REBUILD_SPAWNING,
        task_states.RESIZE_PREP,
        task_states.RESIZE_MIGRATING,
        task_states.RESIZE_REVERTING,
        task_states.SPAWNING,
        task_states.UNSHELVING,
    }
)
# In these task states the record names the destination, but a revert would
# return the guest to its source.
_MAY_RETURN = frozenset(
    {task_states.RESIZE_MIGRATED, task_states.RESIZE_FINISH}
)
_REVERTIBLE_MIGRATIONS = ['post-migrating', 'finished', 'reverting']
# Listing a large cloud's providers costs as much as reading this many members.
_FEW = 4


def locate(request: RequestState) -> Members:
    """Read the group afresh. Never raises."""
    members = Members()
    try:
        _Search(request, members).run()
    except Exception:
        LOG.exception("Cannot read a server group from nova's API database")
        members.unreadable.append('API database')
    return members


def is_move(request: RequestState) -> bool:
    """Whether the guest has run before; a new one is in no cell yet."""
    if field(request.spec, 'requested_destination', 'cell'):
        return True
    mappings = objects.InstanceMappingList.get_by_instance_uuids(
        nova_context.get_admin_context(), [request.guest]
    )
    return any(mapping.cell_mapping for mapping in mappings)


class _Search:
    def __init__(self, request: RequestState, members: Members) -> None:
        self._request = request
        self._members = members
        self._context = nova_context.get_admin_context()

    def run(self) -> None:
        request, members = self._request, self._members
        own = {request.guest, *request.guests}
        own.update(pick.guest for pick in request.picks)
        uuids = self._member_uuids() - own
        if request.guest and not request.picks:
            uuids.add(request.guest)
        unsettled = self._read_cells(uuids)
        self._read_allocations(unsettled - own)
        source = members.hosts.pop(request.guest or '', ())
        members.source = min(source, default=None)

    def _member_uuids(self) -> set[str]:
        # The request's copy of the group lacks members that were created after
        # it was sent.
        group = self._request.spec.instance_group
        uuids = set(field(group, 'members') or ())
        if uuid := field(group, 'uuid'):
            try:
                fresh = objects.InstanceGroup.get_by_uuid(self._context, uuid)
            except exception.InstanceGroupNotFound:
                return uuids
            uuids.update(fresh.members)
        return uuids

    def _read_cells(self, uuids: set[str]) -> set[str]:
        """Note the recorded hosts. Returns the members that may be moving."""
        cells: dict[str, Any] = {}
        # The cells with a member that is not being deleted.
        needed = set()
        unsettled = set(uuids)
        for mapping in objects.InstanceMappingList.get_by_instance_uuids(
            self._context, list(uuids)
        ):
            if cell := mapping.cell_mapping:
                unsettled.discard(mapping.instance_uuid)
                if not cell.is_cell0():
                    cells[cell.uuid] = cell
                    if not mapping.queued_for_delete:
                        needed.add(cell.uuid)

        mapped = list(uuids - unsettled)
        answers, down = self._request.ask_cells(
            cells.values(), lambda context: _read_cell(context, mapped)
        )
        for instances, migrations in answers:
            for instance in instances:
                if instance.host:
                    self._members.hosts[instance.uuid].add(instance.host)
                if _is_unsettled(instance):
                    unsettled.add(instance.uuid)
            for migration in migrations:
                self._members.hosts[migration.instance_uuid].add(
                    migration.source_compute
                )
        self._note_unreadable([cell for cell in down if cell.uuid in needed])
        return unsettled

    def _read_allocations(self, guests: Collection[str]) -> None:
        found = self._request.once(_Claims).read(guests)
        if found is None:
            self._members.unreadable.append(PLACEMENT)
            return
        providers = {guest: held for guest, held in found.items() if held}
        names = {h.uuid: h.name for h in self._request.seen_hosts()}
        unnamed = [
            uuid
            for uuid in set().union(*providers.values()) - names.keys()
            if self._request.usage.may_be_host(uuid)
        ]
        down = self._name_hosts(unnamed, names) if unnamed else []
        for guest, held in providers.items():
            hosts = {names[uuid] for uuid in held if uuid in names}
            self._members.hosts[guest].update(hosts)
            if not hosts:
                self._note_unreadable(down)

    def _name_hosts(
        self, providers: list[str], names: dict[str, str]
    ) -> list[Any]:
        cells = objects.CellMappingList.get_all(self._context)
        answers, down = self._request.ask_cells(
            [cell for cell in cells if not cell.is_cell0()],
            lambda context: objects.ComputeNodeList.get_all_by_uuids(
                context, providers
            ),
        )
        for nodes in answers:
            names.update((node.uuid, node.host) for node in nodes)
        return down

    def _note_unreadable(self, cells: list[Any]) -> None:
        for cell in cells:
            name = f'cell {cell.name or cell.uuid}'
            if name not in self._members.unreadable:
                self._members.unreadable.append(name)


def _read_cell(context: Any, uuids: list[str]) -> tuple[Any, list[Any]]:
    # A soft-deleted guest is restored where it was, without the scheduler.
    instances = objects.InstanceList.get_by_filters(
        context,
        {'uuid': uuids, 'deleted': False, 'soft_deleted': True},
        expected_attrs=['migration_context'],
    )
    may_return = {
        instance.uuid
        for instance in instances
        if instance.vm_state == vm_states.RESIZED
        or instance.task_state in _MAY_RETURN
    }
    if not may_return:
        return instances, []
    migrations = objects.MigrationList.get_by_filters(
        context, {'status': _REVERTIBLE_MIGRATIONS}
    )
    return instances, [m for m in migrations if m.instance_uuid in may_return]


def _is_unsettled(instance: Any) -> bool:
    if instance.vm_state == vm_states.BUILDING:
        return not instance.host
    # An evacuation clears the task state well before it records the host.
    return (
        instance.task_state in _ON_THE_WAY
        or instance.migration_context is not None
    )


class _Claims:
    """The providers that building or moving members have claimed.

    A multi-create needs them after each of its own claims, and a call for each
    member every time would be too many. But a claim raises its provider's
    generation, so one listing of the providers shows which have changed.
    """

    def __init__(self, request: RequestState) -> None:
        self._request = request
        self._providers: dict[str, set[str]] = {}
        self._generations: dict[str, int] = {}
        self._updated_for: str | None = None

    def read(self, guests: Collection[str]) -> dict[str, set[str]] | None:
        """The providers of each guest; None if Placement cannot be read."""
        request, before = self._request, self._generations
        self._generations, known = {}, {}
        if len(guests) > _FEW and len(request.guests) > 1:
            # The generations are read first, so that a claim made during the
            # other reads shows as a change next time.
            body = request.placement.get('/resource_providers')
            for each in body['resource_providers'] if body else ():
                self._generations[each['uuid']] = each['generation']
            # The same guest asks again only after it lost a host to a parallel
            # request. Everything is then read again, because a claim that was
            # given back does not raise the generation.
            if before and body and self._updated_for != request.guest:
                self._updated_for = request.guest
                known = self._unchanged(before)
        self._providers = {
            guest: known[guest]
            if guest in known
            else self._allocations(f'/allocations/{guest}')
            for guest in guests
        }
        return None if guests and request.placement.failed else self._providers

    def _unchanged(self, before: dict[str, int]) -> dict[str, set[str]]:
        usage = self._request.usage
        changed = [
            provider
            for provider, generation in self._generations.items()
            if before.get(provider) != generation
            and usage.may_be_host(provider)
        ]
        if len(changed) >= len(self._providers):
            return {}
        known = self._providers
        for provider in changed:
            there = self._allocations(
                f'/resource_providers/{provider}/allocations'
            )
            known = {
                guest: held
                for guest, held in known.items()
                if (guest in there) == (provider in held)
            }
        return known

    def _allocations(self, url: str) -> set[str]:
        """A guest's providers, or a provider's consumers."""
        body = self._request.placement.get(url)
        return set(body['allocations']) if body else set()
