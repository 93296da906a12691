"""The move of a guest whose host is down."""

import time

from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import readiness

#: How long nova may take to hand an evacuation to its destination.
ACCEPTED_SECONDS = 300.0
# The actions that leave a guest powered off, and those that leave it on.
_POWER_OFF = ('stop', 'suspend')
_POWER_ON = (
    'create',
    'start',
    'resume',
    'reboot',
    'rescue',
    'unrescue',
    'unshelve',
    'restore',
)


class Evacuation(migration.Job):
    """Unlike other moves, it accepts a guest in ERROR or with a stale task."""

    def __init__(self, move: plans.Move, nova: nova_api.NovaAPI) -> None:
        super().__init__(move, nova, may_stop=False)
        self._was_in_error = False
        self._was_powered_off = False
        self._accepted_at: float | None = None

    def erases_disks(self) -> bool:
        if self.move.loses_disk is not None:
            return self.move.loses_disk
        server = self._nova.details(self.move.server)
        return bool(server['image'] or server['flavor']['ephemeral'])

    def usable(
        self, seen: nova_api.ServerState | None
    ) -> nova_api.ServerState:
        if seen and seen.vm_state == 'error' and seen.host == self.move.source:
            return seen
        return super().usable(seen)

    def is_under_way(self, seen: nova_api.ServerState) -> bool:
        """Nova ends a rebuilt guest's task before it records the new host."""
        if seen.record and seen.record.kind == 'evacuation':
            return migration.is_open(seen.record) and not self._dropped(seen)
        return super().is_under_way(seen)

    def has_more_to_do(self, seen: nova_api.ServerState) -> bool:
        return self._must_stop(seen)

    def look_again(self) -> None:
        if self.status == migration.DONE:
            super().look_again()

    def _dropped(self, seen: nova_api.ServerState) -> bool:
        """Whether the conductor failed, and left the record open for good."""
        return _is_accepted(seen) and (
            not seen.task_state or bool(self._nova.why_failed(self.move))
        )

    def _advance(
        self, seen: nova_api.ServerState, checks: readiness.Checks
    ) -> None:
        record = (
            seen.record if migration.is_of(seen.record, self.move) else None
        )
        if not self.asked and seen.host == self.move.source:
            if not self.is_under_way(seen):
                self._begin(seen, checks)
                return
            if not record:
                raise migration.UnexpectedState(migration.SOMEBODY_ELSE)
        self.asked = True
        if _is_accepted(seen):
            self._wait_for_conductor()
        elif seen.record and migration.is_open(seen.record):
            self._took_effect(seen.record)
            self.waiting_for = f'its evacuation is {seen.record.status}'
        elif seen.host == self.move.destination:
            self._finish(seen)
        elif not (record and record.status in nova_api.ARRIVED):
            # If the record says that it has arrived, that happened just after
            # the guest was read, and the next look will show it.
            self._stayed(seen)

    def _begin(
        self, seen: nova_api.ServerState, checks: readiness.Checks
    ) -> None:
        checks.before(self.move, seen)
        self._was_in_error = seen.vm_state == 'error'
        self._was_powered_off = (
            self._was_in_error and seen.power_state == 'shutdown'
        )
        if seen.vm_state in mobility.RESET_STATES:
            self._nova.reset_to_error(self.move)
        self._start()

    def _wait_for_conductor(self) -> None:
        self.waiting_for = 'its evacuation is accepted'
        self._accepted_at = self._accepted_at or time.monotonic()
        if cause := self._nova.why_failed(self.move):
            # Look again, in case nova closed the record after it was read.
            self.in_doubt = True
            seen = self._nova.look(self.move.server)
            if seen and _is_accepted(seen):
                raise migration.Harm(
                    'nova accepted its evacuation, and then dropped it: '
                    f'{cause.rstrip(".")}. Remove the cause, and run this '
                    'again.'
                )
        if time.monotonic() - self._accepted_at >= ACCEPTED_SECONDS:
            raise migration.Harm(
                'nova accepted its evacuation, and has not begun it. If '
                'nova-conductor was restarted, run "openstack server set '
                f'--state error {self.move.server}", and then this again.'
            )

    def _refused(self, seen: nova_api.ServerState, message: str) -> Exception:
        if seen.vm_state != 'error' or self._was_in_error:
            return super()._refused(seen, message)
        return migration.Harm(
            f'{message.rstrip(".")}. Remove the cause, and plan its '
            'evacuation again.'
        )

    def _finish(self, seen: nova_api.ServerState) -> None:
        """It does not wait for the source, which frees nothing while down."""
        if not self._must_stop(seen):
            self.status = migration.DONE
            return
        self.waiting_for = 'it is being stopped again'
        if not seen.task_state:
            self._send(self._nova.stop)

    def _must_stop(self, seen: nova_api.ServerState) -> bool:
        """Whether the guest was off before, and the evacuation started it.

        Nova starts every guest that it evacuates from ERROR, even one that was
        suspended or stopped. A later run finds that in the guest's actions.
        """
        if seen.is_stopped or self._was_powered_off:
            return not seen.is_stopped
        for action in self._nova.actions(self.move.server):
            name = action['action']
            if name in (*_POWER_OFF, *_POWER_ON) and not action['message']:
                return name in _POWER_OFF
        return False


def _is_accepted(seen: nova_api.ServerState) -> bool:
    record = seen.record
    return (
        record is not None
        and (record.kind, record.status) == ('evacuation', 'accepted')
        and record.source_host == seen.host
    )
