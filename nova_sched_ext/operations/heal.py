"""Corrects what Placement charges guests for CPUs, without touching them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
import dataclasses

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud import writer
from nova_sched_ext.cloud.analysis import cpu_allocations
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator import state
from nova_sched_ext.operations import steps
from nova_sched_ext.policy import overcommit
from nova_sched_ext.progress import Progress

#: Looks a guest up afresh, given its cell's name and its UUID.
GuestNow = Callable[[str, str], model.Guest | None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Change(steps.Step):
    server: str
    name: str
    project: str
    host: str
    #: VCPU and PCPU on its host.
    before: Mapping[str, int]
    after: Mapping[str, int]
    codes: tuple[str, ...]

    def rise(self, resource_class: str) -> int:
        return self.after.get(resource_class, 0) - self.before.get(
            resource_class, 0
        )


def plan(cloud: index.Index) -> list[Change]:
    books = state.State(cloud.cloud)
    changes = []
    for guest, host in cloud.placed:
        charge = cpu_allocations.judge(cloud, guest, host)
        if not charge.faults:
            continue
        change = Change(
            server=guest.uuid,
            name=guest.name,
            project=guest.project_id,
            host=host.name,
            before=charge.held,
            after=charge.due,
            codes=tuple(fault.code for fault in charge.faults),
        )
        if reason := _why_skip(guest, host):
            status = steps.SKIPPED
        elif reason := _why_no_room(books, host, change):
            status = steps.NO_ROOM
        else:
            status = steps.PLANNED
            rises = {
                name: change.rise(name) for name in cpu_allocations.CPU_CLASSES
            }
            books.hold({host.uuid: rises})
        changes.append(
            dataclasses.replace(change, status=status, reason=reason)
        )
    return changes


def by_project(changes: Iterable[Change]) -> dict[str, dict[str, int]]:
    """Each project's change in VCPU and PCPU, planned or done."""
    totals: dict[str, dict[str, int]] = {}
    for change in changes:
        if change.status in (steps.PLANNED, steps.DONE):
            total = totals.setdefault(
                change.project, dict.fromkeys(cpu_allocations.CPU_CLASSES, 0)
            )
            for name in total:
                total[name] += change.rise(name)
    return dict(sorted(totals.items()))


def quota_note(cloud: index.Index) -> str | None:
    """What the changes mean for quotas, if those count Placement's usage."""
    if cloud.option('quota', 'driver', '', str).endswith(
        '.UnifiedLimitsDriver'
    ):
        if cloud.enabled('workarounds', 'unified_limits_count_pcpu_as_vcpu'):
            return (
                "Unified limits count Placement's usage, so each project's "
                'use of class:VCPU changes by its cores.'
            )
        return (
            "Unified limits count Placement's usage, class:VCPU and "
            'class:PCPU apart. A project that this puts over a limit, or that '
            'has none for class:PCPU, can boot no more guests of that class.'
        )
    if cloud.enabled('quota', 'count_usage_from_placement'):
        return "Quotas count Placement's usage, so cores change as shown."
    return None


def _why_skip(guest: model.Guest, host: model.Host) -> str | None:
    if busy := guests.why_busy(guest):
        return busy
    if host.uuid not in guest.allocations:
        return (
            'it holds nothing on its host; "nova-sched-ext audit" says how '
            'to restore that'
        )
    return None


def _why_no_room(
    cloud: index.Index, host: model.Host, change: Change
) -> str | None:
    for name, amount in change.after.items():
        if change.rise(name) <= 0:
            continue
        inventory = cloud.inventory(host.uuid, name)
        if not inventory:
            return f'its host has no {name} inventory'
        if amount > inventory.max_unit:
            return f'its host grants at most {inventory.max_unit} {name} each'
        used, capacity = (
            cloud.usage[host.uuid, name],
            index.capacity(inventory),
        )
        if overcommit.judge_capacity(
            name, used=used, wanted=change.rise(name), capacity=capacity
        ):
            return (
                f'it needs {change.rise(name)} more {name}, and {used} of its '
                f"host's {capacity} are in use"
            )
    return None


def apply(
    changes: Sequence[Change],
    cloud: index.Index,
    client: placement.Client,
    guest_now: GuestNow,
    progress: Progress,
) -> list[Change]:
    host_of = {guest.uuid: host for guest, host in cloud.placed}

    def perform(change: Change) -> Change:
        healing = _Healing(change, host_of[change.server], cloud, guest_now)
        healing.run(client)
        return healing.change

    return steps.carry_out(changes, perform, 'Healing', progress)


class _Healing:
    """Corrects one guest, which is judged again as the plan may be old."""

    def __init__(
        self,
        change: Change,
        host: model.Host,
        cloud: index.Index,
        guest_now: GuestNow,
    ) -> None:
        self.change = change
        self._host = host
        self._cloud = cloud
        self._guest_now = guest_now
        self._sent: model.Allocations | None = None

    def run(self, client: placement.Client) -> None:
        uuid = self.change.server
        try:
            written = writer.update_allocations(client, uuid, self._corrected)
        except _Overtaken as overtaken:
            self._check_move(client, overtaken.move)
        else:
            if not written:
                raise steps.Skip('it was corrected meanwhile')

    def _corrected(self, present: model.Allocations) -> model.Allocations:
        host = self._host
        guest = self._guest_now(host.cell, self.change.server)
        if present == self._sent:
            if guest and guest.migration:
                raise _Overtaken(guest.migration)
            return present
        if not guest:
            raise steps.Skip('it was deleted meanwhile')
        guest = dataclasses.replace(guest, allocations=present)
        if self._cloud.host_of(guest) is not host:
            raise steps.Skip('it left its host meanwhile')
        if reason := _why_skip(guest, host):
            raise steps.Skip(reason)
        charge = cpu_allocations.judge(self._cloud, guest, host)
        if not charge.faults:
            return present
        self.change = dataclasses.replace(
            self.change, before=charge.held, after=charge.due
        )
        others = {
            name: amount
            for name, amount in present[host.uuid].items()
            if name not in cpu_allocations.CPU_CLASSES
        }
        self._sent = {**present, host.uuid: {**others, **charge.due}}
        return self._sent

    def _check_move(
        self, client: placement.Client, move: model.Migration
    ) -> None:
        # A move deletes the guest's consumer and makes it anew, at the first
        # generation. If that happened between our read and our write, the
        # generation did not protect the move's claim. If the move began after
        # the write, it holds exactly what was written, and all is well.
        if client.allocations_of(move.uuid) not in ({}, self._sent):
            raise errors.Error(
                f'move {move.uuid} began during the write, which replaced its '
                'claim on the destination; revert or abort the move'
            )


class _Overtaken(Exception):
    """The write was read back, but the guest has begun to move."""

    def __init__(self, move: model.Migration) -> None:
        self.move = move
