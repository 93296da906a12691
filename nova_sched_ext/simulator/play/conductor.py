"""Plays nova's API and conductor around the real scheduler."""

from collections.abc import Collection, Hashable, Iterator, Sequence
import dataclasses
import json
from typing import TYPE_CHECKING, Any

from nova import context as nova_context
from nova import objects
import nova.conf
from nova.scheduler import utils as scheduler_utils

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud.analysis import guests as guest_facts
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.file import names
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.simulator.embedded import scheduler
from nova_sched_ext.simulator.play import api_checks
from nova_sched_ext.simulator.play import computes
from nova_sched_ext.simulator.play import ties

if TYPE_CHECKING:
    from nova_sched_ext.simulator.embedded.services import Embedded
    from nova_sched_ext.simulator.fast.services import InMemory

CONF = nova.conf.CONF

#: A move's migration type and the guest's task state meanwhile.
_MOVES = {
    'migrate': ('migration', 'resize_prep'),
    'resize': ('resize', 'resize_prep'),
    'live-migrate': ('live-migration', 'migrating'),
    'evacuate': ('evacuation', 'rebuilding'),
}
_EXHAUSTED = 'Exhausted all hosts available for retrying build failures.'


@dataclasses.dataclass
class Task:
    """One guest on its way to a host."""

    guest: model.Guest
    spec: Any = None
    #: The claimed host, then the alternates.
    selections: Sequence[Any] = ()
    error: str | None = None
    failed_claims: dict[str, str] = dataclasses.field(default_factory=dict)


class Conductor:
    def __init__(
        self, nova: 'Embedded | InMemory', state: State | None = None
    ) -> None:
        self._nova = nova
        self._context = nova_context.get_admin_context()
        self._specs: dict[Hashable, Any] = {}
        self.scheduler = scheduler.start()
        host_manager = self.scheduler.host_manager
        ties.fix_order(nova.cloud, nova.placement, host_manager)
        self.state = state or State(nova.cloud)
        self.computes = computes.Computes(
            self.state, nova.databases, host_manager
        )

    def schedule_boot(self, guests: Sequence[model.Guest]) -> list[Task]:
        """Schedule one request. No compute claims its guests yet."""
        tasks = self.select_for_boot(guests, None, alternates=True)
        for task in tasks:
            self._save(task, vm_state='error' if task.error else 'building')
        return tasks

    def select_for_boot(
        self,
        guests: Sequence[model.Guest],
        to: model.Host | None,
        alternates: bool,
    ) -> list[Task]:
        """Ask the scheduler, without recording its answer in nova."""
        first = guests[0]
        zone = first.zone or CONF.default_schedule_zone
        tasks = [Task(dataclasses.replace(g, zone=zone)) for g in guests]
        self.computes.create([task.guest for task in tasks])
        spec = self._spec(tasks[0].guest)
        spec.force_hosts = [first.forced_host] if first.forced_host else None
        spec.force_nodes = [first.forced_node] if first.forced_node else None
        if to:
            spec.requested_destination = objects.Destination(
                host=to.name, node=to.node
            )
        self._schedule(tasks, spec, alternates)
        return tasks

    def build(self, task: Task) -> None:
        if not task.error:
            self._claim(task)
            if task.error:
                self._save(task, vm_state='error')

    def schedule_move(
        self,
        guest: model.Guest,
        action: str,
        flavor: model.Flavor | None = None,
        to: model.Host | None = None,
        avoiding: Collection[str] = (),
    ) -> Task:
        """Choose a destination, and leave the move unfinished."""
        source = self.state.host_of(guest)
        if source is None:
            return Task(guest, error='It has no host.')
        flavor = flavor or guest.flavor
        spec = self._spec(dataclasses.replace(guest, flavor=flavor))
        kind, task_state = _MOVES[action]
        migration = model.Migration(
            names.uuid_of('migration', guest.uuid),
            kind,
            'pre-migrating',
            source.name,
        )
        # In an evacuation the guest itself holds allocations on both hosts.
        if action != 'evacuate' and guest.allocations:
            self._nova.placement.move_allocations(
                self._context, guest.uuid, migration.uuid
            )
        moving = dataclasses.replace(
            guest, task_state=task_state, migration=migration
        )
        self.computes.save(moving)
        task = Task(dataclasses.replace(moving, flavor=flavor))
        if action != 'resize' or not CONF.allow_resize_to_same_host:
            avoiding = {source.name, *avoiding}
        spec.ignore_hosts = sorted(avoiding)
        spec.requested_destination = objects.Destination(
            cell=self._nova.cell_mapping(source.cell)
        )
        if to:
            spec.requested_destination.host = to.name
            spec.requested_destination.node = to.node
        self._schedule([task], spec, action in ('migrate', 'resize'))
        return task

    def move(
        self,
        guest: model.Guest,
        action: str,
        flavor: model.Flavor | None = None,
        to: model.Host | None = None,
    ) -> Task:
        """Move a guest and confirm, or leave it as it was."""
        if refusal := api_checks.why_refused(
            self.state, guest, action, flavor, to
        ):
            return Task(guest, error=api_checks.describe(refusal))
        source = self.state.host_of(guest)
        task = self.schedule_move(guest, action, flavor, to)
        migration = task.guest.migration
        if task.guest is guest or not migration or not source:
            return task
        if action == 'live-migrate':
            self._find_live_destination(task, guest, source, to)
        elif not task.error:
            self._claim(task)
        self._end_move(task, migration, source)
        if task.error:
            task.guest = guest
            self.computes.save(guest)
        else:
            self._save(task)
        return task

    def delete(self, guest: model.Guest) -> Task:
        self._drop_allocations(guest.uuid)
        if guest.migration:
            self._drop_allocations(guest.migration.uuid)
        self.computes.forget(guest.uuid)
        return Task(dataclasses.replace(guest, host=None, allocations={}))

    def _find_live_destination(
        self,
        task: Task,
        guest: model.Guest,
        source: model.Host,
        to: model.Host | None,
    ) -> None:
        """Ask the scheduler again, without each host that fails a check."""
        while not task.error:
            (selection,) = task.selections
            host = self.state.nodes[selection.compute_node_uuid]
            if refusal := mobility.why_not_to(
                self.state, guest, source, host, 'live-migrate'
            ):
                task.failed_claims[host.name] = mobility.describe(refusal)
                self._give_back(task.guest, selection)
            else:
                self._claim(task)
                if not task.error or to:
                    return
                task.error = None
            task.spec.ignore_hosts = [*task.spec.ignore_hosts, host.name]
            self._schedule([task], task.spec, alternates=False)

    def _spec(self, guest: model.Guest) -> Any:
        """A request spec. They are slow to build, so equal ones are copied."""
        key = (
            guest_facts.needs(guest),
            repr((guest.zone, guest.hints, guest.project_id, guest.user_id)),
        )
        if key not in self._specs:
            profiles = self._nova.cloud.device_profiles
            self._specs[key] = specs.build(guest, profiles)
        spec = scheduler.copy_of(self._specs[key])
        spec.instance_uuid = guest.uuid
        return spec

    def _schedule(
        self, tasks: list[Task], spec: Any, alternates: bool
    ) -> None:
        guests = [task.guest for task in tasks]
        for task in tasks:
            task.spec = spec
        try:
            chosen = scheduler.select(
                self.scheduler, spec, guests, alternates=alternates
            )
        except scheduler.Failed as failed:
            for task in tasks:
                task.error = str(failed)
        else:
            for task, selections in zip(tasks, chosen, strict=True):
                task.selections = selections

    def _claim(self, task: Task) -> None:
        """Have a compute claim, on an alternate if need be."""
        for selection in self._claimed_in_placement(task):
            scheduler_utils.fill_provider_mapping(task.spec, selection)
            try:
                guest = self.computes.claim(task.guest, task.spec, selection)
            except resource_claim.Refused as refused:
                task.failed_claims[selection.service_host] = str(refused)
                self._give_back(task.guest, selection)
            else:
                task.guest = guest
                self._save(task)
                break
        else:
            task.error = _EXHAUSTED

    def _claimed_in_placement(self, task: Task) -> Iterator[Any]:
        first, *alternates = task.selections
        yield first
        for selection in alternates:
            # Nova's conductor claims an alternate without filtering it again.
            if scheduler_utils.claim_resources(
                self._context,
                self._nova.placement,
                task.spec,
                task.guest.uuid,
                json.loads(selection.allocation_request),
                selection.allocation_request_version,
            ):
                yield selection

    def _save(self, task: Task, **changes: Any) -> None:
        """Record the guest with what Placement says that it holds."""
        held = self._nova.placement.get_allocs_for_consumer(
            self._context, task.guest.uuid
        )
        task.guest = dataclasses.replace(
            task.guest, allocations=placement.amounts(held), **changes
        )
        self.computes.save(task.guest)

    def _give_back(self, guest: model.Guest, selection: Any) -> None:
        if guest.migration and guest.migration.kind == 'evacuation':
            self._nova.placement.remove_provider_tree_from_instance_allocation(
                self._context, guest.uuid, selection.compute_node_uuid
            )
        else:
            self._drop_allocations(guest.uuid)

    def _drop_allocations(self, consumer: str) -> None:
        self._nova.placement.delete_allocation_for_instance(
            self._context, consumer, force=True
        )

    def _end_move(
        self, task: Task, migration: model.Migration, source: model.Host
    ) -> None:
        """Leave the guest holding one host, as nova's own clean-up does."""
        client, uuid = self._nova.placement, task.guest.uuid
        if migration.kind != 'evacuation':
            if task.error and task.guest.allocations:
                client.move_allocations(self._context, migration.uuid, uuid)
            self._drop_allocations(migration.uuid)
        elif not task.error:
            client.remove_provider_tree_from_instance_allocation(
                self._context, uuid, source.uuid
            )
